package signals

import (
	"slices"

	"github.com/unloop/unloop/signals/internal/text"
)

// turn is what the run knows of its requests and its context.
type turn struct {
	// Prompted is true once a request's text has been seen, and Reach is the highest count or end of a range in one.
	Prompted bool  `json:"prompted,omitzero"`
	Reach    int32 `json:"reach,omitzero"`
	// Rested is true when the run has said that it waits for its next turn.
	Rested bool `json:"rested,omitzero"`
	// Worked is true when a fresh step has followed the last compaction.
	Worked bool `json:"worked,omitzero"`
	// Rereads is how many steps may still fetch again what a compaction dropped.
	Rereads int `json:"rereads,omitzero"`
	// Compacted is the seq of the last compaction.
	Compacted int64 `json:"compacted,omitzero"`
}

const (
	// A machine that opens a turn after scheduledGap is a schedule.
	scheduledGap = 20 * second
	// No person answers within instantGap.
	instantGap = second / 2
	// A machine's request with requestWords of new words is new work.
	requestWords = 3 * oneWord

	// A larger number in a request is more likely a name than a count of things to do.
	largestCount = 200
	// The ends of a range are at most rangeWords apart, as in "from INV-7 up to and including INV-40".
	rangeWords = 6

	rereadsAfterCompaction = 16
)

// observeTurn starts afresh when a person, a schedule or a new request opens the turn. Auto-continue does not.
func (m *moment) observeTurn() {
	r, e := m.run, m.event
	newWords := m.readRequest()
	gap, timed := m.sinceLastEvent(), !e.Time.IsZero() && r.Clock != 0
	machine := e.Auto || timed && gap < instantGap && e.Text != "" && newWords == 0 && m.tally(m.text.Exact) > 1
	rested := r.Turn.Rested && (!timed || gap >= instantGap) || gap >= scheduledGap
	m.noteWake()
	r.Turn.Rested = false
	if machine && !rested && newWords < requestWords {
		return
	}
	r.Epoch++
	r.Score, r.Talk, r.Context, r.Velocity.InTurn = score{}, chatter{}, growth{}, 0
	r.Trail = nil
	m.credit = freshStepsToRecover
}

// readRequest learns the words of a request, and returns the size of those that are new.
func (m *moment) readRequest() (newWords int) {
	t, turn := &m.text, &m.run.Turn
	t.ReadPlain(m.event.Text)
	turn.Prompted = turn.Prompted || len(t.Words) > 0
	for i, w := range t.Words {
		if !m.knowsWord(w.Hash, told) {
			m.learnWord(w.Hash, told)
			if w.Kind == text.Plain && !m.knowsWord(w.Hash, said) {
				newWords += int(w.Size)
			}
		}
		endsRange := slices.ContainsFunc(t.Words[max(0, i-rangeWords):i], func(start text.Word) bool {
			return start.Value > 0 && start.Value < w.Value && w.Value-start.Value < 100*largestCount
		})
		if w.Value <= largestCount || endsRange {
			turn.Reach = max(turn.Reach, w.Value)
		}
	}
	return newWords
}

// observeCompaction lets the run read again what it has lost, if it got something done with the context that it had.
func (m *moment) observeCompaction() {
	r := m.run
	if r.Turn.Worked {
		r.Epoch++
		r.Turn.Rereads = rereadsAfterCompaction
	}
	r.Turn.Worked, r.Turn.Compacted, r.Context = false, m.event.Seq, growth{}
}
