package signals

import (
	"slices"

	"github.com/unloop/unloop/signals/internal/text"
)

// weighNewCall weighs a call that the run has not made before, and that brought no new phrase.
func (t *trial) weighNewCall() weight {
	c, a := t.call, t.answer
	brief := !a.failed && a.size <= wordyAnswer
	notFound := a.cues&text.Nothing != 0 && a.size <= 2*bareAnswer && c.Size <= 2*shortArgs
	same := t.answers > 0 || t.gists > 0 && (a.failed || a.newFigures > 0)
	switch {
	case !a.failed && (t.tool.Trait == Writes || !a.known || a.newFigures > 0 && !t.rescored()):
		return write
	case c.Item && (brief || notFound), brief && !a.empty() && c.isNumbered() && t.askedFor():
		t.current.mark(listed, true)
		return advance
	case a.bare():
		return t.weighBare()
	case brief && c.isNewInput():
		return neutral
	case brief && same && c.Prose && c.NewWords > 0:
		// Other words may be another question that happens to have the same answer.
		return t.atMostAWarning(attempt.sameAnswer)
	}

	weights := &attempt
	if c.isVariation() || !same && !a.failed && c.NewWords == 0 && t.rescored() {
		weights = &variation
	}
	switch {
	case same && a.failed:
		return t.lessTheSecondTime(weights.sameFailure)
	case same:
		return t.lessTheSecondTime(weights.sameAnswer)
	case a.failed:
		return weights.knownFailure
	case t.run.Turn.Rereads > 0:
		t.run.Turn.Rereads--
		return neutral
	}
	return weights.known
}

func (t *trial) lessTheSecondTime(w weight) weight {
	if t.gists <= 1 {
		return w.times(secondTime)
	}
	return w
}

// rescored is true when a reworded question gets a known text in which only a few figures differ, as search scores do.
func (t *trial) rescored() bool {
	c, a, last := t.call, t.answer, t.run.Trail.last(1)
	reworded := len(last) > 0 && last[0].Tool == t.current.Tool && c.NewFigures == 0 && 2*c.NewWords <= c.Size && !c.Item
	return reworded && a.size > 3*bareAnswer && a.newFigures*4*oneWord < a.size
}

// weighBare weighs a new call whose answer says next to nothing: a write, a miss or a restatement.
func (t *trial) weighBare() weight {
	s, c, a := &t.current, t.call, t.answer
	// series holds the figures of the tool's recent calls that got this answer.
	series := make([]int32, 0, fewSteps)
	for _, old := range t.run.Trail.last(fewSteps) {
		if old.Tool == s.Tool && old.sameAnswer(s) {
			series = append(series, old.Figures)
		}
	}
	miss := a.empty() && c.Size <= longArgs/2 || t.tool.Trait == Reads
	newContent := c.NewName || c.NewPhrases >= longArgs || c.NewWords > 0 && (!c.isVariation() || a.size > 0 && c.NewWords*8 >= c.Size)
	switch {
	case t.answers == 0 || c.Loose == 0:
		return write
	case c.isNumbered():
		return t.weighNumbered(series, miss)
	case miss && (len(series) < 2 || c.isNewInput()):
		return neutral
	case miss && (c.isVariation() || c.NewWords == 0):
		return variation.nothing
	case miss:
		return attempt.nothing
	case c.Reworded && len(series) > 0 && (c.Size <= longArgs || c.isVariation()):
		return restatement
	case newContent:
		return write
	case len(series) < 3:
		return neutral
	}
	return tinkering
}

// askedFor is true when the call's new figure is within a count or a range that a request gave.
func (t *trial) askedFor() bool { return t.call.NewValue > 0 && t.call.NewValue <= t.run.Turn.Reach }

// weighNumbered weighs a bare answer to a call that is new only by a figure that the run was never told.
func (t *trial) weighNumbered(series []int32, miss bool) weight {
	c, turn, n := t.call, &t.run.Turn, len(series)
	counting := n >= 2 && c.Figures != series[n-1] && c.Figures-series[n-1] == series[n-1]-series[n-2]
	// Figures that wander within a twentieth of one value aim at one spot, as clicks a few pixels apart do.
	wandering := n >= 3 && !slices.IsSorted(series) && !counting &&
		c.Figures > 100 && slices.Max(series)-slices.Min(series) < min(c.Figures, 1000)/20
	switch {
	case t.askedFor():
	case wandering, counting && miss:
		return variation.nothing
	case !turn.Prompted:
		// The list may be in a request whose text was left out.
	case counting && !t.answer.confirms():
		return tinkering
	default:
		return t.atMostAWarning(unlisted)
	}
	t.current.mark(listed, true)
	return advance
}
