package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unloop/unloop/internal/judge"
	"github.com/unloop/unloop/stream"
)

// releaseTimeout is how long a partition that is being handed over may take to put its things in order.
const releaseTimeout = 3 * time.Second

// partition is one lease of one partition. Nothing in memory outlives it: whatever goes wrong,
// the next lease starts from the checkpoint.
//
// The reader judges entries or queues them for workers, the writer stores records and the checkpoint, the sweeper
// acts for quiet runs, and the counter keeps the daily totals. Requests from other replicas come on their own.
type partition struct {
	*Engine
	// store is the generation that the partition belongs to.
	store  *stream.Generation
	number int
	// working ends with the lease, which abandon brings about. reading ends before it in a handover.
	working, reading context.Context
	abandon          context.CancelCauseFunc
	workers          sync.WaitGroup
	// leasedAt is when the lease began. An earlier owner may have judged the entries stored before it.
	leasedAt time.Time
	// position is that up to which every entry is judged or queued.
	position atomic.Uint64
	// pending is the number of entries that waited behind the last one read.
	pending atomic.Uint64
	// confirmed is the replica's count of disconnects when it last made sure that the partition is its own.
	confirmed atomic.Uint64
	// readTime is the latest stored time of the entries that this lease has read, in Unix nanoseconds, and newestAtStart that of earlier leases.
	readTime      atomic.Int64
	newestAtStart int64
	// trimBefore is the position below which a filling event stream wants to let go of entries.
	trimBefore atomic.Uint64
	// renewBelow is the version below which records are in danger of being dropped by a filling stream.
	renewBelow atomic.Uint64
	// oldestRecord is the version below which records have expired.
	oldestRecord atomic.Uint64
	// urgent wakes the writer, and jobs brings it the writes that others need.
	urgent        chan struct{}
	jobs          chan func()
	relativesWait waitBudget
	// rebuilding and noting bound the workers that read runs, and those that write attempts and inherited state.
	rebuilding, noting turns
	renewal            renewal
	share              *share

	// These are touched by the writer alone. Once a growth has closed the partition, it stores no more records.
	checkpoint stream.Checkpoint
	closed     bool
	counter    counter

	// mu guards the runs in memory and the fields below. It is never held during I/O: see unlocked.
	mu sync.Mutex
	// inForce are the settings that the partition's latest mark named. Only the reader changes them.
	inForce *judge.Settings
	// marks says from which positions the revisions since the checkpoint apply.
	marks  []stream.SettingsFrom
	queues queues
	// lastUnknown is the last key found to have no run, so that a flood of bad events for it costs one lookup.
	lastUnknown stream.Key
	// broken is set when an entry or a save was left half done, after which nothing may be saved.
	broken bool
	runs   runSet
	live   timerIndex
}

// serve judges a partition until reading ends, and then hands it over in order, unless working has ended too.
func (e *Engine) serve(working, reading context.Context, store *stream.Generation, number int) {
	working, abandon := context.WithCancelCause(working)
	defer abandon(nil)
	follow, stopFollowing := context.WithCancel(working)
	defer stopFollowing()
	p := &partition{
		Engine: e, store: store, number: number, working: working, reading: follow, abandon: abandon,
		rebuilding: make(turns, maxTurns), noting: make(turns, maxTurns),
		urgent: make(chan struct{}, 1), jobs: make(chan func()), runs: newRunSet(), queues: queues{byRun: map[stream.Key]*runQueue{}},
	}
	if err := e.retry(reading, func() error { return p.takeOver(reading) }); err != nil {
		stream.Sleep(reading, heartbeatEvery)
		return
	}
	defer p.openShare()()
	stopAnswering, err := stream.Serve(e.store, requestTopic(store, number), func(q ownerRequest) any { return p.answer(working, q) })
	if err != nil {
		e.storeFailed(err)
		stream.Sleep(reading, heartbeatEvery)
		return
	}
	defer stopAnswering()
	defer p.announce()()
	defer p.evictLiveRuns()

	var tasks sync.WaitGroup
	defer tasks.Wait()
	liveFrom, unapplied := p.checkpoint.LiveFrom, p.counter.count
	tasks.Go(func() { abandon(p.countUntil(working, unapplied)) })
	tasks.Go(func() { p.loadShare(working, liveFrom) })
	tasks.Go(func() { abandon(p.writeUntil(working)) })
	tasks.Go(func() { p.sweepUntil(working) })
	tasks.Go(func() {
		if err := p.closeWhenDrained(working); err != nil {
			abandon(err)
		}
	})
	if number == 0 {
		tasks.Go(func() { p.leadGrowth(working) })
	}
	defer abandon(nil)

	// Most summaries are saved while entries are still being judged, to keep the handover short.
	defer context.AfterFunc(reading, func() {
		time.AfterFunc(releaseTimeout, func() { abandon(context.DeadlineExceeded) })
		_ = p.onWriter(working, func() error { return p.saveAll(working) }) // The last save meets the same failure.
		stopFollowing()
	})()

	if err = p.read(working); err == nil && working.Err() == nil {
		err = p.saveNow(working, handover)
	}
	if err = cmp.Or(err, context.Cause(working)); err != nil && !errors.Is(context.Cause(working), context.Canceled) {
		e.sampledLog.Warn().Err(err).Int("partition", number).Msg("dropped a partition; its next owner starts from the checkpoint")
	}
}

