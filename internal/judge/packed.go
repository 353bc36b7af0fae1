package judge

import (
	"github.com/unloop/unloop/internal/pack"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/signals"
)

// Shared is what a packed run has in common with others, and so does not copy.
type Shared struct {
	// Summary, if set, is an earlier one of the run.
	Summary  *records.Summary
	profile  *signals.FrozenProfile
	settings *Settings
}

func (shared Shared) appendStrings(known []string) []string {
	if s := shared.Summary; s != nil {
		known = append(append(append(known, s.Called...), s.Errors...), s.Agent, s.Run, s.Version, s.Model, s.Task, s.Policy, s.Mode)
	}
	return known
}

const maxSharedStrings = maxCalled + maxErrors + 7

var runCodec = pack.For[Run]()

// Pack appends the run, between two of its events, in a fraction of its memory. Unlike a snapshot that is quick, and cannot be stored.
// It takes less still if it is given a summary of the run that is kept anyway.
func (r *Run) Pack(b []byte, kept *records.Summary) ([]byte, Shared) {
	shared := Shared{kept, r.signals.Profile(), r.effective.settings}
	return runCodec.Append(b, r, shared.appendStrings(make([]string, 0, maxSharedStrings))...), shared
}

// Unpack turns r into a run that goes on exactly as the packed one would have, and returns the bytes after that one.
// It saves allocations if r has held another run.
func (r *Run) Unpack(data []byte, shared Shared) (rest []byte) {
	// Summaries and commands refer to the state's slices. Nothing does to those of the signals.
	r.state = state{}
	rest = runCodec.Read(data, r, shared.appendStrings(make([]string, 0, maxSharedStrings))...)
	if r.UseProfile(shared.profile); shared.settings != nil {
		r.effective = shared.settings.effectiveFor(&r.state)
	}
	return rest
}
