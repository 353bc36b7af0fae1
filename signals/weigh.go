package signals

import "github.com/unloop/unloop/signals/internal/text"

// trial is one step being weighed: what it tried, what it got, and how often the run has been there.
type trial struct {
	*moment
	call   *call
	answer *answer

	// repeated is true for a call that the run has made before. before is its latest step in the trail,
	// if it has one, and since the steps after that.
	repeated bool
	before   *step
	since    trail
	// calls counts this call, and pairs this call with this answer, since the world last may have changed.
	calls, pairs int
	// answers counts this answer, whatever the call, and gists does so with its figures aside.
	answers, gists int
}

// weigh judges the step in m.current, and marks it.
func (m *moment) weigh(c *call, a *answer) weight {
	s, t := &m.current, trial{moment: m, call: c, answer: a}
	t.recall()
	s.mark(paused, a.bare() && (c.Sleeps || m.tookLongToSayLittle(s, a)))
	s.mark(varied, (t.repeated || c.isVariation()) && a.newWords <= 12*oneWord && !c.Item)
	s.mark(retold, c.isRetelling() && a.size > wordyAnswer && a.news*4 < a.size*3)

	var w weight
	switch {
	case a.news > 0:
		w = t.weighNews()
	case t.repeated:
		w = t.weighRepeat()
	default:
		w = t.weighNewCall()
	}
	if w != restatement && t.changedSomething() {
		// The write itself counts as made in the world as it now is.
		m.run.Epoch++
		t.countInEpoch()
	}
	if w.cost > 0 {
		w = t.allowForWaiting(w.times(t.benefitOfTheDoubt()))
	}
	if s.is(aloof) {
		w = w.times(whenAloof)
	}
	s.mark(fresh, w.cost == 0 && w.keep < neutral.keep)
	return w
}

func (t *trial) recall() {
	c, a := t.call, t.answer
	if a.known {
		t.answers = max(t.tally(a.digest), t.tally(a.verbatim+1))
		t.gists = max(t.answers, t.tally(^a.gist))
	}
	// A huge result is remembered only in part, and would seem new each time.
	if t.answers > 0 && a.size > hugeAnswer {
		a.news, a.newWords = 0, 0
	}
	if i := t.run.Trail.latest(c.Loose); i >= 0 {
		t.before, t.since = &t.run.Trail[i], t.run.Trail[i+1:]
	}
	if c.Loose != 0 {
		t.repeated = t.tally(uint64(c.Loose)) > 0 || t.before != nil
		t.countInEpoch()
	}
}

func (t *trial) countInEpoch() {
	call := uint64(t.call.Loose)
	t.calls, t.pairs = t.tally(t.inEpoch(call)), t.tally(t.inEpoch(text.Mix(t.answer.digest, call)))
}

// weighNews weighs a step that brought phrases which the run had not read.
func (t *trial) weighNews() weight {
	a := t.answer
	little := a.newWords <= oneWord && (a.news*100 < a.size*15 || a.failed)
	switch {
	case little && a.failed && (t.repeated || t.call.Likeness >= nearlySame):
		return failureAltered
	case little:
		return littleNews
	case a.newWords < plentyOfWords && a.news < 3*plentyOfWords:
		return someNews
	}
	return muchNews
}

// changedSomething reports whether the step was a new write, after which a check may rightly be made again.
func (t *trial) changedSomething() bool {
	c, a := t.call, t.answer
	switch {
	case t.repeated || a.failed || t.tool.Trait == Reads || t.tool.Trait == Polls:
		return false
	case t.tool.Trait == Writes || !a.known:
		return true
	}
	newContent := c.NewWords > 0 || c.Item || c.NewPhrases >= shortArgs && !c.isVariation()
	shownBack := a.echoed >= a.size && c.Size > longArgs/2
	return newContent && (a.bare() && !a.empty() || shownBack)
}

// benefitOfTheDoubt returns the per cent of a cost that this run pays: less, the more of its trail was fresh.
func (t *trial) benefitOfTheDoubt() int32 {
	var trust int32
	for i := range t.run.Trail {
		if t.run.Trail[i].is(fresh) {
			trust += trustPerFreshStep
		}
	}
	return 100 * 100 / (100 + trust)
}

// atMostAWarning lets a weight lead to a directive, and never by itself to a stop.
func (t *trial) atMostAWarning(w weight) weight {
	w.ceiling = points(t.config.NoProgress.Warn)
	return w
}
