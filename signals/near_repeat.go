package signals

import (
	"slices"

	"github.com/unloop/unloop/event"
)

// nearRepeatLimit is exactRepeatLimit for calls that differ in case, white space or the quotes around a number.
func nearRepeatLimit(m *moment) *Finding {
	count, limit := m.overLimit(m.config.NearRepeat, 1)
	if exact, _ := m.overLimit(m.config.ExactRepeat, 0); count == 0 || exact == count {
		return nil
	}
	same := m.steps().where(func(s *step) bool { return s.Call == m.step.Call })
	f := m.finding(event.NearRepeat, "", same, "%s was called %d times with arguments that differ only in spelling.", m.step.Tool.inProse(), count)
	f.Grave, f.Evidence.Count, f.Evidence.Limit = true, float64(count), float64(limit)
	return f
}

// nearRepeat names a loop that is mostly one tool, asked for the same thing in other ways.
func nearRepeat(m *moment) *Finding {
	s, rut := m.step, m.rut()
	near := rut.where(func(old *step) bool {
		return old.Tool == s.Tool && (old.sameAnswer(s) || old.Call != 0 && old.Sketch.Likeness(&s.Sketch) >= kindred)
	})
	if len(near) < 3 || 2*len(near) <= len(rut) || s.Call == 0 {
		return nil
	}
	kind := "reworded"
	if !slices.ContainsFunc(near, func(old step) bool { return old.sameAnswer(s) && old.Seq != s.Seq }) && !s.is(failed) {
		kind = "reread"
	} else if near[0].Figures != s.Figures || near[0].Call == s.Call {
		kind = ""
	}
	return m.finding(event.NearRepeat, kind, near, "%s was called %d more times with variations of its arguments, and brought nothing new.", s.Tool.inProse(), len(near))
}

// How many steps in a row make a finding, if they are variations and if they are only retold.
const variationsToWarn, retellingsToWarn = 7, 8

// Under variationsScore, the variations that told something outweigh those that did not.
const variationsScore = 150

// variationLimit finds a long run of variations, each of which tells the run a little and none of which settles anything.
// That is too weak to be grave.
func variationLimit(m *moment) *Finding {
	if m.event.Type != event.Tool || m.step == nil || m.config.NoProgress.Warn == 0 {
		return nil
	}
	steps := m.inARow(varied, variationsToWarn)
	costly := steps.where(func(s *step) bool { return s.Cost >= blockableCost/2 })
	if 2*len(costly) < variationsToWarn || m.run.Score.Now < variationsScore {
		steps = m.inARow(retold, retellingsToWarn)
	}
	if !slices.ContainsFunc(steps, func(s step) bool { return s.Call != m.step.Call }) {
		return nil
	}
	return m.finding(event.NearRepeat, "reworded", steps, "%s was called %d times in a row with variations of its arguments, to little effect.", m.step.Tool.inProse(), len(steps))
}

// inARow returns the last n steps if all have this mark and one tool, and none is plainly work.
func (m *moment) inARow(marked mark, n int) trail {
	t := m.run.Trail.last(n)
	for i := range t {
		if len(t) < n || !t[i].is(marked) || t[i].is(parallel|patient|listed) || t[i].Tool != m.step.Tool {
			return nil
		}
	}
	return t
}
