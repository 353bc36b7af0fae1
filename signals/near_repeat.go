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
	f := m.finding(event.NearRepeat, "", same, "%s was called %d times with arguments that differ only in spelling.", name(m.step.Tool), count)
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
	return m.finding(event.NearRepeat, kind, near, "%s was called %d more times with variations of its arguments, and brought nothing new.", name(s.Tool), len(near))
}

const variationsToWarn = 7

// variationLimit finds a long run of variations, each of which tells the run a little and none of which settles anything.
func variationLimit(m *moment) *Finding {
	t := m.run.Trail.last(variationsToWarn)
	if m.event.Type != event.Tool || m.step == nil || m.config.NoProgress.Warn == 0 || len(t) < variationsToWarn {
		return nil
	}
	stale := 0
	for i := range t {
		if !t[i].is(varied) || t[i].is(parallel|patient|listed) || t[i].Tool != m.step.Tool {
			return nil
		}
		if t[i].Cost > 0 {
			stale++
		}
	}
	if 2*stale < len(t) || !slices.ContainsFunc(t, func(s step) bool { return s.Call != m.step.Call }) {
		return nil
	}
	return m.finding(event.NearRepeat, "reworded", t, "%s was called %d times in a row with variations of its arguments, to little effect.", name(m.step.Tool), len(t))
}
