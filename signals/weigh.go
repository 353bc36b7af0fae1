package signals

import (
	"slices"

	"github.com/unloop/unloop/signals/internal/text"
)

// weight is what a step does to the score: the per cent of it that stays, and then the points added.
type weight struct {
	keep, cost int32
	// ceiling, if set, is the highest that the cost may take the score.
	ceiling int32
}

// How much of the score is left after a step that did something.
var (
	keepAfterNews       int32 = 25
	keepAfterSomeNews   int32 = 65
	muchNews            int32 = 40
	engagedShare        int32 = 100
	recheckCost         int32 = 10
	littleNewsCost      int32 = 5
	littleWords         int32 = 20
	keepAfterLittleNews int32 = 75
	keepAfterWrite      int32 = 50
	keepAfterItem       int32 = 85
	keepAfterNothing    int32 = 97
)

// What a step without news costs, by what it tried and what it got. A plain repeat costs 100.
var (
	repeatCost         int32 = 100
	repeatFailedCost   int32 = 160
	repeatAckCost      int32 = 60
	nudgeCost          int32 = 40 // a short action that can be meant many times, such as a key press
	repeatOtherCost    int32 = 50 // the same call, and another answer that the run knew
	jitterCost         int32 = 50
	variationCost      int32 = 120
	variationFailCost  int32 = 100
	variationKnownCost int32 = 50 // a variation, and an answer made of what the run knew
	variationKnownFail int32 = 65
	variationEmptyCost int32 = 50
	restatedCost       int32 = 75
	unlistedCost       int32 = 10
	rewordedCost       int32 = 30
	attemptCost        int32 = 40 // another call, and the same answer
	attemptFailCost    int32 = 10
	attemptKnownCost   int32 = 30
	attemptEmptyCost   int32 = 25
	newFailureCost     int32 = 55 // a variation, and a failure that is hardly new
	firstShare         int32 = 60
	farShare           int32 = 55
	aloofShare         int32 = 110
	ignoredHintCost    int32 = 100
	blockedCost        int32 = 100
	unansweredCost     int32 = 40
)

// weigh judges the step in m.current, and marks it.
func (m *moment) weigh(c *call, a *answer) weight {
	s := &m.current
	h := m.history(c, a)
	if h.answers > 0 {
		a.news, a.newWords = 0, 0
	}
	s.mark(paused, a.bare() && (c.Sleeps || m.beyondUsual(s.Waited) >= longPause && a.size <= 2))
	s.mark(varied, (h.repeated || c.Likeness >= alike) && a.newWords <= 24 && !c.Item)

	var w weight
	switch {
	case a.news > 0:
		w = m.weighNews(c, a, h)
	case h.repeated:
		w = m.weighRepeat(c, a, h)
	default:
		w = m.weighNewCall(c, a, h)
	}
	if w.cost < restatedCost && m.changedSomething(c, a, h) {
		// The write itself has been made in the world as it now is.
		m.run.Epoch++
		m.countInEpoch(c, a)
	}
	if w.cost > 0 {
		w = m.allowForWaiting(w, c, a, h)
		if s.is(aloof) {
			w.cost = w.cost * aloofShare / 100
		}
	}
	s.mark(fresh, w.cost == 0 && w.keep < keepAfterNothing)
	return w
}

// history is how often the run has been here before.
type history struct {
	// repeated is true for a call that the run has made before, and before is its latest step in the trail, or -1.
	repeated bool
	before   int
	// calls counts this call, and pairs this call with this answer, since the world last may have changed.
	calls, pairs int
	// answers and gists count this answer, whatever the call.
	answers, gists int
}

func (m *moment) history(c *call, a *answer) history {
	h := history{before: m.run.Trail.latest(c.Loose)}
	if a.known {
		h.answers, h.gists = max(m.tally(a.digest), m.tally(a.verbatim+1)), m.tally(^a.gist)
		h.gists = max(h.gists, h.answers)
	}
	if c.Loose == 0 {
		return h
	}
	h.repeated = m.tally(uint64(c.Loose)) > 0 || h.before >= 0
	h.calls, h.pairs = m.countInEpoch(c, a)
	return h
}

func (m *moment) countInEpoch(c *call, a *answer) (calls, pairs int) {
	return m.tally(m.inEpoch(uint64(c.Loose))), m.tally(m.inEpoch(text.Mix(a.digest, uint64(c.Loose))))
}

func keeping(percent int32) weight { return weight{keep: percent} }
func costing(points int32) weight  { return weight{keep: 100, cost: points} }

