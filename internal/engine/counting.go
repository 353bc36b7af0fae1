package engine

// Each run counts once in the daily totals, whatever crashes. A partition reads its records in the order of their
// versions, and commits what they change together with the last version read, in one write. It then applies that
// to each day, which remembers the number of the last count that it has had. A record that replaces a counted one
// carries that one's entry along, for the next count to take out.

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/unloop/unloop/internal/fleet/report"
	"github.com/unloop/unloop/stream"
)

const (
	countEvery = 30 * time.Second
	// countBatch bounds the records that are read for one count.
	countBatch = 1024
)

type count = stream.Count[[]report.Day]

// counter is touched by the writer alone, apart from its channel.
type counter struct {
	// count is the one that is stored.
	count count
	// latest holds each record that this lease has stored and not counted. A node that is
	// behind may still hand out the record that it replaced.
	latest map[stream.Key]uncountedRecord
	// erased are the entries of purged runs, which have no record to carry them.
	erased []change
	// requests brings those who wait for the totals to be up to date. A nil channel waits for nothing.
	requests chan chan struct{}
	// uncounted is the number of records stored since the last reading. It is at least one if any record may be uncounted.
	uncounted int
}

// uncountedRecord has a record's Counted, which its run in memory would keep long after it is needed.
type uncountedRecord struct {
	version uint64
	counted []byte
}

// change is what one record changes in the totals.
type change struct {
	key           stream.Key
	version       uint64
	agent         string
	before, after *report.Entry
}

// takeOverCount fences off the last owner's counting. That must come before any record is written.
func (p *partition) takeOverCount(ctx context.Context) error {
	c, err := stream.ReadCount[[]report.Day](ctx, p.store, p.number)
	if err != nil {
		return err
	}
	usage, err := p.store.ShardUsage(ctx, "runs", p.store.Shard(p.number))
	if err != nil {
		return err
	}
	// After a power cut, the versions that were lost are given out again.
	c.Through, c.Lease = min(c.Through, usage.Last), p.runs.lease
	err = stream.PutCount(ctx, p.store, p.number, &c, false)
	p.counter = counter{count: c, latest: map[stream.Key]uncountedRecord{}, requests: make(chan chan struct{}, 1), uncounted: 1}
	return err
}

// counted returns the entry that the totals hold for a run, given its stored record.
func (c *counter) counted(stored *stream.Record) []byte {
	if own := c.latest[stored.Key]; own.version == stored.Version && own.version != 0 {
		return own.counted
	}
	if stored.Summary == nil || stored.Version > c.count.Through {
		return stored.Counted
	}
	return stream.Encode(report.EntryOf(stored.Summary))
}

func (c *counter) noteStored(record *stream.Record) {
	c.latest[record.Key] = uncountedRecord{record.Version, record.Counted}
	// A busy fleet could push its records out of their stream before the next count is due.
	if c.uncounted++; c.uncounted >= countBatch/2 {
		c.wake()
	}
}

func (c *counter) wake() {
	select {
	case c.requests <- nil:
	default:
	}
}

// notePurged takes a run out of the totals soon, so that they do not keep its labels.
func (c *counter) notePurged(stored *stream.Record) {
	c.noteStored(&stream.Record{Key: stored.Key, Version: stored.Version + 1})
	if before := decodeCounted(c.counted(stored)); before != nil {
		c.erased = append(c.erased, change{agent: stored.Summary.Agent, before: before})
		c.wake()
	}
}

func decodeCounted(data []byte) (entry *report.Entry) {
	if stream.Decode(data, &entry) != nil {
		return nil
	}
	return entry
}

// countUntil keeps the totals up to date until ctx ends or another replica turns out to own the partition.
func (p *partition) countUntil(ctx context.Context, unapplied count) error {
	if err := p.applyCount(ctx, unapplied); err != nil {
		return err
	}
	for {
		var done chan struct{}
		select {
		case <-ctx.Done():
			return nil
		case done = <-p.counter.requests:
		case <-time.After(jitter(min(countEvery, p.store.Config.RunRetention/8))):
		}
		if err := p.retry(ctx, func() error { return p.countRecords(ctx) }); err != nil {
			return err
		}
		if done != nil {
			close(done)
		}
	}
}

