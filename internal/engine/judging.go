package engine

import (
	"context"
	"slices"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/fleet/profiles"
	"github.com/unloop/unloop/internal/judge"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/stream"
)

// reply is what the replica that appended an entry is told.
type reply struct {
	records.Judgement
	// Unknown answers a control record for a run that has no events.
	Unknown bool `json:"unknown,omitzero"`
}

// content is a decoded entry of a run's log: an event, a control record or an error.
type content struct {
	// ref is empty if the key names no run.
	ref     event.Ref
	event   *event.Event
	control *records.Control
	err     error
}

func (c content) startsRun() bool { return c.event != nil && c.event.Type != event.Ack }

func decodeEntry(ref event.Ref, entry stream.Entry) (c content) {
	if entry.Kind == stream.Step {
		c.event, c.err = event.DecodeFor(ref, entry.Data)
		return c
	}
	if c.control = new(records.Control); stream.Decode(entry.Data, c.control) != nil || c.control.Kind == "" {
		c.err = errNotControl
	}
	return c
}

// decode also redacts. An event that was published straight to NATS has met no rules yet. Judging it as it will be
// shown keeps its secrets out of evidence and snapshots, and lets a replay of its export give the same commands.
func (e *pendingEntry) decode() { e.decodeUnless(func(*event.Event) bool { return false }) }

// decodeUnless leaves out the content of an event if that will not be read, which saves redacting it.
func (e *pendingEntry) decodeUnless(ignoresContent func(*event.Event) bool) {
	if e.content != nil {
		return
	}
	ref, err := e.Key.Ref()
	if e.content = (&content{err: err}); err == nil {
		*e.content = decodeEntry(ref, e.Entry)
	}
	e.content.ref = ref
	if decoded := e.content.event; decoded != nil && e.content.err == nil {
		if ignoresContent(decoded) {
			decoded.Args, decoded.Result, decoded.Text = nil, nil, ""
		}
		e.settings.Redactor.Event(decoded)
	}
}

// consult gives a run what its next entry needs to know of other runs. After an error, the run is unchanged.
func (r *run) consult(ctx context.Context, e pendingEntry, others otherRuns) (err error) {
	next := e.content.event
	if e.content.err != nil || next == nil {
		return nil //nolint:nilerr // A bad entry is an outcome, and no failure.
	}
	var other *event.Ref
	call, once := r.state.TaskCall(next, e.At, e.settings)
	if once {
		if other, err = others.claim(ctx, r, call, e.Entry); err != nil {
			return err
		}
	}
	if relatives, named := r.state.Relatives(next); named {
		relatives.Task = judge.TaskKey(relatives.Task, r.state.IsHistorical(next, e.At))
		inherited, err := others.inherited(ctx, r, relatives, e.Entry)
		if err != nil {
			return err
		}
		r.state.Inherit(inherited)
	}
	if once {
		r.state.Claimed(call, other)
	}
	return nil
}

// apply, after consult, is the one way from a log entry to the judge, live and in a rebuild.
func (r *run) apply(e pendingEntry) judge.Outcome {
	switch c := e.content; {
	case c.err != nil:
		return judge.Outcome{Refused: c.err}
	case c.event == nil:
		return r.state.Control(*c.control, e.At, e.settings)
	default:
		return r.state.Apply(c.event, e.At, e.settings)
	}
}

// judgeEntry deals with a decoded entry for the first time, unless the run's record shows that it is not.
func (p *partition) judgeEntry(ctx context.Context, e pendingEntry) error {
	entry, c, ref := e.Entry, *e.content, e.content.ref
	if ref == (event.Ref{}) {
		return p.reject(ctx, entry, c.err)
	}
	d, err := p.decide(ctx, e)
	switch {
	case err != nil || d.judgedBefore:
		return err
	case d.unknownRun:
		return p.answerUnknownRun(ctx, entry, ref, c)
	}
	// Once a stop or a resume is acknowledged, the run's record holds it, in case a power cut takes the entry behind it.
	if entry.Caller != "" || c.event != nil && c.event.Reply {
		if slices.ContainsFunc(d.Commands, func(c event.Command) bool { return !c.Shadow && c.Action != event.Directive }) {
			err = p.saveNow(ctx, urgentOnly)
		}
	}
	switch {
	case err != nil:
		p.callers.forget(d.ancestors)
	case len(d.ancestors) == 0:
		err = p.respond(ctx, entry, c, &d.Outcome)
	default:
		p.respondLater(ctx, entry, c, d)
	}
	if err == nil && d.snapshotDue {
		err = p.retry(ctx, func() error { return p.snapshot(ctx, entry.Key) })
	}
	if err == nil && d.manyUnsaved {
		err = p.saveNow(ctx, urgentOnly)
	}
	return err
}

