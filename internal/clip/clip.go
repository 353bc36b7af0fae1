// Package clip cuts large values to their head and tail, so that a large step never becomes
// a refused event. testdata/vectors has the exact rules.
package clip

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/redact"
)

const (
	// Escapes can make text six times as long in JSON.
	lastResortLimit = 4096
	maxDepth        = event.MaxDepth - 10
)

// Encode returns the event as JSON within the protocol's limits. Redact the event first.
func Encode(e *event.Event) ([]byte, error) {
	whole := *e
	whole.Args, whole.Result = embeddable(e.Args), embeddable(e.Result)
	for _, limit := range []int{event.MaxResultBytes, lastResortLimit} {
		data, err := event.Encode(cut(whole, limit))
		if err != nil || len(data) <= event.MaxBytes {
			return data, err
		}
	}
	return nil, fmt.Errorf("%w: its names and labels alone pass %d bytes", event.ErrOversized, event.MaxBytes)
}

func cut(e event.Event, limit int) *event.Event {
	e.Text = Text(e.Text, limit)
	e.NextActionHint = Text(e.NextActionHint, limit)
	e.Args = cutArgs(e.Args, limit)
	if len(e.Result) <= limit {
		return &e
	}
	if text := AsText(e.Result); len(text) > limit {
		e.Result = redact.Quote(Text(text, limit))
		if e.ResultDigest == "" {
			e.ResultBytes, e.ResultDigest = int64(len(text)), digest(text)
		}
	}
	return &e
}

// AsText returns a JSON string's text, and any other value as canonical JSON.
func AsText(value json.RawMessage) string {
	if jsontext.Value(value).Kind() == '"' {
		return redact.Unquote(bytes.TrimSpace(value))
	}
	return string(redact.Canonical(value))
}

// Text cuts text that is longer than limit bytes. The marker keeps different texts different.
func Text(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := text[:limit/4], text[len(text)-limit/4:]
	return fmt.Sprintf("%s\n[cut from %d bytes, digest %s]\n%s",
		strings.ToValidUTF8(head, ""), len(text), digest(text), strings.ToValidUTF8(tail, ""))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return redact.Letters(sum[:16])
}

// Args returns arguments as Encode would send them.
func Args(args json.RawMessage) json.RawMessage {
	return cutArgs(embeddable(args), event.MaxResultBytes)
}

// cutArgs keeps the arguments' shape where it can, so that a path beside a long body stays readable.
func cutArgs(args json.RawMessage, limit int) json.RawMessage {
	if len(args) <= limit {
		return args
	}
	canonical := redact.Canonical(args)
	if len(canonical) <= limit {
		return canonical
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(canonical))
	decoder.UseNumber()
	if decoder.Decode(&tree) == nil {
		shorter, err := json.Marshal(cutStrings(tree, limit/4))
		if shorter = redact.Canonical(shorter); err == nil && len(shorter) <= limit {
			return shorter
		}
	}
	return redact.Quote(Text(string(canonical), limit))
}

func cutStrings(tree any, limit int) any {
	switch node := tree.(type) {
	case string:
		return Text(node, limit)
	case []any:
		for i, item := range node {
			node[i] = cutStrings(item, limit)
		}
	case map[string]any:
		for name, item := range node {
			node[name] = cutStrings(item, limit)
		}
	}
	return tree
}

// embeddable turns what an event cannot hold, broken or very deep JSON, into a string.
func embeddable(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return nil
	}
	if !json.Valid(value) || tooDeep(value) {
		return redact.Quote(string(value))
	}
	return value
}

func tooDeep(value []byte) bool {
	if bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) <= maxDepth {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	for depth := 0; depth <= maxDepth; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return false
		case token == json.Delim('['), token == json.Delim('{'):
			depth++
		case token == json.Delim(']'), token == json.Delim('}'):
			depth--
		}
	}
	return true
}