func (m *moment) weighNews(c *call, a *answer, h history) weight {
	little := a.newWords <= int(littleWords/10) && (a.news*100 < a.size*15 || a.failed)
	switch {
	case little && a.failed && (h.repeated || c.Likeness >= 80):
		return weight{keep: keepAfterLittleNews, cost: newFailureCost}
	case little && (h.repeated || c.Likeness >= 80):
		return weight{keep: keepAfterLittleNews, cost: littleNewsCost - 5}
	case little:
		return keeping(keepAfterLittleNews)
	case a.newWords < int(muchNews) && a.news < 3*int(muchNews):
		return keeping(keepAfterSomeNews)
	}
	return keeping(keepAfterNews)
}

// weighRepeat weighs a call that the run has made before, and that brought no new words.
func (m *moment) weighRepeat(c *call, a *answer, h history) weight {
	s, t := &m.current, m.run.Trail
	advanced := a.newFigures > 0 && !a.failed && (h.calls == 0 || c.isCheck() && m.advanced(a, h))
	switch {
	case advanced:
		return keeping(keepAfterItem)
	case h.calls == 0 && h.answers == mostTimes:
		return weight{keep: keepAfterNothing, cost: recheckCost, ceiling: m.belowWarning() / 2}
	case h.calls == 0:
		return keeping(keepAfterNothing)
	case !a.known:
		return costing(unansweredCost)
	}

	w := costing(repeatCost)
	switch {
	case h.pairs == 0 && h.gists == 0 || h.pairs == 0 && a.newFigures == 0:
		return costing(repeatOtherCost)
	case a.failed:
		w.cost = repeatFailedCost
	case a.moved:
		w.cost = jitterCost
	case s.is(wrote) && h.before >= 0 && slices.ContainsFunc(t[h.before+1:], s.undoes):
	case s.is(acked) && c.Size <= shortArgs, a.cues&text.Pending != 0 && c.isCheck() && a.size <= wordyAnswer:
		w.cost = nudgeCost
	case s.is(acked):
		w.cost = repeatAckCost
	case h.before < len(t)-8 && h.calls < mostTimes:
		w.cost = w.cost * farShare / 100
	}
	switch {
	case h.before >= 0 && t[h.before].is(hinted):
		w.cost += ignoredHintCost
	case h.calls == 1:
		// A second look is no loop, at however many things.
		w.cost = w.cost * firstShare / 100
		if !a.failed {
			w.ceiling = m.belowWarning()
		}
	}
	return w
}

func (m *moment) belowWarning() int32 { return points(m.config.NoProgress.Warn) - 1 }

// So many new figures are new records, whichever way they move.
const manyFigures = 6

// advanced reports whether the figures in the answer to a repeated call show work getting done.
// Work moves them one way. Noise moves them to and fro, and a count of the calls themselves goes up by one.
func (m *moment) advanced(a *answer, h history) bool {
	if h.before < 0 || !a.moved {
		return a.moved
	}
	s, before := &m.current, &m.run.Trail[h.before]
	change := s.Gauge - before.Gauge
	s.mark(rising, change > 0)
	s.mark(falling, change < 0)
	turned := s.is(rising) && before.is(falling) || s.is(falling) && before.is(rising)
	return a.cues&text.Fraction != 0 || a.newFigures >= manyFigures || !turned && change != 1
}

