// Package trace reads other tools' transcripts and traces as events.
package trace

import (
	"errors"

	"github.com/unloop/unloop/event"
)

// Formats names the formats that Convert reads.
func Formats() []string {
	return []string{"OpenAI and Anthropic message lists", "Claude Code transcripts", "Codex transcripts", "Gemini CLI transcripts", "ATIF", "OTLP JSON"}
}

// Recognise reports whether a file that starts with head is in one of Formats.
func Recognise(head []byte) bool { return false }

// Convert reads a whole file.
func Convert(name string, data []byte) ([]*event.Event, error) { return nil, errors.ErrUnsupported }
