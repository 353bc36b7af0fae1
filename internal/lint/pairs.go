package lint

import (
	"fmt"
	"slices"
	"strings"
)

var opposites = map[string][]string{
	"remove": {"add"}, "delete": {"create", "add"}, "disable": {"enable"}, "close": {"open", "reopen"}, "stop": {"start"},
	"unlock": {"lock"}, "unassign": {"assign"}, "detach": {"attach"}, "cancel": {"book", "schedule"}, "revoke": {"grant"},
	"uninstall": {"install"}, "unsubscribe": {"subscribe"}, "revert": {"apply"}, "decrease": {"increase"},
}

var undoWarned = phrases(`undo\w*`, `back and forth`, `revers\w+`, `only (?:if|when|after)`, `cannot be undone`)

func undoingTools(agent *Agent) (problems []Problem) {
	byName := map[string]*Tool{}
	for i, tool := range agent.Tools {
		byName[strings.Join(words(tool.Name), " ")] = &agent.Tools[i]
	}
	for _, tool := range agent.Tools {
		name := words(tool.Name)
		for i, word := range name {
			for _, opposite := range opposites[word] {
				partner := byName[strings.Join(slices.Concat(name[:i], []string{opposite}, name[i+1:]), " ")]
				if partner == nil || undoWarned.MatchString(tool.text()) || undoWarned.MatchString(partner.text()) {
					continue
				}
				problems = append(problems, Problem{
					Place: tool.Place, Tool: tool.Name, Severity: Note,
					Message: fmt.Sprintf("the tool undoes %s, and neither says when that is right, so two goals can flip them back and forth", partner.Name),
					Remedy:  `Say when it applies: "Use only when the user asks for it, never to undo your own call."`,
				})
			}
		}
	}
	return problems
}

// Two descriptions overlap when this share of all their words is in both.
const overlap = 0.8

func overlappingTools(agent *Agent) (problems []Problem) {
	vocabularies := make([][]string, len(agent.Tools))
	for i, tool := range agent.Tools {
		vocabularies[i] = slices.Compact(slices.Sorted(slices.Values(words(tool.Description))))
		for j, earlier := range agent.Tools[:i] {
			problem := Problem{Place: tool.Place, Tool: tool.Name, Severity: Warning}
			switch {
			case tool.Name == earlier.Name:
				problem.Message = fmt.Sprintf("the name is also taken at %s:%d, so the model may not reach the tool that it means", earlier.File, earlier.Line)
				problem.Remedy = "Give each tool a name of its own."
			case sharedWords(vocabularies[i], vocabularies[j]) >= overlap && !toldApart(&tool, &earlier):
				problem.Message = fmt.Sprintf("the description is nearly that of %s, so a model that one disappoints tries the other, and then the first again", earlier.Name)
				problem.Remedy = "Merge the tools, or say in each when to choose it."
			default:
				continue
			}
			problems = append(problems, problem)
			break
		}
	}
	return problems
}

// toldApart reports whether each description uses a word of its tool's name that the other lacks,
// as "Get an order by id" and "Get a customer by id" do.
func toldApart(a, b *Tool) bool {
	own := func(tool, other *Tool) bool {
		return slices.ContainsFunc(words(tool.Name), func(word string) bool {
			return strings.Contains(normal(tool.Description), word) && !strings.Contains(normal(other.Description), word)
		})
	}
	return own(a, b) && own(b, a)
}

func sharedWords(a, b []string) float64 {
	shared, all := 0, len(a)+len(b)
	for len(a) > 0 && len(b) > 0 {
		switch strings.Compare(a[0], b[0]) {
		case 0:
			shared, a, b = shared+1, a[1:], b[1:]
		case -1:
			a = a[1:]
		default:
			b = b[1:]
		}
	}
	return float64(shared) / float64(max(1, all-shared))
}