// respondLater lets the run's next entry go on meanwhile, since an ancestor may put one in its log.
func (p *partition) respondLater(ctx context.Context, entry stream.Entry, c content, d decision) {
	p.tasks.Go(func() {
		p.heedAncestors(entry.Key, d.ancestors, &d.Outcome, c.event.Type == event.Call)
		_ = p.respond(ctx, entry, c, &d.Outcome) // Only a refused event can fail here.
	})
}

// decision is what became of an entry, and what is left to do for it.
type decision struct {
	judge.Outcome
	// ancestors are the answers that the verdict has to wait for.
	ancestors                expected
	judgedBefore, unknownRun bool
	snapshotDue, manyUnsaved bool
}

// decide applies an entry to its run and stores the commands that come of it.
func (p *partition) decide(ctx context.Context, e pendingEntry) (decision, error) {
	entry, c, ref := e.Entry, *e.content, e.content.ref
	p.mu.Lock()
	defer p.mu.Unlock()
	if !c.startsRun() && entry.Key == p.lastUnknown {
		return decision{unknownRun: true}, nil
	}
	r, err := p.load(ctx, entry.Key)
	if err == nil && r.record.Displaced(entry) {
		err = p.rewindRun(ctx, r, entry)
	}
	if err != nil || entry.Position <= r.record.Position {
		return decision{judgedBefore: true}, err
	}
	if r.isNew() {
		// An index entry outlives a record that a full stream dropped, and would send ticks for ever.
		p.live.remove(entry.Key)
		if !c.startsRun() {
			p.lastUnknown = r.key
			return decision{unknownRun: true}, nil
		}
		if entry.Key == p.lastUnknown {
			p.lastUnknown = ""
		}
		p.giveProfile(ctx, r, c.event, entry)
	}
	if err := r.consult(ctx, e, liveAnswers{p}); err != nil {
		return decision{}, err
	}
	var outcome judge.Outcome
	if len(entry.Data) > largeEntry {
		_ = p.unlocked(entry.Key, func() error { outcome = r.apply(e); return nil })
	} else {
		outcome = r.apply(e)
	}
	if call := outcome.Released; call != nil {
		err = p.unlocked(entry.Key, func() error {
			return p.retry(ctx, func() error { return p.store.ReleaseCall(ctx, ref, call.Task, call.Hash, entry) })
		})
	}
	var ancestors expected
	if err == nil {
		gated := c.event != nil && (c.event.Reply || entry.Caller != "") && !outcome.Verdict.Blocked
		ancestors, err = p.sendNotices(ctx, entry, outcome.Notices, gated)
	}
	if err == nil {
		err = p.storeCommands(ctx, r, &outcome)
	}
	if err == nil && c.control != nil && c.control.Wrong && outcome.Refused == nil {
		summary := r.state.Summary()
		task := judge.TaskKey(summary.Task, summary.Historical())
		err = p.unlocked(entry.Key, func() error {
			return p.retry(ctx, func() error { return p.store.ClearTask(ctx, ref.Agent, task) })
		})
	}
	if err != nil {
		p.broken = true
		p.callers.forget(ancestors)
		return decision{}, err
	}
	if spent := c.event; spent != nil && (spent.InputTokens+spent.OutputTokens > 0 || spent.CostUSD != nil) {
		p.share.Spent(r.state.SpendReport())
	}
	if outcome.Observation != nil {
		summary := r.state.Summary()
		p.profiles.Observe(profiles.Key{Agent: ref.Agent, Historical: summary.Historical()}, outcome.Observation)
	}
	snapshotDue := p.advance(r, e, len(outcome.Commands) > 0 || changesStanding(c))
	p.noteJudged(entry)
	return decision{Outcome: outcome, ancestors: ancestors, snapshotDue: snapshotDue, manyUnsaved: len(p.runs.unsaved) > maxUnsaved}, nil
}

