package engine

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/stream"
)

const (
	// saveGap lets urgent summaries gather, so that a run that is over in a moment is written once.
	saveGap         = 25 * time.Millisecond
	checkpointEvery = 500 * time.Millisecond
	// Each catchUpEvery, a partition stores catchUpQuota of the summaries that can wait, or one in catchUpShare if that is more.
	// Under load they grow older, in place of costing a write for each event. More at a time would hold up verdicts.
	catchUpEvery               = 100 * time.Millisecond
	catchUpQuota, catchUpShare = 2, 1280
	// maxUnsaved holds up the reader until the summaries are stored.
	maxUnsaved = 1024
	maxBehind  = 1 << 16
)

// saveScope says how much a save stores.
type saveScope int

const (
	urgentOnly saveScope = iota
	catchUp
	beforeCount
	batch
	// These two move the checkpoint.
	routine
	handover
)

// advance notes a judged entry in the run's record, and decides how soon that must be stored.
// It is urgent when a rebuild or the next owner could go wrong without it.
func (p *partition) advance(r *run, e pendingEntry, urgent bool) (snapshotDue bool) {
	entry, record, revision := e.Entry, &r.record, e.settings.Stored.Revision
	urgent = urgent || record.Tail.From == 0 || record.Summary == nil || record.Summary.State == event.Ended || record.Summary.Waiting
	record.Cover(entry)
	if last := len(record.Settings) - 1; last < 0 || record.Settings[last].Revision != revision {
		record.Settings = append(slices.Clip(record.Settings), stream.SettingsFrom{Position: entry.Position, Revision: revision})
		urgent = true
	}
	if deadline := r.state.Deadline(); !deadline.IsZero() && (record.Deadline.IsZero() || deadline.Before(record.Deadline)) {
		urgent = true
	}
	switch {
	case urgent:
		p.saveSoon(r)
	case !r.behind && len(p.runs.behind) < maxBehind:
		r.behind = true
		p.runs.behind = append(p.runs.behind, record.Key)
	}
	p.unpack(r)
	p.updateCost(r)
	return record.Tail.Entries >= maxTail || record.Tail.Bytes >= maxTailBytes || len(record.Settings) > maxSettingsSpans
}

func (p *partition) saveSoon(r *run) {
	if p.runs.unsaved[r.key] == nil {
		r.savedBefore = p.judgedOf(r.key)
	}
	p.runs.unsaved[r.key] = r
	signal(p.urgent)
}

// jitter keeps the partitions from saving and sweeping all at once, which would hold up verdicts.
func jitter(d time.Duration) time.Duration { return d*3/4 + rand.N(d/2) }

// writeUntil is the writer. It saves until ctx ends or another replica turns out to own the partition.
func (p *partition) writeUntil(ctx context.Context) error {
	checkpointDue, catchUpDue := time.After(jitter(checkpointEvery)), time.After(jitter(catchUpEvery))
	var gathered <-chan time.Time
	for {
		scope := routine
		select {
		case <-ctx.Done():
			return nil
		case job := <-p.jobs:
			job()
			continue
		case <-p.urgent:
			if gathered == nil {
				gathered = time.After(saveGap)
			}
			continue
		case <-gathered:
			scope, gathered = urgentOnly, nil
		case <-catchUpDue:
			scope, catchUpDue = catchUp, time.After(jitter(catchUpEvery))
		case <-checkpointDue:
			checkpointDue = time.After(jitter(checkpointEvery))
		}
		if err := p.renewLease(ctx); err != nil {
			return err
		}
		if err := p.save(ctx, scope); err != nil {
			return err
		}
	}
}

