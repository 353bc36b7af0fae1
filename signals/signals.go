// Package signals turns a run's events into findings with evidence.
package signals

import (
	"encoding/json"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/unloop/unloop/event"
)

// Reading is what one event showed.
type Reading struct {
	// Findings are ordered strongest first.
	Findings []Finding
	// Recovered is true when a run that had a finding has gone back to work.
	Recovered bool
	// Risk runs from 0, for a run at work, to 1, for a grave finding.
	Risk float64
	// Step is set when the event completed a step.
	Step *StepNote
}

// Finding is one signal's claim that a run is looping.
type Finding struct {
	Reason event.Reason
	// Kind narrows the reason, to pick a directive's wording. It may be empty.
	Kind string
	// Grave means that the evidence would justify a stop, if a directive has not helped.
	Grave    bool
	Evidence event.Evidence
}

// StepNote describes one step.
type StepNote struct {
	// Fresh steps brought news or changed something.
	Fresh, Failed bool
	// SameAs is the seq of the last step with this call, or 0.
	SameAs int64
}

// State is what the signals remember of one run. The zero value is ready for a run's first event.
type State struct {
	m struct {
		Call uint64
		Seqs []int64
		Open bool
	}
}

// Observe takes the run's next event, which has a Seq and is no resend. It keeps none of e's bytes.
func (s *State) Observe(e *event.Event, c *Config) (r Reading) {
	if e.Type != event.Call && e.Type != event.Tool {
		return r
	}
	m := &s.m
	if e.Type == event.Tool {
		r.Step = &StepNote{Failed: e.Status == event.StatusError}
		if m.Open {
			m.Open = false
			return r
		}
	}
	m.Open = e.Type == event.Call
	if call := xxh3.HashSeed(e.Args, xxh3.HashString(e.Tool)); call != m.Call || e.Args == nil {
		r.Recovered, m.Call, m.Seqs = len(m.Seqs) > 2, call, nil
	}
	m.Seqs = append(m.Seqs[max(0, len(m.Seqs)-15):], e.Seq)
	warn, stop := int(c.NoProgress.Warn)+1, int(c.NoProgress.Stop)+1
	if c.ExactRepeat.Calls > 0 {
		warn, stop = c.ExactRepeat.Calls, c.ExactRepeat.Calls
	}
	n := len(m.Seqs)
	r.Risk = min(1, float64(n-1)/float64(stop))
	if n >= warn {
		r.Findings = []Finding{{Reason: event.ExactRepeat, Grave: n >= stop, Evidence: event.Evidence{
			Summary: fmt.Sprintf("%s was called %d times with the same arguments.", e.Tool, n),
			Tool:    e.Tool, Seqs: append([]int64(nil), m.Seqs...), Count: float64(n),
		}}}
	}
	return r
}

// Blocked says that the call just observed was not run.
func (s *State) Blocked() { s.m.Open = false }

// Forgive gives the run room after an operator has resumed it.
func (s *State) Forgive() { *s = State{} }

// Legacy returns at most 2 KiB for the run's children and for later attempts at its task.
func (s *State) Legacy() []byte { return nil }

// Inherit takes the Legacy of the run's parent and of the last attempt at its task. Either may be nil.
func (s *State) Inherit(parent, attempt []byte, attemptKilled bool) {}

// Size returns the bytes of heap that the state holds.
func (s *State) Size() int { return 48 + 8*cap(s.m.Seqs) }

// AppendBinary appends a snapshot of the state to b.
func (s *State) AppendBinary(b []byte) ([]byte, error) {
	data, err := json.Marshal(s.m)
	return append(b, data...), err
}

// UnmarshalBinary replaces the state with a snapshot.
func (s *State) UnmarshalBinary(data []byte) error { return json.Unmarshal(data, &s.m) }
