package lint

import (
	"regexp"
	"strings"
)

// A count as people write one.
const count = `(?:\d[\d,.]*k?|one|two|three|four|five|six|seven|eight|nine|ten|twelve|fifteen|twenty|thirty|fifty|a dozen|a few|\{+\s*\w+\s*\}+|\$\{?\w+\}?)`

var (
	sentenceEnd = regexp.MustCompile(`[.!?]+\s|\n[ \t\r]*(?:\n|[-*#]|\d+[.)] )`)
	wordStart   = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	nonWord     = regexp.MustCompile(`[^\pL\pN]+`)
	negation    = regexp.MustCompile(`\b(?:not|never|no need to|avoid|without|instead of|rather than|don't|won't|cannot|can't)(?: [\w-]+){0,2} $`)
	bound       = phrases(`(?:at most|no more than|not more than|up to|max(?:imum)?(?: of)?|limit(?:ed)? (?:of|to)|within|after) `+count,
		count+` (?:more )?(?:times?|attempts?|tries|retries)`, `once`, `twice`)
)

// phrases matches any of the alternatives, as whole words in normal text.
func phrases(alternatives ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?:^|\W)(` + strings.Join(alternatives, "|") + `)(?:\W|$)`)
}

// normal is text in lower case, on one line, with plain apostrophes and without Markdown's emphasis.
func normal(text string) string {
	text = strings.NewReplacer("’", "'", "*", "", "`", "").Replace(text)
	return strings.Join(strings.Fields(strings.ToLower(text)), " ")
}

// affirms returns the first match of pattern in normal text that no negation leads up to.
func affirms(pattern *regexp.Regexp, text string) (string, bool) {
	for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
		if !negation.MatchString(text[max(0, match[2]-60):match[2]]) {
			return text[match[2]:match[3]], true
		}
	}
	return "", false
}

type sentence struct {
	Place
	text string
}

func (p Prompt) sentences() (all []sentence) {
	start, place := 0, p.Place
	for _, end := range append(sentenceEnd.FindAllStringIndex(p.Text, -1), []int{len(p.Text), len(p.Text)}) {
		raw := p.Text[start:end[1]]
		s := sentence{place, normal(raw)}
		if !p.Quoted {
			s.Line += strings.Count(raw[:len(raw)-len(strings.TrimLeft(raw, " \t\r\n"))], "\n")
			place.Line += strings.Count(raw, "\n")
		}
		all, start = append(all, s), end[1]
	}
	return all
}

// words splits a name in any of the usual cases.
func words(name string) []string {
	return strings.Fields(nonWord.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(name, "$1 $2")), " "))
}
