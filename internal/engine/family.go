package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/judge"
	"github.com/unloop/unloop/stream"
)

// inherits reports whether another run bears on this one.
func inherits(relatives judge.Relatives) bool {
	return relatives.Parent != nil || relatives.Task != "" && !relatives.Fresh
}

// otherRuns is where the judge's input about other runs comes from. Its answers depend on other partitions,
// so they are stored before they take effect, and a rebuild reads them back.
type otherRuns interface {
	inherited(ctx context.Context, r *run, relatives judge.Relatives, entry stream.Entry) (judge.Inherited, error)
	// claim returns the other run that has made a call, or nil.
	claim(ctx context.Context, r *run, call judge.TaskCall, entry stream.Entry) (*event.Ref, error)
}

// liveAnswers is otherRuns for an entry that is judged for the first time.
type liveAnswers struct{ *partition }

// leaveIdle releases p.mu and leaves the run idle, since the partitions that it waits for may be asking about this very run.
func (p *partition) leaveIdle(ctx context.Context, r *run) (takeBack func() error) {
	key := r.key
	// Staying in reach keeps a request about this run from making a second copy of it.
	p.runs.waiting[key] = r
	p.mu.Unlock()
	return func() error {
		p.mu.Lock()
		err := p.awaitIdle(ctx, key)
		delete(p.runs.waiting, key)
		return err
	}
}

// cutShort returns an error if a wait may have ended only because the partition is being given up.
func (p *partition) cutShort() error {
	if p.reading.Err() != nil {
		return errHandedOver
	}
	return nil
}

func (p liveAnswers) claim(ctx context.Context, r *run, call judge.TaskCall, entry stream.Entry) (other *event.Ref, err error) {
	ref, takeBack := r.state.Ref(), p.leaveIdle(ctx, r)
	p.awaitPartitions(entry.At)
	if err = p.cutShort(); err == nil {
		err = p.retry(ctx, func() (err error) {
			other, err = p.store.ClaimCall(ctx, ref, call.Task, call.Hash, entry)
			return err
		})
	}
	return other, errors.Join(err, takeBack())
}

// inherited asks a run's parent, and the last attempt at its task, what they pass on.
func (p liveAnswers) inherited(ctx context.Context, r *run, relatives judge.Relatives, entry stream.Entry) (inherited judge.Inherited, err error) {
	ref, takeBack := r.state.Ref(), p.leaveIdle(ctx, r)
	previous, err := p.previousAttempt(ctx, ref, relatives, entry)
	if err == nil && (previous != nil || relatives.Parent != nil) {
		err = p.retry(p.reading, func() (err error) {
			inherited, err = p.inheritFrom(p.reading, entry, relatives.Parent, previous)
			return err
		})
	}
	return inherited, errors.Join(cmp.Or(p.cutShort(), err), takeBack())
}

// previousAttempt notes a run's attempt at its task, and returns the one that it inherits from, if any.
func (p *partition) previousAttempt(ctx context.Context, run event.Ref, relatives judge.Relatives, entry stream.Entry) (*event.Ref, error) {
	var found stream.Attempts
	note := func() error {
		return p.noting.take(ctx, func() (err error) {
			found, err = p.store.NoteAttempt(ctx, run, relatives.Task, entry.At)
			return err
		})
	}
	if relatives.Task != "" {
		if err := p.retry(ctx, note); err != nil {
			return nil, err
		}
		p.attempts.noteOvertaken(found.Overtaken)
	}
	p.mu.Lock()
	if q := p.queues.byRun[entry.Key]; q != nil {
		q.starting = false
	}
	p.mu.Unlock()
	if relatives.Task == "" || relatives.Fresh {
		return nil, nil
	}
	if overtook := p.attempts.await(p.reading, entry.At.UnixNano()); overtook {
		if err := p.retry(ctx, note); err != nil {
			return nil, err
		}
	}
	return found.Previous, nil
}

func (p *partition) inheritFrom(ctx context.Context, entry stream.Entry, parent, previous *event.Ref) (inherited judge.Inherited, err error) {
	var found judge.Inherited
	if found.Parent, err = p.inheritableOf(ctx, parent, entry.At); err == nil {
		found.Attempt, err = p.inheritableOf(ctx, previous, entry.At)
	}
	if err != nil {
		return inherited, err
	}
	err = p.noting.take(ctx, func() error {
		data, err := p.store.PutInherited(ctx, entry.Key, stream.Encode(found))
		if err != nil {
			return err
		}
		return stream.Decode(data, &inherited)
	})
	return inherited, err
}

// awaitPartitions waits until every partition has judged what was stored before a time,
// as replay would have. Whoever waits at the earliest time can always go on.
func (p *partition) awaitPartitions(before time.Time) {
	started := time.Now()
	ctx, cancel := context.WithTimeout(p.reading, p.relativesWait.left(started))
	defer cancel()
	var waits sync.WaitGroup
	for number := range p.store.Partitions {
		// A partition that does not get there in time is taken as it stands.
		waits.Go(func() { _, _ = p.ask(ctx, p.store, number, ownerRequest{Topic: askJudged, Before: before.UnixNano()}) })
	}
	waits.Wait()
	p.relativesWait.spend(time.Since(started))
}

// waitBudget limits a partition's waiting for others: enough at one time to see a takeover through,
// but in the long run a fifth of its time, so that one slow partition cannot hold up the rest.
type waitBudget struct {
	mu    sync.Mutex
	spent time.Duration
	asOf  time.Time
}

func (b *waitBudget) left(now time.Time) time.Duration {
	const share = 5
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent, b.asOf = max(0, b.spent-now.Sub(b.asOf)/share), now
	return relativesTimeout - b.spent
}

func (b *waitBudget) spend(d time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = min(b.spent+d, relativesTimeout)
}

// inheritableOf returns what a relative passes on, as of a stored time.
func (e *Engine) inheritableOf(ctx context.Context, relative *event.Ref, at time.Time) (*judge.Inheritable, error) {
	if relative == nil {
		return nil, nil
	}
	a, err := e.askOwnerOf(ctx, ownerRequest{Topic: askInheritable, Key: stream.KeyOf(*relative), Before: at.UnixNano()}, relativesTimeout)
	return a.Inheritable, err
}
