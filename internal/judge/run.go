// Package judge turns one run's log into its commands. It is a pure state machine, with no clock,
// I/O or randomness, so that replay, the live engine and recovery all decide alike.
package judge

import (
	"cmp"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/internal/text/excerpt"
	"github.com/unloop/unloop/policy"
	"github.com/unloop/unloop/signals"
)

// Run is the bounded state of one run. It is not safe for concurrent use.
type Run struct {
	state     state
	signals   signals.State
	effective effectivePolicy `pack:"-"`
	// undo is the state as it stood before the latest command, for Adopt.
	undo *commandState
	// claim is the task's call that the entry being judged is about.
	claim claim `pack:"-"`
}

// state is a snapshot's content. Its maps, and what its pointers point to, are replaced and
// never changed, so that summaries can share them.
type state struct {
	records.Summary
	Budget event.Budget `json:"budget,omitzero"`

	Resends resendFilter `json:"order"`
	Calls   calls        `json:"calls"`
	Clock   clock        `json:"clock"`
	Family  family       `json:"family,omitzero"`
	Tree    tree         `json:"tree,omitzero"`

	Escalation policy.Escalation `json:"rung,omitzero"`
	recovery
	// Tools is nil for a run whose client applies no remedies.
	Tools       *toolset    `json:"tools,omitzero"`
	Remedy      remedies    `json:"remedy,omitzero"`
	Polling     polling     `json:"polling,omitzero"`
	SideEffects sideEffects `json:"side_effects,omitzero"`
	// Fruitless is true if the latest step failed or found nothing.
	Fruitless bool `json:"fruitless,omitzero"`
	// HeldOut is true while the policy leaves the run alone.
	HeldOut bool `json:"held_out,omitzero"`
	// ShadowStop is the strongest shadow stop on record since the last resume.
	ShadowStop event.Action `json:"shadow_stop,omitzero"`
	// Retryable is the flag of the terminal error behind the latest stop.
	Retryable bool `json:"retryable,omitzero"`
	// Recent are the latest commands, for acks, and RecentDirectives the latest directives, for resends.
	Recent           []issued        `json:"recent,omitempty"`
	RecentDirectives []event.Command `json:"answers,omitempty"`
	// Controls are the latest control records that took effect.
	Controls []uint64 `json:"controls,omitempty"`
	// Overruled are the switches and exhausted budgets that a resume has overruled.
	Overruled []uint64 `json:"spared,omitempty"`

	// Allowances are the latest repeat allowances that the run has used.
	Allowances []allowance `json:"allowances,omitempty"`

	// Granted and Approved are what the run had used when a resume gave it each limit once more.
	Granted   amounts           `json:"granted,omitzero"`
	Approved  amounts           `json:"approved,omitzero"`
	CapWarned [len(meters)]bool `json:"cap_warned,omitzero"`
	// Costed and Uncosted say that some response had a known cost, and that some had none.
	Costed   bool `json:"costed,omitzero"`
	Uncosted bool `json:"uncosted,omitzero"`
}

// Outcome is what one entry of a run's log led to.
type Outcome struct {
	// Commands are the new commands, shadow ones included. There is at most one.
	Commands []event.Command
	// Verdict is the answer for the agent. It is never shadow.
	Verdict event.Verdict
	// Resend is true for an event that the run has seen before.
	Resend bool
	// Refused says why the entry had no effect.
	Refused error
	// CallSeq is the seq of the call that a tool event closed, if that is known.
	CallSeq int64
	// Step is set when the event completed a step.
	Step *signals.StepNote
	// Findings are what the signals made of the event, whether or not a command came of it.
	Findings []signals.Finding
	// Observation is set when the run has something to add to its agent's profile.
	Observation *signals.Observation
	// Notices are for the logs of the run's relatives. A rebuild does not send them again.
	Notices []Notice
	// Released is a call that the run had claimed for its task, and has not made.
	Released *TaskCall
	// Explanation is set after Explain.
	Explanation *signals.Explanation
}

// New returns a run that has sent nothing yet.
func New(ref event.Ref) *Run {
	return &Run{state: state{Summary: records.Summary{Agent: ref.Agent, Run: ref.Run}}}
}

// Ref returns the run's name.
func (r *Run) Ref() event.Ref { return r.state.Ref() }

// UseProfile gives the run its agent's profile, which may be nil, before its first event. Snapshots hold it.
func (r *Run) UseProfile(p *signals.FrozenProfile) { r.signals.UseProfile(p) }

// Explain has the Outcome of each later event say how it was scored.
func (r *Run) Explain() { r.signals.Explain = true }

// Apply judges the run's next event. at is its stored time; where that is zero, timers are silent.
// Apply neither changes e nor keeps its bytes.
func (r *Run) Apply(e *event.Event, at time.Time, g *Settings) Outcome {
	before := r.progress()
	out := r.judgeEvent(e, at, g)
	out.Notices, out.Released = r.notices(before, out.Commands), r.unusedClaim()
	return out
}

