// Package redact replaces secrets and personal data with placeholders that keep
// equal values equal and different ones different. testdata/vectors has the exact rules.
package redact

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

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
	// Key keeps a reader of the placeholders from testing guesses against them. Default: this machine's key.
	Key Key
}

// Redactor is safe for concurrent use.
type Redactor struct {
	*rules
	key   Key
	agent string
}

type rules struct {
	options  Options
	fields   []string
	suffixes []string
	patterns []*pattern
	// id names the policy's rules among these. A cut records it, to show what was hidden before the cut was made.
	id string
	// withPolicy is the latest result of WithPolicy.
	withPolicy atomic.Pointer[rules]
}

// New checks the options.
func New(o Options) (*Redactor, error) {
	compiled, err := compile(o)
	if err != nil {
		return nil, err
	}
	if o.Key.secret == nil {
		o.Key = machineKey()
	}
	return &Redactor{rules: compiled, key: o.Key}, nil
}

func compile(o Options) (*rules, error) {
	r := &rules{options: o, id: noRules}
	for _, field := range o.Fields {
		if comparedName(field) == "" {
			return nil, fmt.Errorf("redact field %q names nothing", field)
		}
		r.fields = append(r.fields, comparedName(field))
	}
	if o.Secrets {
		r.suffixes, r.id = secretNames, builtinRules
	}
	for _, expression := range o.Patterns {
		compiled, err := compilePattern(expression)
		if err != nil {
			return nil, fmt.Errorf("redact pattern %q: %w", expression, err)
		}
		r.patterns = append(r.patterns, compiled)
	}
	return r, nil
}

// custom reports whether there are rules beyond the built-in ones.
func (r *rules) custom() bool { return len(r.fields)+len(r.patterns) > 0 }

// For returns the redactor of one agent's text. Event calls it by itself.
func (r *Redactor) For(agent string) *Redactor { return &Redactor{r.rules, r.key, agent} }

// Event redacts the event's args, result, text and hint. It never writes to the bytes that they pointed to.
func (r *Redactor) Event(e *event.Event) {
	r = r.For(cmp.Or(e.Agent, r.agent))
	if isCut(e) && !bytes.Contains(e.Result, []byte(markerStart)) {
		e.Result = r.cutElsewhere(e.Result, e.ResultBytes, e.ResultDigest)
	}
	e.Args, e.Result = r.JSON(e.Args), r.JSON(e.Result)
	e.Text, e.NextActionHint = r.Text(e.Text), r.Text(e.NextActionHint)
	e.ResultDigest = r.KeyDigest(e.ResultDigest)
}

// Text redacts free text.
func (r *Redactor) Text(s string) string { return r.aroundCuts(s, r.findCuts(s, r.custom())) }

// A span is a part of a text to hide.
type span struct{ start, end int }

// find applies each rule to the text as it came, so that no rule's placeholder splits what another would find.
func (r *rules) find(text string) []span {
	spans := r.findAssignments(text)
	if text == "" || !r.options.Secrets && r.patterns == nil {
		return spans
	}
	for _, piece := range betweenPlaceholders(text) {
		found := len(spans)
		if r.options.Secrets {
			spans = appendShapes(spans, text[piece.start:piece.end], true)
		}
		for _, p := range r.patterns {
			for _, match := range p.whole.FindAllStringSubmatchIndex(text[piece.start:piece.end], -1) {
				spans = appendSecret(spans, match, 0)
			}
		}
		for i := found; i < len(spans); i++ {
			spans[i] = span{piece.start + spans[i].start, piece.start + spans[i].end}
		}
	}
	return spans
}

// hide gives spans that overlap one placeholder.
func (r *Redactor) hide(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var out strings.Builder
	kept := 0
	for len(spans) > 0 {
		secret := spans[0]
		for spans = spans[1:]; len(spans) > 0 && spans[0].start < secret.end; spans = spans[1:] {
			secret.end = max(secret.end, spans[0].end)
		}
		out.WriteString(text[kept:secret.start])
		out.WriteString(r.Placeholder(text[secret.start:secret.end]))
		kept = secret.end
	}
	out.WriteString(text[kept:])
	return out.String()
}

const prefix = "redacted_"

var placeholders = regexp.MustCompile(prefix + "[a-p]{16}")

// Placeholder returns what stands for a value. Empty text and a placeholder stand for themselves.
func (r *Redactor) Placeholder(value string) string {
	if value == "" || len(value) == len(prefix)+16 && placeholders.MatchString(value) {
		return value
	}
	start := r.placeholderStart()
	return start + Letters(r.key.sum(r.agent, value))[:len(prefix)+16-len(start)]
}

// placeholderStart ends in four letters that tell one generated key from another.
func (r *Redactor) placeholderStart() string {
	if !r.key.perAgent {
		return prefix
	}
	return prefix + Letters(r.key.sum(r.agent, "")[:2])
}

// UnderAnotherKey reports whether a text may have been redacted with a key other than a generated one of ours.
func (r *Redactor) UnderAnotherKey(text string) bool {
	foreign := func(found string) bool { return !strings.HasPrefix(found, r.placeholderStart()) }
	return r.key.perAgent && slices.ContainsFunc(keyed().FindAllString(text, -1), foreign)
}

// Letters spells bytes with a to p. Detection masks hexadecimal as a volatile id, and leaves letters alone.
func Letters(data []byte) string {
	letters := make([]byte, 0, 2*len(data))
	for _, b := range data {
		letters = append(letters, 'a'+b>>4, 'a'+b&15)
	}
	return string(letters)
}

func betweenPlaceholders(text string) (pieces []span) {
	from := 0
	if strings.Contains(text, prefix) {
		for _, mark := range placeholders.FindAllStringIndex(text, -1) {
			pieces, from = append(pieces, span{from, mark[0]}), mark[1]
		}
	}
	return append(pieces, span{from, len(text)})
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
