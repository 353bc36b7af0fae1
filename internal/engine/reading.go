package engine

// The reader judges most entries itself. One that may take long goes into a queue for its run, with a goroutine of its
// own, and that run's later entries follow it there. So a run that floods, waits or has to be rebuilt holds up only itself.

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/judge"
	"github.com/unloop/unloop/stream"
)

const (
	// An entry is queued if it has more than largeEntry bytes, or is one of more than longStreak in a row of one run.
	largeEntry, longStreak = 8 << 10, 32
	// A run with more than floodBytes in its queue is flooding. Its further entries wait in the stream, and are read again.
	floodBytes = 1 << 20
	// While more keep coming, each is followed by a pause of floodPause times as long as it took.
	floodPause, maxFloodPause = 8, 50 * time.Millisecond
	// At any of these limits, the reader waits.
	maxQueues, maxQueuedEntries, maxQueuedBytes = 256, 1 << 16, 16 << 20
)

// errHandedOver occurs when an entry is left to the partition's next owner.
var errHandedOver = errors.New("the partition is being handed over")

// pendingEntry is an entry of a run that has been read and not yet judged.
type pendingEntry struct {
	stream.Entry
	settings *judge.Settings
	// content is nil until the entry is decoded.
	content *content
	// dropped is true if Data has been let go.
	dropped bool
}

type runQueue struct {
	// entries starts with the one that is being judged.
	entries []pendingEntry
	bytes   int
	// judged is the position up to which the run's state holds its entries.
	judged uint64
	// starting is true while the first entry may be an attempt at a task that has not been noted.
	starting bool
	flooding bool
}

// queues are guarded by the partition's lock.
type queues struct {
	byRun          map[stream.Key]*runQueue
	entries, bytes int
	// advanced is made by whoever waits for a queue to move on, and closed when one does.
	advanced chan struct{}
	// lastKey has had streak entries in a row. These two are the reader's alone.
	lastKey stream.Key
	streak  int
}

// read judges entries until p.reading ends. An entry that it has begun is finished, unless it waits for other runs.
func (p *partition) read(ctx context.Context) error {
	defer p.workers.Wait()
	for entry, err := range p.store.Follow(p.reading, p.number, p.position.Load()) {
		if err != nil {
			p.storeFailed(err)
			if err := p.checkLog(p.reading); err != nil && p.reading.Err() == nil {
				return p.fail(err)
			}
			continue
		}
		if err := p.confirm(ctx); err != nil {
			return p.fail(err)
		}
		p.pending.Store(entry.Pending)
		if entry.Kind != stream.Idle {
			p.position.Store(entry.Position - 1)
			p.readTime.Store(max(p.readTime.Load(), entry.At.UnixNano()))
			if err := p.handle(ctx, entry); err != nil {
				return p.fail(err)
			}
		}
		p.position.Store(entry.Position)
	}
	return nil
}

// fail ends the lease, unless the error is only that it is being handed over.
func (p *partition) fail(err error) error {
	if errors.Is(err, errHandedOver) {
		return nil
	}
	p.abandon(err)
	return err
}

func (p *partition) handle(ctx context.Context, entry stream.Entry) error {
	switch entry.Kind {
	case stream.Step, stream.Control:
		return p.dispatch(ctx, pendingEntry{Entry: entry, settings: p.inForce})
	case stream.Mark:
		return p.applySettings(ctx, entry)
	case stream.Stray:
		return p.reject(ctx, entry, errStray)
	}
	return nil
}

func (p *partition) dispatch(ctx context.Context, e pendingEntry) error {
	if p.queues.streak++; e.Key != p.queues.lastKey || e.Pending == 0 {
		p.queues.lastKey, p.queues.streak = e.Key, 0
	}
	p.mu.Lock()
	slow := p.queues.byRun[e.Key] != nil || len(e.Data) > largeEntry || p.queues.streak > longStreak
	atHand := !slow && p.runs.busy[e.Key] == nil && p.inMemory(e.Key) != nil
	p.mu.Unlock()
	if !slow {
		e.decode()
		// A bad entry is soon done with. A run that a machine woke waits for every partition, which many at once would be slow to do.
		if c := e.content; atHand || c.err != nil || c.event != nil && wakes(c.event) {
			return p.judgeEntry(ctx, e)
		}
	}
	return p.enqueue(ctx, e)
}

func wakes(first *event.Event) bool { return first.Type == event.User && first.Auto }

