package signals

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/unloop/unloop/signals/internal/text"
)

// pending is a call that has no result yet.
type pending struct {
	Seq      int64    `json:"seq"`
	Response int64    `json:"response"`
	Tool     toolName `json:"tool,omitzero"`
	Call     call     `json:"call"`
	// Words are some of the call's, for a result that does not come with the arguments again.
	Words []uint16 `json:"words,omitempty"`
	// Thought is the tenths of a second that the model needed to write the call.
	Thought int32 `json:"thought,omitzero"`
	Aloof   bool  `json:"aloof,omitzero"`
	// Charged is true once the call has counted as a step without an answer.
	Charged bool `json:"charged,omitzero"`
}

const (
	maxPending      = 8
	maxPendingWords = 40
)

func (m *moment) pendingIndex() int {
	return slices.IndexFunc(m.run.Pending, func(p pending) bool { return p.Seq == m.place.Call })
}

// toolName returns the event's tool, or else that of the call that it answers.
func (m *moment) toolName() toolName {
	if i := m.pendingIndex(); i >= 0 && m.event.Tool == "" {
		return m.run.Pending[i].Tool
	}
	return newToolName(m.event.Tool)
}

// open reads the first event of a call.
func (m *moment) open() pending {
	p := pending{Seq: m.event.Seq, Response: m.place.Response, Tool: m.toolName(), Thought: m.thought(), Aloof: m.textIsAloof()}
	p.Call = m.readCall(p.Tool)
	if m.called = m.place.Call == 0; m.called {
		m.noteCall(&p.Call)
		m.noteVelocity()
	}
	return p
}

func (p *pending) asStep(seq int64) step {
	s := step{Seq: seq, Tool: p.Tool, Call: p.Call.Loose, Exact: p.Call.Exact, Sketch: p.Call.Sketch, Figures: p.Call.Figures}
	s.mark(aloof, p.Aloof)
	return s
}

// observeCall judges a call before it is run, by how the same call went last time.
func (m *moment) observeCall() {
	r := m.run
	p := m.open()
	for i := range r.Pending {
		if old := &r.Pending[i]; old.Call.Loose == p.Call.Loose && p.Call.Loose != 0 && old.Response < p.Response {
			m.chargeUnanswered(old, repeatUnknown)
		}
	}
	p.Words = slices.Sorted(slices.Values(m.echo.members))
	p.Words = slices.Clone(p.Words[:min(len(p.Words), maxPendingWords)])
	if len(r.Pending) == maxPending {
		r.Pending = slices.Delete(r.Pending, 0, 1)
	}
	r.Pending = append(r.Pending, p)

	m.current = p.asStep(p.Seq)
	m.step = &m.current
	if i := r.Trail.latest(p.Call.Loose); i >= 0 && r.Score.Epoch == r.Epoch {
		last := &r.Trail[i]
		m.step.assumeAnswer(last)
		m.step.Cost = last.Cost
		if (last.Cost >= blockableCost || last.is(blocked)) && r.Score.Now >= points(m.config.NoProgress.Warn) {
			m.score = r.Score.Now + int32(last.Cost)
		}
	}
	m.noteContext()
}

// A call that cost less than blockableCost last time is let through, since it may be waiting for something.
const blockableCost = 50

// Blocked says that the call just observed was not run. Trying it still counts toward a stop.
func (s *State) Blocked() {
	if r := &s.run; len(r.Pending) > 0 {
		m := moment{state: s, run: r}
		m.chargeUnanswered(&r.Pending[len(r.Pending)-1], repeatBlocked)
	}
}

// chargeUnanswered makes a step of a call that was blocked, or that the model made again before it returned.
func (m *moment) chargeUnanswered(p *pending, w weight) {
	if p.Charged {
		return
	}
	p.Charged = true
	s := p.asStep(p.Seq)
	if i := m.run.Trail.latest(s.Call); i >= 0 {
		s.assumeAnswer(&m.run.Trail[i])
	}
	s.Marks |= blocked
	m.run.Score.add(&s, w, p.Response, m.run.Epoch)
	m.run.Trail.add(&s)
}

// refusal marks the result that a client hands the model in place of a blocked call's.
var refusal = []byte(`tool_call_blocked`)

// observeResult completes a step.
func (m *moment) observeResult() *StepNote {
	r, e := m.run, m.event
	p := m.close()
	if p.Charged && bytes.Contains(e.Result, refusal) {
		return nil
	}
	m.current = p.asStep(e.Seq)
	s, a := &m.current, m.readAnswer()
	if a.known {
		s.Gist, s.Verbatim, s.Gauge = uint32(a.gist)|1, uint32(a.verbatim)|1, a.gauge
	}
	s.Waited = m.waited(&p)
	s.mark(failed, a.failed)
	s.mark(acked, a.known && a.bare() && !a.empty())
	s.mark(wrote, !a.failed && m.tool.Trait == Writes || a.known && a.bare() && (a.size == 0 || a.cues&text.Accepted != 0))
	s.mark(hinted, e.NextActionHint != "" && !m.invitesRepeat(e.NextActionHint))
	s.mark(parallel, len(r.Trail) > 0 && (p.Response == r.Score.Response || m.place.Call > 0 && m.place.Call < r.Trail[len(r.Trail)-1].Seq))

	note := &StepNote{Failed: a.failed}
	if i := r.Trail.latest(s.Call); i >= 0 {
		note.SameAs = r.Trail[i].Seq
	}
	w := m.weighAgainstFamily(m.weigh(&p.Call, &a), &p.Call, &a)
	r.Turn.Rested = false
	if note.Fresh = s.is(fresh); note.Fresh {
		m.credit, r.Turn.Worked = 1, true
	} else if p.Charged {
		return note
	}
	if r.Score.add(s, w, p.Response, r.Epoch); w.cost > 0 {
		m.score = r.Score.Now
	}
	m.step, r.Talk = r.Trail.add(s), chatter{}
	m.noteContext()
	return note
}

// close returns the call that a result answers, and leaves its words in m.echo.
func (m *moment) close() pending {
	i := m.pendingIndex()
	if i < 0 {
		return m.open()
	}
	p := m.run.Pending[i]
	m.run.Pending = slices.Delete(m.run.Pending, i, i+1)
	p.Thought = cmp.Or(p.Thought, m.thought())
	switch {
	case m.event.Args == nil:
		for _, h := range p.Words {
			m.echo.add(h)
		}
	case p.Call.Loose == 0:
		p.Call = m.readCall(p.Tool)
	default:
		m.readArgs(p.Tool)
	}
	return p
}

func (m *moment) invitesRepeat(hint string) bool {
	m.text.ReadPlain(hint)
	return m.text.Cues&(text.Again|text.Pause) != 0 && m.text.Cues&text.Nothing == 0
}
