package signals

import (
	"slices"

	"github.com/unloop/unloop/signals/internal/text"
)

// weighRepeat weighs a call that the run has made before, and that brought no new phrase.
func (t *trial) weighRepeat() weight {
	a, warning := t.answer, points(t.config.NoProgress.Warn)
	switch {
	case a.newFigures > 0 && !a.failed && (t.calls == 0 || t.call.isCheck() && t.figuresAdvanced()):
		return advance
	case t.calls == 0 && t.answers == mostTimes:
		return weight{keep: recheck.keep, cost: recheck.cost, ceiling: warning / 2}
	case t.calls == 0:
		return neutral
	case !a.known:
		return repeatUnknown
	case t.pairs == 0 && (t.gists == 0 || a.newFigures == 0):
		return repeatOther
	}

	w := t.weighSameAnswer()
	switch {
	case t.before != nil && t.before.is(hinted):
		w.cost += ignoringAHint.cost
	case t.calls == 1 && a.failed:
		w = w.times(secondTime)
	case t.calls == 1:
		// A second look is no loop, at however many things.
		w = w.times(secondTime)
		w.ceiling = warning - 1
	}
	return w
}

func (t *trial) weighSameAnswer() weight {
	s, c, a := &t.current, t.call, t.answer
	switch {
	case a.failed:
		return repeatFailure
	case a.moved:
		return repeatOther
	case s.is(wrote) && slices.ContainsFunc(t.since, s.undoes):
		return repeat
	case s.is(acked) && c.Size <= shortArgs && (a.figures == 0 || !s.is(parallel)), a.cues&text.Pending != 0 && c.isCheck() && a.size <= wordyAnswer:
		if t.sinceLastEvent() >= second {
			return pacedNudge
		}
		return nudge
	case s.is(acked):
		return repeatWrite
	case (t.before == nil || len(t.since) >= fewSteps) && t.calls < mostTimes:
		return repeat.times(longAgo)
	}
	return repeat
}

// So many new figures are new records, whichever way they move.
const manyFigures = 6

// figuresAdvanced reports whether the figures in the answer to a repeated call show work getting done.
// Work moves them one way. Noise moves them to and fro, and a count of the calls themselves goes up by one with each, wherever it is shown.
func (t *trial) figuresAdvanced() bool {
	s, a := &t.current, t.answer
	if t.before == nil || !a.moved {
		return a.moved
	}
	change := s.Gauge - t.before.Gauge
	s.mark(rising, change > 0)
	s.mark(falling, change < 0)
	turned := s.is(rising) && t.before.is(falling) || s.is(falling) && t.before.is(rising)
	calls := 1 + len(t.since.where(func(old *step) bool { return old.Tool == s.Tool && !old.is(paused) }))
	countsCalls := change == 1 || int(change) == calls || int(change) == a.newFigures
	return a.cues&text.Fraction != 0 || a.newFigures >= manyFigures || !turned && !countsCalls
}
