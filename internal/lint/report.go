package lint

import (
	"fmt"
	"io"
	"strings"

	"github.com/unloop/unloop/internal/cli"
)

// WriteText prints each problem in the form that editors and CI logs link to its place, and then a count.
func WriteText(w io.Writer, agent *Agent, problems []Problem) error {
	var out strings.Builder
	counts := map[Severity]int{}
	for _, p := range problems {
		counts[p.Severity]++
		if p.Tool != "" {
			p.Message = p.Tool + ": " + p.Message
		}
		fmt.Fprintf(&out, "%s:%d: %s: %s (%s)\n    %s\n", cli.Plain(p.File), p.Line, p.Severity, cli.Plain(p.Message), p.Rule, p.Remedy)
	}
	prompt := "and the prompt."
	if len(agent.Prompts) == 0 {
		prompt = "and no prompt; give --prompt to check one too."
	}
	fmt.Fprintf(&out, "%s and %s in %s %s\n", counted(counts[Warning], "warning"), counted(counts[Note], "note"), counted(len(agent.Tools), "tool"), prompt)
	_, err := io.WriteString(w, out.String())
	return err
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
