// Package signals turns a run's events into findings with evidence.
//
// What a loop lacks is news. Each step is read for what its call tries (call.go) and what its answer
// tells the run that it did not know (answer.go), and is weighed by the two (weigh.go). Steps without
// news raise the run's score, and news cuts it (score.go). The signals, one to a file, say what kind
// of loop a high score is, and keep their own limits beside it.
package signals

import (
	"github.com/unloop/unloop/event"
)

// A signal looks at a run just after an event, and returns a finding or nil.
type signal func(*moment) *Finding

// lookouts see every event, most telling first.
var lookouts = []signal{
	exactRepeatLimit, nearRepeatLimit, velocity, runFamily, highScore,
	errorStreakLimit, talk, contextGrowth, variationLimit, staleStepsLimit, resultSize,
}

// shapes name the loop behind a high score. The first that fits speaks for it.
var shapes = []signal{retriedTask, ignoredHint, cycle, exactRepeat, errorStreak, shuffle, nearRepeat, noProgress}

// Reading is what one event showed.
type Reading struct {
	// Findings are ordered most telling first.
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
	Grave bool
	// Ignored means that earlier runs of the family have had that directive, and went on.
	Ignored  bool
	Evidence event.Evidence
}

// StepNote describes one step.
type StepNote struct {
	// Fresh steps brought news or changed something.
	Fresh, Failed bool
	// SameAs is the seq of the last step with this call, or 0.
	SameAs int64
}

// Place ties an event to the rest of its run.
type Place struct {
	// Response numbers the model response that made the event.
	Response int64
	// Call is the seq of the call event that a tool event closes: 0 if there was none, and -1 if it is not known.
	Call int64
	// Killed is true when a kill stands, so that findings would go unused.
	Killed bool
}

// Observe takes the run's next event, which has a Seq and is no resend. It keeps none of e's bytes.
func (s *State) Observe(e *event.Event, at Place, c *Config) (r Reading) {
	m := begin(s, e, at, c)
	defer m.finish()
	if m.tool.Trait == Exempt {
		return Reading{Risk: s.risk(c)}
	}
	switch e.Type {
	case event.User:
		m.observeTurn()
	case event.Call:
		m.observeCall()
	case event.Tool:
		r.Step = m.observeResult()
	case event.Message:
		m.observeMessage()
	case event.Compact:
		m.observeCompaction()
	case event.Wait:
		s.run.Turn.Rested = true
	case event.End:
		s.run.Family.Failed = e.Outcome != event.OutcomeSuccess && e.Outcome != ""
	}
	if at.Killed {
		r.Risk = s.risk(c)
		return r
	}
	r.Findings = m.findings()
	r.Recovered = m.recovered(r.Findings)
	if r.Risk = s.risk(c); len(r.Findings) > 0 {
		r.Risk = max(r.Risk, 0.6)
	}
	for _, f := range r.Findings {
		if f.Grave {
			r.Risk = 1
		}
	}
	return r
}

func (m *moment) findings() (found []Finding) {
	for _, look := range lookouts {
		if f := look(m); f != nil {
			found = append(found, *f)
		}
	}
	return found
}

// freshStepsToRecover keeps one stray success from clearing a run's record.
const freshStepsToRecover = 2

func (m *moment) recovered(findings []Finding) bool {
	r := m.run
	if len(findings) > 0 {
		r.Owed = freshStepsToRecover
		return false
	}
	if r.Owed == 0 || m.credit == 0 {
		return false
	}
	if r.Owed = max(0, r.Owed-m.credit); r.Owed == 0 && (r.Score.Now*2 > points(m.config.NoProgress.Warn) || m.streakStands()) {
		r.Owed = 1
	}
	return r.Owed == 0
}