// onWriter has the writer do a job between two saves. ctx must end with the lease.
func (p *partition) onWriter(ctx context.Context, job func() error) error {
	result := make(chan error, 1)
	select {
	case p.jobs <- func() { result <- job() }:
		return <-result
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *partition) saveNow(ctx context.Context, scope saveScope) error {
	return p.onWriter(ctx, func() error { return p.save(ctx, scope) })
}

// saveAll is the writer's job. It goes by batches, since each run has to be unpacked.
func (p *partition) saveAll(ctx context.Context) (err error) {
	p.mu.Lock()
	behind := len(p.runs.behind)
	p.mu.Unlock()
	for done := 0; done <= behind && err == nil; done += maxUnsaved {
		err = p.save(ctx, batch)
	}
	return err
}

// save stores summaries and then, as every urgent one is in, may move the checkpoint.
func (p *partition) save(ctx context.Context, scope saveScope) error {
	if p.closed {
		return nil
	}
	p.mu.Lock()
	if p.broken {
		p.mu.Unlock()
		return errors.New("an entry or a save was left half done")
	}
	runs, records := p.gather(scope)
	checkpoint := p.checkpoint
	if scope == routine || scope == handover {
		checkpoint = p.nextCheckpoint()
	}
	p.mu.Unlock()

	if len(runs) > 0 {
		if err := p.putRecords(ctx, runs, records); err != nil {
			return err
		}
	}
	if checkpoint == p.checkpoint {
		return nil
	}
	err := p.store.PutCheckpoint(ctx, p.number, &checkpoint)
	if err == nil {
		p.checkpoint = checkpoint
	} else if scope == routine {
		err = p.recoverCheckpoint(ctx, checkpoint, err)
	}
	return err
}

// nextCheckpoint returns the checkpoint that holds once the gathered runs are stored.
func (p *partition) nextCheckpoint() stream.Checkpoint {
	position := p.judged()
	for _, r := range p.runs.unsaved {
		position = min(position, r.savedBefore)
	}
	for len(p.marks) > 1 && p.marks[1].Position <= position {
		p.marks = p.marks[1:]
	}
	return stream.Checkpoint{
		Position: position, Newest: p.newest(), Revision: p.marks[0].Revision,
		Keep: p.live.keep, LiveFrom: p.live.from, Version: p.checkpoint.Version,
	}
}

// recoverCheckpoint finds out whether a write that got no answer arrived.
func (p *partition) recoverCheckpoint(ctx context.Context, sent stream.Checkpoint, failure error) error {
	if errors.Is(failure, stream.ErrConflict) {
		return failure
	}
	p.storeFailed(failure)
	stored, err := p.store.Checkpoint(ctx, p.number)
	if sent.Version = stored.Version; err == nil && stored == sent {
		p.checkpoint = stored
	}
	return nil
}

func (p *partition) gather(scope saveScope) ([]*run, []*stream.Record) {
	quota := [...]int{catchUp: max(catchUpQuota, len(p.runs.behind)/catchUpShare), beforeCount: 16, batch: maxUnsaved, handover: maxUnsaved / 8}[scope]
	quota = min(quota, len(p.runs.behind))
	for _, key := range p.runs.behind[:quota] {
		// An evicted run's summary catches up when the run is rebuilt, at its next event or timer.
		if r := p.inMemory(key); r != nil {
			p.unpack(r)
			if r.behind = false; r.record.Position > r.saved {
				p.saveSoon(r)
			}
		}
	}
	p.runs.behind = p.runs.behind[quota:]
	if len(p.runs.unsaved) == 0 {
		return nil, nil
	}
	p.runs.beingSaved, p.runs.unsaved = p.runs.unsaved, map[stream.Key]*run{}
	// A busy run's state may hold a command that is not stored yet, so it waits for the next save.
	for key := range p.runs.busy {
		if r := p.runs.beingSaved[key]; r != nil {
			p.runs.unsaved[key] = r
			delete(p.runs.beingSaved, key)
			signal(p.urgent)
		}
	}
	runs := slices.Collect(maps.Values(p.runs.beingSaved))
	records := make([]*stream.Record, len(runs))
	for i, r := range runs {
		// The deadline counts as stored from here, so that an earlier one is urgent again.
		r.record.Deadline = r.state.SafeDeadline()
		r.addWriter()
		record := r.record
		record.Summary, record.Counted = new(r.state.Summary()), p.counter.counted(&r.record)
		records[i] = &record
	}
	return runs, records
}

// Flush stores the summaries that are about to be stored anyway, so that a reader of the metrics
// sees the runs that it has just sent.
func (e *Engine) Flush(ctx context.Context) {
	var flushes sync.WaitGroup
	for i := range e.owned {
		if p := e.owned[i].Load(); p != nil {
			flushes.Go(func() { _ = p.saveNow(p.working, urgentOnly) }) // The writer meets the same failure.
		}
	}
	done := make(chan struct{})
	go func() { flushes.Wait(); close(done) }()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func hasEnded(s *records.Summary) bool {
	return s != nil && (s.State == event.Ended || s.State == event.Killed) && s.Outcome != records.OutcomeSilent
}
