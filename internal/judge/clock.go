package judge

import (
	"cmp"
	"fmt"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/policy"
	"github.com/unloop/unloop/signals"
)

// silentAfter is how long a run with no open call may send nothing before it counts as over.
const silentAfter = time.Hour

// clock measures how long a run has worked. It stands still while the run waits, is stopped or is over.
type clock struct {
	// Elapsed is measured in stored time, up to Now. LastEvent is the stored time of the latest event or resume.
	Elapsed   time.Duration `json:"elapsed,omitzero"`
	Now       time.Time     `json:"now,omitzero"`
	LastEvent time.Time     `json:"heard,omitzero"`
	// EventElapsed is measured in the events' own times, up to EventTime.
	EventElapsed time.Duration `json:"own_elapsed,omitzero"`
	EventTime    time.Time     `json:"own,omitzero"`
	// FirstLag is how far a historical run's first timed event was behind its stored time.
	FirstLag time.Duration `json:"first_lag,omitzero"`
	// Over is true once the run has ended or gone silent.
	Over     bool      `json:"over,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
}

// Deadline returns the stored time at which a Tick will next change something, or zero for never.
func (r *Run) Deadline() time.Time { return r.state.Clock.Deadline }

// SafeDeadline is no later than Deadline, nor than what that usually becomes when a call opens or closes. So one that is stored seldom has to be moved.
func (r *Run) SafeDeadline() time.Time {
	c := &r.state.Clock
	if c.Deadline.IsZero() || r.effective.rules == nil {
		return c.Deadline
	}
	soonest := c.LastEvent.Add(min(silentAfter, cmp.Or(r.effective.rules.Caps.Stall, silentAfter)))
	if soonest.After(c.Now) && soonest.Before(c.Deadline) {
		return soonest
	}
	return c.Deadline
}

func (r *Run) clockStopped() bool {
	s := &r.state
	return s.Clock.Over || s.Waiting || s.Standing != nil || s.Counts.Events == 0
}

// advance moves both clocks to an event.
func (r *Run) advance(e *event.Event, at time.Time) {
	s, c := &r.state, &r.state.Clock
	day := s.SpendDay()
	r.noteAge(e, at)
	if gap := e.Time.Sub(c.EventTime); gap > 0 && !c.EventTime.IsZero() && !r.clockStopped() && (gap < silentAfter || e.Type != event.User) {
		// No one gap can trip a limit, so that an agent's clock may jump.
		if limit := r.tightestDuration(); limit > 0 {
			gap = min(gap, limit/2)
		}
		c.EventElapsed += min(gap, silentAfter)
	}
	if e.Time.After(c.EventTime) {
		c.EventTime = e.Time.UTC()
	}
	r.passTime(at)
	c.LastEvent, s.Resumed = c.Now, false
	c.Over, s.Waiting, s.Outcome = e.Type == event.End, e.Type == event.Wait, ""
	if c.Over {
		s.Outcome = e.Outcome
	}
	// A second end, as with a grade, need not repeat the reason.
	if s.Outcome == event.OutcomeKilled {
		s.LocalKill = cmp.Or(e.Reason, s.LocalKill)
	} else {
		s.LocalKill = ""
	}
	if at.IsZero() {
		at = c.EventTime
	}
	r.touch(at, day)
}

func (r *Run) tightestDuration() time.Duration {
	limit, approval := r.effective.caps[seconds], r.effective.approvals[seconds]
	return duration(min(cmp.Or(limit, approval), cmp.Or(approval, limit)))
}

// passTime moves the stored clock. It gives the same result whether or not a Tick came in between.
func (r *Run) passTime(at time.Time) {
	s, c := &r.state, &r.state.Clock
	if !at.After(c.Now) {
		return
	}
	if !c.Now.IsZero() && !r.clockStopped() {
		c.Elapsed += at.Sub(c.Now)
		if quiet := at.Sub(c.LastEvent); quiet >= r.silenceTimeout() {
			c.Elapsed -= quiet
			c.Over, s.Outcome = true, records.OutcomeSilent
		}
	}
	c.Now = at
}

// silenceTimeout is how long the run may send nothing before it counts as silent. A call that is still expected holds that off.
func (r *Run) silenceTimeout() time.Duration {
	for _, call := range r.state.Calls.Open {
		if !call.Idle {
			return duration(never)
		}
	}
	return silentAfter
}

// touch notes a change to the run, and starts its spend afresh if that takes it past the given day.
func (r *Run) touch(at time.Time, day int64) {
	s := &r.state
	if s.Started.IsZero() {
		s.Started = at
	}
	if at.After(s.Updated) {
		s.Updated = at
	}
	if s.SpendDay() > day {
		s.Today = records.Spend{}
	}
}

// nextStall returns the open call that will stall first, and how long after the run's latest event.
// A run that goes on sending events has not stalled, whatever it has left open.
func (r *Run) nextStall() (first *openCall, after time.Duration) {
	rules := r.effective.rules
	for i := range r.state.Calls.Open {
		call := &r.state.Calls.Open[i]
		if call.Idle {
			continue
		}
		limit := rules.Stall(call.Tool)
		if limit > 0 && (first == nil || limit < after) && rules.Action(event.Stall, call.Tool) != policy.Off {
			first, after = call, limit
		}
	}
	return first, after
}

func (r *Run) checkStall() *event.Command {
	c := &r.state.Clock
	call, limit := r.nextStall()
	if call == nil || c.Now.Sub(c.LastEvent) < limit {
		return nil
	}
	call.Idle = true
	return r.proposeOnce(&signals.Finding{Reason: event.Stall, Evidence: event.Evidence{
		Summary: fmt.Sprintf("%s has not returned, and the run has sent nothing for %s.", toolName(call.Tool), limit),
		Tool:    call.Tool, Seqs: []int64{call.Seq}, Count: limit.Seconds(), Limit: limit.Seconds(),
	}})
}

// schedule sets the deadline.
func (r *Run) schedule() {
	s, c, t := &r.state, &r.state.Clock, &r.effective
	if c.Deadline = (time.Time{}); c.Now.IsZero() || r.clockStopped() {
		return
	}
	quiet := c.Now.Sub(c.LastEvent)
	wait := r.silenceTimeout() - quiet
	if call, after := r.nextStall(); call != nil {
		wait = min(wait, after-quiet)
	}
	limit := t.caps[seconds]
	for _, l := range [...]struct{ from, length float64 }{
		{s.Granted[seconds], limit}, {s.Granted[seconds], withGrace(seconds, limit)}, {s.Approved[seconds], t.approvals[seconds]},
	} {
		// A limit is tripped only once it is passed.
		if left := duration(l.from+l.length) + time.Millisecond - c.Elapsed; l.length > 0 && left > 0 {
			wait = min(wait, left)
		}
	}
	if wait < duration(never)/2 {
		c.Deadline = c.Now.Add(max(wait, time.Millisecond))
	}
}

// never is 200 years in seconds, which a time.Duration can still hold.
const never = 200 * 365 * 24 * 60 * 60

func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, never) * float64(time.Second))
}
