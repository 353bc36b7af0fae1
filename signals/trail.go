package signals

import (
	"slices"

	"github.com/unloop/unloop/signals/internal/text"
)

// step is what a run keeps of one call and its answer.
type step struct {
	Seq  int64    `json:"seq"`
	Tool toolName `json:"tool,omitzero"`
	// Call is the call's loose hash, or 0 if its arguments are unknown.
	Call   uint32      `json:"call,omitzero"`
	Exact  uint32      `json:"exact,omitzero"`
	Sketch text.Sketch `json:"sketch"`
	// Gist and Verbatim are the answer's, or 0 if there was none.
	Gist     uint32 `json:"gist,omitzero"`
	Verbatim uint32 `json:"verbatim,omitzero"`
	// Figures and Gauge are the sums of the numbers in the call and in the answer.
	Figures int32 `json:"figures,omitzero"`
	Gauge   int32 `json:"gauge,omitzero"`
	// Waited is the tenths of a second that passed before the answer, less what the model needed to write the call.
	Waited int32 `json:"waited,omitzero"`
	// Cost is what the step added to the score.
	Cost  int16 `json:"cost,omitzero"`
	Marks mark  `json:"marks,omitzero"`
}

// mark is a set of facts about a step. The values are stored.
type mark uint16

const (
	fresh    mark = 1 << iota // it brought news or changed something
	failed                    // the tool failed
	parallel                  // the model made it before it saw the answer to the step before
	acked                     // the answer was a bare acknowledgement
	paused                    // it was a wait on purpose
	hinted                    // the answer said what to do next, and that was not to repeat the call
	rising                    // the answer's gauge went up since the same call
	falling                   // or down
	varied                    // a variation of a recent call that told the run little
	listed                    // the next item of a list
	blocked                   // it was not run, or never answered
	aloof                     // the model's text took up nothing from the results
	wrote                     // the answer says that a change was made
	patient                   // a wait took most of its cost away
	retried                   // an earlier attempt at the task was killed for looping on it
	retold                    // a long request much like the last, whose long answer was partly known
)

func (s *step) is(m mark) bool { return s.Marks&m != 0 }

func (s *step) sameAnswer(other *step) bool {
	return s.Gist == other.Gist || s.Verbatim == other.Verbatim
}

// assumeAnswer gives a step that has no answer that of an earlier one.
func (s *step) assumeAnswer(earlier *step) {
	s.Gist, s.Verbatim, s.Marks = earlier.Gist, earlier.Verbatim, earlier.Marks&(failed|acked|wrote)
}

func (s *step) mark(m mark, when bool) {
	if when {
		s.Marks |= m
	}
}

// trail is a run's latest steps, oldest first.
type trail []step

// trailLength has room for two rounds of a cycle of 20 steps.
const trailLength = 40

func (t *trail) add(s *step) *step {
	if len(*t) == trailLength {
		*t = slices.Delete(*t, 0, 1)
	} else if len(*t) == cap(*t) {
		// Most runs are short, and append would double the room.
		*t = append(make(trail, 0, len(*t)+trailLength/8), *t...)
	}
	*t = append(*t, *s)
	return &(*t)[len(*t)-1]
}

func (t trail) last(n int) trail { return t[max(0, len(t)-n):] }

// latest returns the index of the last step that made this call, or -1.
func (t trail) latest(call uint32) int {
	for i := len(t) - 1; i >= 0 && call != 0; i-- {
		if t[i].Call == call {
			return i
		}
	}
	return -1
}

// passed reports whether a call of the tool had this word in its arguments.
func (t trail) passed(tool toolName, w text.Word) bool {
	for i := range t {
		if t[i].Sketch.Has(w) && t[i].Tool == tool {
			return true
		}
	}
	return false
}

// where returns the steps that fit.
func (t trail) where(fits func(*step) bool) (found trail) {
	for i := range t {
		if fits(&t[i]) {
			found = append(found, t[i])
		}
	}
	return found
}

func (t trail) seqs() []int64 {
	seqs := make([]int64, len(t))
	for i := range t {
		seqs[i] = t[i].Seq
	}
	return seqs
}

// tools lists each tool once, in the order of first use.
func (t trail) tools() (names []string) {
	for i := range t {
		if !slices.Contains(names, t[i].Tool.String()) {
			names = append(names, t[i].Tool.String())
		}
	}
	return names
}
