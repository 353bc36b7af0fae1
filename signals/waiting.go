package signals

import (
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/signals/internal/text"
)

// Spans of time, in tenths of a second.
const (
	second = 10
	// Waiting for halfPriceWait between two looks halves the cost of the second.
	halfPriceWait = 6 * second
	longPause     = 10 * second
	slowestModel  = 25 * second
	longestWait   = 1 << 24

	// A model takes time to write, so a long response is no wait.
	tokensPerSecond = 40
)

func (m *moment) thought() int32 {
	return int32(min(m.event.OutputTokens/(tokensPerSecond/second), longestWait))
}

// sinceLastEvent is 0 where either event has no time.
func (m *moment) sinceLastEvent() int32 {
	if m.event.Time.IsZero() || m.run.Clock == 0 {
		return 0
	}
	return int32(min(max(0, m.event.Time.UnixMilli()-m.run.Clock)/100, longestWait))
}

// waited returns how long the step took beyond the model's writing. With no clock, it takes a sleep at its word.
func (m *moment) waited(p *pending) int32 {
	waited := max(0, m.sinceLastEvent()-p.Thought, int32(min(m.event.DurationMS/100, longestWait)))
	if m.event.Time.IsZero() && p.Call.Sleeps {
		waited = max(waited, second*min(max(0, p.Call.Figures), 600))
	}
	if r := m.run; r.Clock != 0 && (r.Quickest == 0 || waited < r.Quickest) && p.Response != r.Score.Response {
		r.Quickest = waited + 1
	}
	return waited
}

// beyondUsual takes a slow model's usual delay off a wait.
func (m *moment) beyondUsual(wait int32) int32 { return max(0, wait-min(m.run.Quickest, slowestModel)) }

// tookLongToSayLittle tells a sleep by its effect, whatever its name. The longer it took, the more it may say.
func (m *moment) tookLongToSayLittle(s *step, a *answer) bool {
	wait := m.beyondUsual(s.Waited)
	return wait >= longPause && a.size <= oneWord || wait >= 6*longPause && a.size <= 3*oneWord
}

// allowForWaiting lowers the cost of a look that gave the world time to change. The wait itself
// then costs, so that the policy's patience runs out, unless the run said with an event that it rests.
func (t *trial) allowForWaiting(w weight) weight {
	s := &t.current
	isLook := t.call.isCheck() || t.tool.Trait == Polls || t.answer.failed
	if !isLook || t.before == nil && !s.is(paused) {
		return w
	}
	const half = halfPriceWait * halfPriceWait
	wait, floor := t.waitAndFloor()
	share := max(floor, int32(100*half/(half+int64(wait)*int64(wait))))
	s.mark(patient, share < 50)
	w = w.times(share)
	if limits := t.config.NoProgress; limits.Patience > 0 && !t.run.Turn.Rested {
		spent := int64(points(limits.Stop)) * int64(s.Waited) / max(1, int64(limits.Patience/(time.Second/second)))
		w.cost += int32(min(spent, int64(repeat.cost)))
	}
	return w
}

// waitAndFloor returns the wait since the same call, and the per cent of the cost that no wait takes away.
func (t *trial) waitAndFloor() (wait, floor int32) {
	s, a := &t.current, t.answer
	wait, onPurpose := s.Waited, t.call.Sleeps
	for _, between := range t.since {
		if between.is(paused) {
			wait, onPurpose = max(wait, between.Waited), true
		}
	}
	pending := a.cues&text.Pending != 0 || t.tool.Trait == Polls
	switch {
	case s.is(paused) && wait >= second:
		return max(wait, 4*halfPriceWait), 0
	case a.failed && wait >= second && wait*10 >= t.earlierWait()*14:
		return longestWait, 10 // backing off
	case pending && a.failed && t.event.Status == event.StatusOK:
		return wait, 0 // a long poll that timed out
	case a.failed && (onPurpose || pending):
		return wait, 25
	case t.tool.Trait == Polls:
		return max(wait, 3*halfPriceWait), 0
	case pending:
		return wait, 0
	case a.failed, a.cues&text.Finished != 0:
		floor = 70
	case onPurpose:
	case a.size <= 4*bareAnswer:
		floor = 10
	default:
		floor = 60
	}
	if !onPurpose {
		wait = t.beyondUsual(wait)
	}
	return wait, floor
}

// earlierWait is the wait before the same call's last try.
func (t *trial) earlierWait() int32 {
	upToIt := t.run.Trail[:len(t.run.Trail)-len(t.since)].last(2)
	if len(upToIt) == 2 && upToIt[0].is(paused) {
		return max(upToIt[0].Waited, upToIt[1].Waited)
	}
	return t.before.Waited
}