// weighNewCall weighs a call that the run has not made before, and that brought no new words.
func (m *moment) weighNewCall(c *call, a *answer, h history) weight {
	s := &m.current
	isVariation := c.Likeness >= alike
	t := m.run.Trail
	rescored := len(t) > 0 && t[len(t)-1].Tool == s.Tool && c.NewFigures == 0 && c.NewWords < c.Size/2+1 && !c.Item && a.size > 3*bareAnswer && a.newFigures*8 < a.size
	switch {
	case !a.failed && (m.tool.Trait == Writes || !a.known):
		return keeping(keepAfterWrite)
	case a.newFigures > 0 && !a.failed && !rescored:
		return keeping(keepAfterWrite)
	case c.Item && (a.bare() || a.size <= wordyAnswer && (!a.failed || a.cues&text.Nothing != 0 && a.size <= 2*bareAnswer && c.Size <= 2*shortArgs)):
		s.mark(listed, true)
		return keeping(keepAfterItem)
	case a.bare():
		return m.weighBare(c, a, h)
	}

	var cost int32
	switch same := h.answers > 0 || h.gists > 0 && (a.failed || a.newFigures > 0); {
	case !a.failed && a.size <= wordyAnswer && c.isNewInput():
		return keeping(keepAfterNothing)
	case same && !a.failed && a.size <= wordyAnswer && c.NewWords > 0 && c.Prose:
		// Other words may be another question that happens to have the same answer: worth a word, and no stop.
		return weight{keep: 100, cost: attemptCost, ceiling: points(m.config.NoProgress.Warn)}
	case same && isVariation && a.failed:
		cost = variationFailCost
	case same && isVariation:
		cost = variationCost
	case same && a.failed:
		cost = attemptFailCost
	case same:
		cost = attemptCost
	case isVariation && a.failed:
		return costing(variationKnownFail)
	case a.failed:
		return keeping(keepAfterNothing)
	case m.run.Turn.Rereads > 0:
		m.run.Turn.Rereads--
		return keeping(keepAfterNothing)
	case isVariation || rescored && c.NewWords == 0:
		return costing(variationKnownCost)
	default:
		return costing(attemptKnownCost)
	}
	if h.gists <= 1 {
		cost = cost * firstShare / 100
	}
	return costing(cost)
}

// weighBare weighs a new call whose answer says next to nothing. It is a write, a miss or a restatement.
func (m *moment) weighBare(c *call, a *answer, h history) weight {
	s := &m.current
	// series holds the figures of the recent calls of this tool that got this answer.
	series := make([]int32, 0, 8)
	for _, old := range m.run.Trail.last(cap(series)) {
		if old.Tool == s.Tool && old.sameAnswer(s) {
			series = append(series, old.Figures)
		}
	}
	miss := a.empty() && c.Size <= listedArgs/2 || m.tool.Trait == Reads
	switch {
	case h.answers == 0 || c.Loose == 0:
		return keeping(keepAfterWrite)
	case c.NewFigures > 0 && c.NewPhrases == 0:
		return m.weighNumbered(c, a, series, miss)
	case miss && (len(series) < 2 || c.isNewInput()):
		return keeping(keepAfterNothing)
	case miss && (c.Likeness >= alike || c.NewWords == 0):
		return costing(variationEmptyCost)
	case miss:
		return costing(attemptEmptyCost)
	case c.Reworded && len(series) > 0 && (c.Size <= listedArgs || c.Likeness >= alike):
		return costing(restatedCost)
	case c.NewName, c.NewPhrases >= listedArgs, c.NewWords > 0 && (c.Likeness < alike || a.size > 0 && c.NewWords*8 >= c.Size):
		return keeping(keepAfterWrite)
	case len(series) < 3:
		return keeping(keepAfterNothing)
	}
	return costing(rewordedCost)
}

// weighNumbered weighs a bare answer to a call that is new only by a figure that the run was never told.
func (m *moment) weighNumbered(c *call, a *answer, series []int32, miss bool) weight {
	turn, n := &m.run.Turn, len(series)
	counting := n >= 2 && c.Figures != series[n-1] && c.Figures-series[n-1] == series[n-1]-series[n-2]
	// Figures that wander about one value are aiming at one spot, as clicks a few pixels apart do.
	wandering := n >= 3 && !counting && c.Figures > 100 && (slices.Max(series)-slices.Min(series))*20 < min(c.Figures, 1000) &&
		!slices.IsSorted(series)
	switch {
	case c.NewValue > 0 && c.NewValue <= turn.Reach, !turn.Prompted && !wandering && (!counting || !miss):
		m.current.mark(listed, true)
		return keeping(keepAfterItem)
	case wandering, counting && miss:
		return costing(variationEmptyCost)
	case counting && a.cues&text.Accepted == 0:
		return costing(rewordedCost)
	}
	// Ids from nowhere may come from a list that the run never showed: worth a word, and no stop.
	return weight{keep: 100, cost: unlistedCost, ceiling: points(m.config.NoProgress.Warn)}
}

// changedSomething reports whether the step was a new write, after which a check may rightly be made again.
func (m *moment) changedSomething(c *call, a *answer, h history) bool {
	switch {
	case h.repeated || a.failed || m.tool.Trait == Reads || m.tool.Trait == Polls:
		return false
	case m.tool.Trait == Writes || !a.known:
		return true
	}
	return (c.NewWords > 0 || c.Item || c.NewPhrases >= shortArgs && c.Likeness < alike) && (a.bare() && !a.empty() || a.echoed >= a.size && c.Size > listedArgs/2)
}
