package judge

import (
	"github.com/unloop/unloop/internal/pack"
	"github.com/unloop/unloop/signals"
)

// Shared is what a packed run has in common with others, and so does not copy.
type Shared struct {
	profile  *signals.FrozenProfile
	settings *Settings
}

var runCodec = pack.For[Run]()

// Pack appends the run, between two of its events, in a fraction of its memory. Unlike a snapshot that is quick, and cannot be stored.
func (r *Run) Pack(b []byte) ([]byte, Shared) {
	return runCodec.Append(b, r), Shared{r.signals.Profile(), r.effective.settings}
}

// Unpack turns r into a run that goes on exactly as the packed one would have, and returns the bytes after that one.
// It saves allocations if r has held another run.
func (r *Run) Unpack(data []byte, shared Shared) (rest []byte) {
	// Summaries and commands refer to the state's slices. Nothing does to those of the signals.
	r.state = state{}
	rest = runCodec.Read(data, r)
	if r.UseProfile(shared.profile); shared.settings != nil {
		r.effective = shared.settings.effectiveFor(&r.state)
	}
	return rest
}