func (p *partition) takeOver(ctx context.Context) (err error) {
	p.confirmed.Store(p.membership.disconnects.Load())
	if p.checkpoint, err = p.store.Checkpoint(ctx, p.number); err != nil {
		return err
	}
	if p.inForce, err = p.settings.at(ctx, p.checkpoint.Revision); err != nil {
		return err
	}
	repaired, err := p.repairCheckpoint(ctx)
	if err != nil {
		return err
	}
	// The newest settings must meet the next event, even if their mark was lost or never written.
	if newest := p.Settings().Revision; p.number != p.store.Strays() && (p.inForce.Stored.Revision < newest || repaired && newest > 1) {
		p.storeFailed(p.store.EnsureMark(ctx, p.number, newest))
	}
	p.position.Store(p.checkpoint.Position)
	p.marks = []stream.SettingsFrom{{Revision: p.inForce.Stored.Revision}}
	p.leasedAt = p.now()
	p.newestAtStart, p.closed = p.checkpoint.Newest, p.checkpoint.Closed
	p.live = newTimerIndex(p.checkpoint)
	if err := p.store.PutCheckpoint(ctx, p.number, &p.checkpoint); err != nil {
		return err
	}
	return p.takeOverCount(ctx)
}

// confirm waits out a disconnection from NATS, and fails if another replica has taken the partition meanwhile.
func (p *partition) confirm(ctx context.Context) error {
	if p.membership.connected(time.Now()) && p.confirmed.Load() >= p.membership.disconnects.Load() {
		return nil
	}
	return p.onWriter(ctx, func() error { return p.renewLease(ctx) })
}

// renewLease is confirm for the writer itself.
func (p *partition) renewLease(ctx context.Context) error {
	for !p.membership.connected(time.Now()) {
		if !stream.Sleep(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
	}
	if disconnects := p.membership.disconnects.Load(); p.confirmed.Load() < disconnects {
		if err := p.store.PutCheckpoint(ctx, p.number, &p.checkpoint); err != nil {
			return fmt.Errorf("after a disconnection from NATS: %w", err)
		}
		p.confirmed.Store(disconnects)
	}
	return nil
}

// announce shows the partition as served, until undo is called.
func (p *partition) announce() (undo func()) {
	share := 1.0
	if p.number == p.store.Strays() {
		share = 0
	}
	p.owned[p.number].Store(p)
	p.ownedCount.Add(1)
	p.metrics.owned.Add(share)
	p.membership.wakeUp()
	p.log.Debug().Int("partition", p.number).Uint64("position", p.position.Load()).Msg("took a partition")
	return func() {
		p.owned[p.number].Store(nil)
		p.ownedCount.Add(-1)
		p.metrics.owned.Sub(share)
		p.metrics.lag.DeleteLabelValues(strconv.Itoa(p.number))
	}
}

func (p *partition) applySettings(ctx context.Context, mark stream.Entry) error {
	revision := mark.Revision()
	if revision <= p.inForce.Stored.Revision {
		return nil
	}
	return p.retry(ctx, func() error {
		compiled, err := p.settings.at(ctx, revision)
		if err != nil {
			return err
		}
		p.mu.Lock()
		p.inForce, p.marks = compiled, append(p.marks, stream.SettingsFrom{Position: mark.Position, Revision: compiled.Stored.Revision})
		p.mu.Unlock()
		return p.settings.adopt(ctx, compiled.Stored)
	})
}