func (r *Run) judgeEvent(e *event.Event, at time.Time, g *Settings) Outcome {
	s := &r.state
	if e.Type == event.Ack {
		r.acknowledge(e.Command)
		return Outcome{Verdict: r.verdictOn(e, s.Counts.Seq, s.Standing)}
	}
	seq, resend, err := s.Resends.admit(e, s.Counts.Seq)
	if err != nil {
		return Outcome{Verdict: r.verdictOn(e, seq, s.Standing), Refused: err}
	}
	if resend {
		return Outcome{Verdict: r.verdictOn(e, seq, r.originalVerdict(seq)), Resend: true}
	}
	if e.Seq == 0 {
		numbered := *e
		numbered.Seq = seq
		e = &numbered
	}

	r.noteMetadata(e, g)
	r.useSettings(g)
	r.advance(e, at.UTC())
	place, isStep := s.Calls.track(e, s.Standing != nil)
	place.Killed, place.Allowed = r.killed(), r.allows(e, place, at)
	r.count(e, isStep)
	reading := r.signals.Observe(e, place, &r.effective.rules.Signals)
	s.Risk = reading.Risk
	r.noteSearchable(e, reading.Step)
	s.countEffect(e, reading.Recovered)
	s.noteTools(e)
	s.notePolling(e, reading.Step)
	if reading.Step != nil {
		s.Fruitless = reading.Step.Fruitless
	}

	out := Outcome{CallSeq: max(place.Call, 0), Step: reading.Step, Findings: reading.Findings, Observation: reading.Observation, Explanation: reading.Explanation}
	reply := s.Standing
	if e.Type != event.End {
		if c := r.decide(e, reading, place.Response, isStep, at); c != nil {
			c.Seq, c.Blocked = seq, blocks(c, e)
			out.Commands = r.issue(c)
			if !c.Shadow {
				reply = c
			}
		}
	}
	if out.Verdict = r.verdictOn(e, seq, reply); out.Verdict.Blocked {
		r.signals.Blocked()
		s.Calls.blockLatest()
	} else {
		r.noteSideEffect(e, place, isStep)
	}
	r.schedule()
	return out
}

// decide returns the one command that an event calls for, or nil.
func (r *Run) decide(e *event.Event, reading signals.Reading, response int64, isStep bool, at time.Time) *event.Command {
	s := &r.state
	if r.killed() {
		return nil
	}
	if c := r.checkSettings(at); c != nil {
		return c
	}
	if c := r.checkAncestor(); c != nil {
		return c
	}
	if c := r.checkTerminal(e); c != nil {
		return c
	}
	// The ladder comes before the caps, since "it looped" says more than "it ran out".
	var escalated *event.Command
	if s.Standing == nil {
		escalated = r.escalate(e, reading, response, isStep)
	}
	if escalated != nil && escalated.Action == event.Kill && !escalated.Shadow {
		return escalated
	}
	if c := r.checkCaps(); c != nil && (escalated == nil || strength(c) >= strength(escalated)) {
		return c
	}
	return escalated
}

// checkTerminal ends a run whose tool has said that it cannot go on.
func (r *Run) checkTerminal(e *event.Event) *event.Command {
	if e.Type != event.Tool || !e.Terminal {
		return nil
	}
	tool := cmp.Or(e.Tool, r.state.Calls.latestTool)
	outlook := "retrying the task will not help"
	if e.Retryable {
		outlook = "the task can be retried later"
	}
	c := r.proposeOnce(&signals.Finding{Reason: event.TerminalError, Evidence: event.Evidence{
		Summary: toolName(tool) + " reported a terminal error; " + outlook + ".",
		Tool:    tool, Seqs: []int64{e.Seq}, Error: excerpt.Failure(e.Result),
	}})
	if c != nil {
		c.Retryable = new(e.Retryable)
	}
	return c
}

// IgnoresContent reports whether Apply would read none of the event's arguments, result and text, as under a kill.
// It still reads them to know the resend of an event with no seq, and the calls of a tool with `once`.
func (r *Run) IgnoresContent(e *event.Event, g *Settings) bool {
	if !r.killed() || e.Seq == 0 && e.CallID != "" || r.effective.settings != g || records.WithLabels(r.state.Labels, e.Labels) != nil {
		return false
	}
	once, _ := r.effective.rules.CallLimits(e.Tool)
	return !once
}

func (r *Run) killed() bool { return r.state.Standing != nil && r.state.Standing.Action == event.Kill }

// Summary returns what the fleet should know of the run. Its maps and slices must not be changed.
func (r *Run) Summary() records.Summary {
	s := r.state.Summary
	switch {
	case r.killed():
		s.State, s.Outcome = event.Killed, event.OutcomeKilled
	case s.Standing != nil:
		s.State = event.Paused
	case r.state.Clock.Over:
		s.State = event.Ended
	default:
		s.State = event.Running
	}
	return s
}

// Counts returns the run's totals.
func (r *Run) Counts() records.Counts { return r.state.Counts }

// Budget returns the caps that a client should keep to by itself: none where the detector would not stop the run for them.
func (r *Run) Budget(g *Settings) event.Budget {
	t := g.effectiveFor(&r.state)
	var limits amounts
	for m, limit := range t.caps {
		if limit == 0 || t.mode == policy.Observe {
			continue
		}
		switch t.rules.Action(meters[m].reason, "") {
		case policy.Kill:
			limits[m] = r.state.Granted[m] + limit
		case policy.Ladder:
			limits[m] = r.state.Granted[m] + withGrace(m, limit)
		}
	}
	return event.Budget{Steps: int64(limits[steps]), Tokens: int64(limits[tokens]), CostUSD: limits[dollars], Seconds: limits[seconds]}
}