// answerUnknownRun deals with an entry that has no run and does not start one.
func (p *partition) answerUnknownRun(ctx context.Context, entry stream.Entry, ref event.Ref, c content) error {
	if c.err != nil {
		return p.reject(ctx, entry, c.err)
	}
	if c.event != nil && c.event.Reply {
		verdict := event.Verdict{Command: event.Command{Action: event.Continue}, CallID: c.event.CallID}
		p.store.SendVerdict(entry.Key, &verdict)
	}
	p.store.SendAnswer(entry.Caller, reply{Judgement: records.Judgement{Verdict: proceed(ref)}, Unknown: true})
	return nil
}

func proceed(ref event.Ref) event.Verdict {
	return event.Verdict{Command: event.Command{Agent: ref.Agent, Run: ref.Run, Action: event.Continue}}
}

// changesStanding picks the entries that the fleet should see at once.
func changesStanding(c content) bool {
	if c.event == nil {
		return c.err == nil && c.control.Kind != records.DescendantReport
	}
	return c.event.Type == event.End || c.event.Type == event.Wait || c.event.Type == event.Ack
}

func (p *partition) storeCommands(ctx context.Context, r *run, outcome *judge.Outcome) error {
	for i, command := range outcome.Commands {
		if err := p.pinProfile(ctx, r); err != nil {
			return err
		}
		var earlier *records.LoggedCommand
		err := p.unlocked(r.key, func() (err error) {
			earlier, err = p.storeCommand(ctx, r.key, command)
			return err
		})
		if err != nil {
			return err
		}
		if earlier != nil && earlier.ID != command.ID {
			// Another build decided otherwise, and the agent may have heard it.
			r.state.Adopt(earlier.Command)
			outcome.Commands[i] = earlier.Command
			if outcome.Verdict.ID == command.ID && !earlier.Shadow {
				earlier.Seq = outcome.Verdict.Seq
				outcome.Verdict.Command = earlier.Command
			}
		}
	}
	return nil
}

// storeCommand returns the command that the run already had under this number, if any.
func (e *Engine) storeCommand(ctx context.Context, key stream.Key, c event.Command) (earlier *records.LoggedCommand, err error) {
	attempts := 0
	err = e.retry(ctx, func() (err error) {
		attempts++
		earlier, err = e.store.PutCommand(ctx, key, &c)
		return err
	})
	// After a failed attempt, the copy that is there is our own.
	if err == nil && (earlier == nil || attempts > 1 && earlier.ID == c.ID) {
		e.observer.Commanded(c)
		e.logCommand(&c)
	}
	return earlier, err
}

func (e *Engine) logCommand(c *event.Command) {
	line := e.log.Info().Str("agent", c.Agent).Str("run", c.Run).Int64("seq", c.Seq).Str("reason", string(c.Reason))
	if c.Shadow {
		line.Bool("shadow", true)
	}
	if c.By != "" {
		line.Str("by", c.By)
	}
	line.Str("why", c.Evidence.Summary).Msg(string(c.Action))
}

func (p *partition) respond(ctx context.Context, entry stream.Entry, c content, outcome *judge.Outcome) error {
	// A stop that stands may be older than a rule.
	p.redactor().Command(&outcome.Verdict.Command, time.Time{})
	if c.event != nil && c.event.Reply {
		p.store.SendVerdict(entry.Key, new(outcome.Verdict))
	}
	refusedCommand := c.event == nil && c.err == nil
	if outcome.Refused != nil && !refusedCommand {
		return p.reject(ctx, entry, outcome.Refused)
	}
	if c.event != nil && !outcome.Resend {
		p.metrics.events.Inc()
		p.metrics.latency.Observe(max(0, p.now().Sub(entry.At).Seconds()))
	}
	if entry.Caller != "" {
		judgement := records.Judgement{Verdict: outcome.Verdict, Commands: outcome.Commands}
		if outcome.Refused != nil {
			judgement.Refused = outcome.Refused.Error()
		}
		p.store.SendAnswer(entry.Caller, reply{Judgement: judgement})
	}
	return nil
}
