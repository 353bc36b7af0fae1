package signals

import (
	"time"

	"github.com/unloop/unloop/signals/internal/text"
)

// Spans of time, in tenths of a second.
const (
	// Waiting for halfPriceWait between two checks halves the cost of the second.
	halfPriceWait = 60
	longPause     = 100
	slowestModel  = 250
	longestWait   = 1 << 24
	// A model writes some tokensPerTenth, so a long response is no wait.
	tokensPerTenth = 4
)

func (m *moment) thought() int32 { return int32(min(m.event.OutputTokens/tokensPerTenth, longestWait)) }

// sinceLastEvent is 0 where either event has no time.
func (m *moment) sinceLastEvent() int32 {
	if m.event.Time.IsZero() || m.run.Clock == 0 {
		return 0
	}
	return int32(min(max(0, m.event.Time.UnixMilli()-m.run.Clock)/100, longestWait))
}

// waited returns how long the step took beyond the model's writing. With no clock, it takes the step's own word.
func (m *moment) waited(p *pending) int32 {
	waited := max(m.sinceLastEvent()-p.Thought, int32(min(m.event.DurationMS/100, longestWait)))
	if m.event.Time.IsZero() && p.Call.Sleeps {
		waited = max(waited, 10*min(p.Call.Figures, 600))
	}
	waited = max(0, waited)
	if r := m.run; r.Clock != 0 && (r.Quickest == 0 || waited < r.Quickest) && p.Response != r.Score.Response {
		r.Quickest = waited + 1
	}
	return waited
}

// beyondUsual takes a slow model's usual delay off a wait.
func (m *moment) beyondUsual(wait int32) int32 { return max(0, wait-min(m.run.Quickest, slowestModel)) }

// allowForWaiting lowers the cost of a step that gave the world time to change. The wait itself
// then costs, so that the policy's patience runs out.
func (m *moment) allowForWaiting(w weight, c *call, a *answer, h history) weight {
	s, t := &m.current, m.run.Trail
	if h.before < 0 && !s.is(paused) || !c.isCheck() && m.tool.Trait != Polls && !a.failed {
		return w
	}
	wait, onPurpose := s.Waited, c.Sleeps
	var earlierWait int32
	if h.before >= 0 {
		for _, between := range t[h.before+1:] {
			if between.is(paused) {
				wait, onPurpose = max(wait, between.Waited), true
			}
		}
		earlierWait = t[h.before].Waited
		if h.before > 0 && t[h.before-1].is(paused) {
			earlierWait = max(earlierWait, t[h.before-1].Waited)
		}
	}
	pending := a.cues&text.Pending != 0 || m.tool.Trait == Polls

	// floor is the per cent of the cost that no wait takes away.
	var floor int32
	switch {
	case s.is(paused):
		wait = max(wait, 4*halfPriceWait*min(wait/10, 1))
	case a.failed && wait >= 10 && wait*10 >= earlierWait*14:
		wait, floor = longestWait, 15 // backing off
	case a.failed && (onPurpose || pending):
		floor = 25
	case a.failed:
		floor = 70
	case pending:
	case a.cues&text.Finished != 0:
		floor = 70
	case onPurpose:
	case a.size <= 4*bareAnswer:
		floor = 10
	default:
		floor = 60
	}
	if !pending && !onPurpose {
		wait = m.beyondUsual(wait)
	}
	if m.tool.Trait == Polls && !a.failed {
		wait = max(wait, 3*halfPriceWait)
	}
	const half = halfPriceWait * halfPriceWait
	share := max(floor, int32(100*half/(half+int64(wait)*int64(wait))))
	w.cost = w.cost * share / 100
	s.mark(patient, share < 50)
	if limits := m.config.NoProgress; limits.Patience > 0 {
		spent := int64(points(limits.Stop)) * int64(s.Waited) / max(1, int64(limits.Patience/(time.Second/10)))
		w.cost += int32(min(spent, int64(repeatCost)))
	}
	return w
}