// awaitCounted returns once the totals hold the runs as they stand.
func (p *partition) awaitCounted(ctx context.Context) error {
	if err := p.saveNow(p.working, beforeCount); err != nil {
		return err
	}
	done := make(chan struct{})
	select {
	case p.counter.requests <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *partition) countRecords(ctx context.Context) error {
	for more := true; more; {
		var after uint64
		c := &p.counter
		err := p.onWriter(ctx, func() error {
			// A count that has been applied is cleared by the next, since it holds labels.
			if more = c.uncounted > 0 || len(c.count.Changes) > 0; more {
				after, c.uncounted = c.count.Through, 0
			}
			return nil
		})
		if err != nil || !more {
			return err
		}
		changes, err := p.readChanges(ctx, after)
		if err == nil {
			err = p.countChanges(ctx, changes)
		}
		if failure := p.onWriter(ctx, func() error {
			if more = len(changes) == countBatch || len(c.erased) > 0; more || err != nil {
				c.uncounted++
			}
			return err
		}); failure != nil {
			return failure
		}
	}
	return nil
}

func (p *partition) readChanges(ctx context.Context, after uint64) (changes []change, err error) {
	for record, err := range p.store.ScanRecords(ctx, p.number, after+1) {
		if isUnreadable(err) {
			continue // It was logged when the partition was taken.
		} else if err != nil {
			return nil, err
		}
		c := change{key: record.Key, version: record.Version}
		replaced, err := p.replacedEarlier(ctx, record)
		if err != nil {
			return nil, err
		}
		if s := record.Summary; s != nil && !replaced {
			c.agent, c.before, c.after = s.Agent, decodeCounted(record.Counted), report.EntryOf(s)
		}
		if changes = append(changes, c); len(changes) == countBatch {
			break
		}
	}
	return changes, nil
}

// replacedEarlier asks the leader about a record of an earlier lease, whose later writes this one does not know of.
func (p *partition) replacedEarlier(ctx context.Context, record *stream.Record) (bool, error) {
	if p.store.Config.Replicas == 1 || writerOf(record).Lease == p.runs.lease {
		return false, nil
	}
	current, err := p.store.Record(ctx, record.Key)
	return current.Version > record.Version, err
}

// countChanges commits and applies the changes, in as many counts as their size calls for.
func (p *partition) countChanges(ctx context.Context, changes []change) error {
	var committed count
	err := p.onWriter(ctx, func() (err error) {
		committed, err = p.commitCount(ctx, changes)
		return err
	})
	if half := len(changes) / 2; errors.Is(err, stream.ErrTooLarge) {
		if err := p.countChanges(ctx, changes[:half]); err != nil {
			return err
		}
		return p.countChanges(ctx, changes[half:])
	} else if err != nil {
		return err
	}
	return p.applyCount(ctx, committed)
}

// commitCount is the writer's job, since each record that it writes depends on how far the count has come.
func (p *partition) commitCount(ctx context.Context, changes []change) (next count, err error) {
	c := &p.counter
	p.mu.Lock()
	broken := p.broken
	p.mu.Unlock()
	if broken {
		return next, stream.ErrConflict
	}
	next = c.count
	var sum report.Changes
	// A run's labels may fill a count, so each takes only a few of the purged.
	erased := c.erased[:min(len(c.erased), 4)]
	for _, change := range erased {
		sum.Replace(change.agent, change.before, nil)
	}
	for _, change := range changes {
		// A record that has been replaced meanwhile is left to its successor, which does not know that it was read.
		if next.Through = change.version; c.latest[change.key].version <= change.version {
			sum.Replace(change.agent, change.before, change.after)
		}
	}
	next.Number, next.Changes = next.Number+1, sum.Days()
	if err := p.putCount(ctx, &next, len(changes) > 1); err != nil {
		return next, err
	}
	c.count, c.erased = next, c.erased[len(erased):]
	maps.DeleteFunc(c.latest, func(_ stream.Key, own uncountedRecord) bool { return own.version <= next.Through })
	return next, nil
}

// putCount does not return until it knows whether the count was stored.
func (p *partition) putCount(ctx context.Context, next *count, splittable bool) error {
	err := stream.PutCount(ctx, p.store, p.number, next, splittable)
	if err == nil || errors.Is(err, stream.ErrTooLarge) {
		return err
	}
	return p.retry(ctx, func() error {
		if err := stream.PutCount(ctx, p.store, p.number, next, false); !errors.Is(err, stream.ErrConflict) {
			return err
		}
		stored, err := stream.ReadCount[[]report.Day](ctx, p.store, p.number)
		switch {
		case err != nil:
			return err
		case stored.Version == next.Version:
			return errors.New("the count is still being written")
		case stored.Lease != next.Lease || stored.Number != next.Number:
			return stream.ErrConflict
		}
		next.Version = stored.Version
		return nil
	})
}

func (p *partition) applyCount(ctx context.Context, c count) error {
	for _, change := range c.Changes {
		err := p.retry(ctx, func() error {
			return stream.ChangeDay(ctx, p.store.Store, change.Date, change.Agent, func(day *report.Day) bool { return day.Apply(change, p.number, c.Number) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}