func (p *partition) enqueue(ctx context.Context, e pendingEntry) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := &p.queues
	for all.entries >= maxQueuedEntries || all.bytes >= maxQueuedBytes || len(all.byRun) >= maxQueues && all.byRun[e.Key] == nil {
		if p.awaitQueues(p.reading) != nil {
			return errHandedOver
		}
	}
	q := all.byRun[e.Key]
	if q == nil {
		key := stream.Key(strings.Clone(string(e.Key)))
		q = &runQueue{judged: e.Position - 1, starting: p.inMemory(key) == nil}
		all.byRun[key] = q
		p.workers.Go(func() { p.work(ctx, key, q) })
	}
	if q.bytes > floodBytes {
		e.Data, e.content, e.dropped, q.flooding = nil, nil, true, true
	}
	q.entries, q.bytes = append(q.entries, e), q.bytes+len(e.Data)
	all.entries, all.bytes = all.entries+1, all.bytes+len(e.Data)
	return nil
}

// work judges a run's queue until it is empty. A queue that is left keeps the checkpoint from passing it.
func (p *partition) work(ctx context.Context, key stream.Key, q *runQueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(q.entries) > 0 {
		e := q.entries[0]
		if q.judged = e.Position - 1; p.reading.Err() != nil {
			return
		}
		started, waiting := time.Now(), len(q.entries)
		p.mu.Unlock()
		err := p.judgeQueued(ctx, e)
		p.mu.Lock()
		if q.flooding && len(q.entries) > waiting {
			// While the flood goes on, the CPU is left to NATS and the other runs.
			p.mu.Unlock()
			stream.Sleep(p.reading, min(floodPause*time.Since(started), maxFloodPause))
			p.mu.Lock()
		}
		if err != nil {
			_ = p.fail(err)
			return
		}
		q.entries[0] = pendingEntry{}
		q.entries, q.bytes, q.starting = q.entries[1:], q.bytes-len(e.Data), false
		p.queues.entries, p.queues.bytes = p.queues.entries-1, p.queues.bytes-len(e.Data)
		if p.queues.advanced != nil {
			close(p.queues.advanced)
			p.queues.advanced = nil
		}
	}
	delete(p.queues.byRun, key)
}

func (p *partition) judgeQueued(ctx context.Context, e pendingEntry) error {
	if err := p.confirm(ctx); err != nil {
		return err
	}
	if e.dropped {
		err := p.retry(ctx, func() error {
			return p.store.History(ctx, e.Key, e.Position, e.Position+1, []uint64{e.Position}, func(stored stream.Entry) error {
				// After a power cut, the position may hold a later entry.
				e.Data, e.dropped = stored.Data, stored.At.UnixNano() > p.newest()
				return nil
			})
		})
		if err != nil || e.dropped {
			return err // With no error, the entry has expired or been erased.
		}
	}
	e.decodeUnless(func(next *event.Event) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		r := p.inMemory(e.Key)
		return r != nil && r.unpacked != nil && r.state.IgnoresContent(next, e.settings)
	})
	return p.judgeEntry(ctx, e)
}

// awaitQueues releases p.mu until some queue has moved on.
func (p *partition) awaitQueues(ctx context.Context) error {
	if p.queues.advanced == nil {
		p.queues.advanced = make(chan struct{})
	}
	advanced := p.queues.advanced
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-advanced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// judged returns the position up to which every entry is dealt with. The caller holds p.mu, as for the next two.
func (p *partition) judged() uint64 {
	position := p.position.Load()
	for _, q := range p.queues.byRun {
		position = min(position, q.entries[0].Position-1)
	}
	return position
}

// judgedOf is judged for one run.
func (p *partition) judgedOf(key stream.Key) uint64 {
	if q := p.queues.byRun[key]; q != nil {
		return q.judged
	}
	return p.position.Load()
}

// noteJudged has a rebuild of the entry's run include the entry from here on.
func (p *partition) noteJudged(entry stream.Entry) {
	if q := p.queues.byRun[entry.Key]; q != nil {
		q.judged = entry.Position
	} else {
		p.position.Store(entry.Position)
	}
}

// newest returns the latest stored time of the entries that this lease or an earlier one has read.
func (p *partition) newest() int64 { return max(p.newestAtStart, p.readTime.Load()) }

// lag is the number of entries that wait to be judged.
func (p *partition) lag() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pending.Load() + uint64(p.queues.entries)
}

// turns bounds a partition's requests to NATS. A cluster's node takes those of all clients from one queue, and drops it when it grows long.
type turns chan struct{}

const maxTurns = 8

func (t turns) take(ctx context.Context, request func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return request()
	case <-ctx.Done():
		return ctx.Err()
	}
}
