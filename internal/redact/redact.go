// Package redact replaces secrets and personal data with placeholders that keep
// equal values equal and different ones different. testdata/vectors has the exact rules.
package redact

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/unloop/unloop/event"
)

// Options say what to hide.
type Options struct {
	// Fields are member names. Letter case, underscores, hyphens and spaces do not matter.
	Fields []string
	// Patterns are regular expressions. The first group that matches is hidden, or else the whole match.
	Patterns []string
	// Secrets adds the built-in credential names and key shapes.
	Secrets bool
	// Key keeps a reader of the placeholders from testing guesses against them.
	Key []byte
}

// Redactor is safe for concurrent use.
type Redactor struct {
	key      []byte
	fields   []string
	suffixes []string
	finders  []finder
}

// A finder returns the parts of a text to hide, in order.
type finder func(text string) []span

type span struct{ start, end int }

// New checks the options.
func New(o Options) (*Redactor, error) {
	r := &Redactor{key: slices.Clone(o.Key)}
	for _, field := range o.Fields {
		if comparedName(field) == "" {
			return nil, fmt.Errorf("redact field %q names nothing", field)
		}
		r.fields = append(r.fields, comparedName(field))
	}
	if o.Secrets {
		r.suffixes = secretNames
	}
	if len(r.fields)+len(r.suffixes) > 0 {
		r.finders = append(r.finders, r.findAssignments)
	}
	if o.Secrets {
		r.finders = append(r.finders, secretShapes...)
	}
	for _, pattern := range o.Patterns {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("redact pattern %q: %w", pattern, err)
		}
		r.finders = append(r.finders, findPattern(re))
	}
	return r, nil
}

// Event redacts the event's args, result, text and hint. It never writes to the bytes that they pointed to.
func (r *Redactor) Event(e *event.Event) {
	e.Args = r.JSON(e.Args)
	e.Result = r.JSON(e.Result)
	e.Text = r.Text(e.Text)
	e.NextActionHint = r.Text(e.NextActionHint)
}

// Text redacts free text.
func (r *Redactor) Text(s string) string {
	marked := strings.Contains(s, prefix)
	for _, find := range r.finders {
		var spans []span
		if marked {
			spans = betweenPlaceholders(s, find)
		} else {
			spans = find(s)
		}
		if len(spans) > 0 {
			s, marked = r.hide(s, spans), true
		}
	}
	return s
}

func (r *Redactor) hide(s string, spans []span) string {
	var out strings.Builder
	kept := 0
	for _, secret := range spans {
		out.WriteString(s[kept:secret.start])
		out.WriteString(r.placeholder(s[secret.start:secret.end]))
		kept = secret.end
	}
	out.WriteString(s[kept:])
	return out.String()
}

const prefix = "redacted_"

var placeholders = regexp.MustCompile(prefix + "[a-p]{16}")

func (r *Redactor) placeholder(secret string) string {
	mac := hmac.New(sha256.New, r.key)
	mac.Write([]byte(secret))
	return prefix + Letters(mac.Sum(nil)[:8])
}

// Letters spells bytes with a to p. Detection masks hexadecimal as a volatile id, and leaves letters alone.
func Letters(data []byte) string {
	letters := make([]byte, 0, 2*len(data))
	for _, b := range data {
		letters = append(letters, 'a'+b>>4, 'a'+b&15)
	}
	return string(letters)
}

func betweenPlaceholders(s string, find finder) (spans []span) {
	from := 0
	for _, mark := range append(placeholders.FindAllStringIndex(s, -1), []int{len(s), len(s)}) {
		for _, found := range find(s[from:mark[0]]) {
			spans = append(spans, span{from + found.start, from + found.end})
		}
		from = mark[1]
	}
	return spans
}

func findPattern(re *regexp.Regexp) finder {
	return func(text string) (spans []span) {
		for _, match := range re.FindAllStringSubmatchIndex(text, -1) {
			spans = appendSecret(spans, match, 0)
		}
		return spans
	}
}

// appendSecret adds the first group that took part in a match, or else the whole match.
func appendSecret(spans []span, match []int, offset int) []span {
	start, end := match[0], match[1]
	for group := 2; group < len(match); group += 2 {
		if match[group] >= 0 {
			start, end = match[group], match[group+1]
			break
		}
	}
	if start == end {
		return spans
	}
	return append(spans, span{offset + start, offset + end})
}
