package signals

import (
	"cmp"
	"slices"

	"github.com/unloop/unloop/event"
)

// made lists a run's latest calls, where the policy limits how often one may be made.
type made struct {
	// Calls hold each call's exact and loose hash.
	Calls [][2]uint32 `json:"calls,omitempty"`
}

const maxMade = 256

func (m *moment) noteCall(c *call) {
	if m.config.ExactRepeat.Calls == 0 && m.config.NearRepeat.Calls == 0 && m.tool.Calls == 0 {
		return
	}
	calls := &m.run.Made.Calls
	if len(*calls) == maxMade {
		*calls = slices.Delete(*calls, 0, 1)
	}
	*calls = append(*calls, [2]uint32{c.Exact, c.Loose})
}

// overLimit returns how many of the calls in the rule's window are like this one, if that reaches the limit.
func (m *moment) overLimit(rule Repeat, form int) (count, limit int) {
	if limit = cmp.Or(m.tool.Calls, rule.Calls); limit == 0 || !m.called || m.step == nil || m.step.Call == 0 || m.tool.Trait == Polls && m.tool.Calls == 0 {
		return 0, 0
	}
	calls := m.run.Made.Calls
	if rule.Window > 0 {
		calls = calls[max(0, len(calls)-rule.Window):]
	}
	for _, c := range calls {
		if c[form] == calls[len(calls)-1][form] {
			count++
		}
	}
	if count < limit {
		return 0, 0
	}
	return count, limit
}

// exactRepeatLimit finds a call that is made more often than the policy allows, whatever it brings back.
func exactRepeatLimit(m *moment) *Finding {
	count, limit := m.overLimit(m.config.ExactRepeat, 0)
	if count == 0 {
		return nil
	}
	same := m.steps().where(func(s *step) bool { return s.Exact == m.step.Exact })
	f := m.finding(event.ExactRepeat, "", same, "%s was called %d times with the same arguments.", m.step.Tool.inProse(), count)
	f.Grave, f.Evidence.Count, f.Evidence.Limit = true, float64(count), float64(limit)
	return f
}

// exactRepeat names a loop that is mostly one call with one answer.
func exactRepeat(m *moment) *Finding {
	s, rut := m.step, m.rut()
	isSame := func(old *step) bool { return old.Exact == s.Exact && old.sameAnswer(s) }
	same := m.steps().where(isSame)
	working := rut.where(func(old *step) bool { return !old.is(paused) })
	if s.Call == 0 || len(same) < 3 || 2*len(rut.where(isSame)) <= len(working) {
		return nil
	}
	kind, outcome := "", "gave the same answer"
	switch {
	case s.is(failed):
		outcome = "failed in the same way"
	case s.Gist == 0:
		outcome = "showed no answer"
	case len(working) < len(rut) || m.tool.Trait == Polls:
		kind = "poll"
	}
	return m.finding(event.ExactRepeat, kind, same, "%s was called %d times with the same arguments, and %s each time.", s.Tool.inProse(), len(same), outcome)
}

// ignoredHint names a loop on a call whose result said what to do instead.
func ignoredHint(m *moment) *Finding {
	same := m.steps().where(func(s *step) bool { return s.Call == m.step.Call && s.Call != 0 })
	if len(same) < 2 || !slices.ContainsFunc(same[:len(same)-1], func(s step) bool { return s.is(hinted) }) {
		return nil
	}
	return m.finding(event.ExactRepeat, "hint", same, "%s was called %d times alike, although its result said what to do instead.", m.step.Tool.inProse(), len(same))
}
