package engine

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/unloop/unloop/stream"
)

const (
	// runOverhead is the heap that a cached run takes beside the judge's state.
	runOverhead = 1 << 10
	// A run with no timer leaves the cache when it has not been saved for this long.
	quietTTL, endedTTL = 2 * time.Hour, 30 * time.Second
	// maxOverflow is how many runs that the cache refused a partition keeps.
	maxOverflow = 32
)

// run is a run in memory. A partition has at most one for each key.
type run struct {
	key stream.Key
	// unpacked is nil while the run is packed. One that load has returned is not, for as long as its caller holds the lock or it is in use.
	*unpacked
	packed packed
	// lease tells this partition's runs from those that an earlier lease left in the cache.
	lease uint32
	// cost is what the cache was last told.
	cost int32
	// behind is true while the run waits in runSet.behind.
	behind bool
}

func (r *run) isNew() bool { return r.record.Position == 0 && !r.record.Snapshot }

// runSet is a partition's runs in memory, beside those in the cache.
type runSet struct {
	// lease is a random id.
	lease uint32
	// unsaved runs must be stored before the checkpoint moves. They and those being saved stay in reach,
	// whatever the cache does.
	unsaved, beingSaved map[stream.Key]*run
	// busy holds the runs for which I/O is under way. Each channel is closed when that is over.
	busy map[stream.Key]chan struct{}
	// waiting holds the runs whose event waits for their relatives.
	waiting map[stream.Key]*run
	packing packing
	// overflow holds the runs that the cache refused, which would otherwise be rebuilt for every event.
	overflow     [maxOverflow]*run
	nextOverflow int
	// behind lists, oldest first, the runs whose summary is out of date but can wait.
	behind []stream.Key
}

func newRunSet() runSet {
	return runSet{lease: rand.Uint32(), unsaved: map[stream.Key]*run{}, waiting: map[stream.Key]*run{}, busy: map[stream.Key]chan struct{}{}}
}

// inUse reports whether someone may refer to a run without holding the partition's lock.
func (s *runSet) inUse(key stream.Key) bool {
	return s.busy[key] != nil || s.waiting[key] != nil || s.unsaved[key] != nil || s.beingSaved[key] != nil
}

func newCache(bytes int64) (*ristretto.Cache[string, *run], error) {
	const typicalRun = 12 << 10
	return ristretto.NewCache(&ristretto.Config[string, *run]{
		NumCounters: max(1<<10, 10*bytes/typicalRun), MaxCost: bytes, BufferItems: 64, IgnoreInternalCost: true,
	})
}

// inMemory returns a run, or nil.
func (p *partition) inMemory(key stream.Key) *run {
	if r, ok := p.cache.Get(string(key)); ok && r.lease == p.runs.lease {
		return r
	}
	if r := p.runs.unsaved[key]; r != nil {
		return r
	}
	if r := p.runs.beingSaved[key]; r != nil {
		return r
	}
	if r := p.runs.waiting[key]; r != nil && !r.isNew() {
		return r
	}
	for _, r := range p.runs.overflow {
		if r != nil && r.key == key {
			return r
		}
	}
	return nil
}

// unlocked releases p.mu while it does I/O for one run, which must not be busy. The partition goes
// on with its other runs, and whoever wants this one waits in awaitIdle.
func (p *partition) unlocked(key stream.Key, io func() error) error {
	done := make(chan struct{})
	p.runs.busy[key] = done
	p.mu.Unlock()
	err := io()
	p.mu.Lock()
	delete(p.runs.busy, key)
	close(done)
	return err
}

// awaitIdle releases p.mu for as long as a run is busy.
func (p *partition) awaitIdle(ctx context.Context, key stream.Key) error {
	for done := p.runs.busy[key]; done != nil; done = p.runs.busy[key] {
		p.mu.Unlock()
		select {
		case <-done:
			p.mu.Lock()
		case <-ctx.Done():
			p.mu.Lock()
			return ctx.Err()
		}
	}
	return nil
}

// load returns a run as of every entry judged. A miss means a rebuild; only a run with no record is new.
// The caller holds p.mu, which may be released meanwhile.
func (p *partition) load(ctx context.Context, key stream.Key) (r *run, err error) {
	if err := p.awaitIdle(ctx, key); err != nil {
		return nil, err
	}
	if r = p.inMemory(key); r != nil {
		p.unpack(r)
		return r, nil
	}
	p.metrics.cacheMisses.Inc()
	// The key is part of a message, which it must not keep alive.
	key = stream.Key(strings.Clone(string(key)))
	ref, err := key.Ref()
	if err != nil {
		return nil, err
	}
	var unsaved bool
	judged := p.judgedOf(key)
	err = p.unlocked(key, func() error {
		return p.retry(ctx, func() error {
			return p.rebuilding.take(ctx, func() (err error) {
				r, unsaved, err = p.rebuild(ctx, key, ref, judged)
				return err
			})
		})
	})
	if err != nil || r.isNew() {
		return r, err
	}
	if unsaved {
		p.saveSoon(r)
	}
	p.unpack(r)
	p.cacheRun(r)
	p.awaitCache(r)
	return r, nil
}

// cacheRun offers a run to the cache, or renews its cost and lifetime there. Call awaitCache before
// the run is let go.
func (p *partition) cacheRun(r *run) {
	ttl := quietTTL
	if hasEnded(r.record.Summary) {
		ttl = endedTTL
	} else if !r.record.Deadline.IsZero() {
		ttl = 0 // Its timer will bring it back here, and a TTL takes a hundred bytes.
	}
	// A busy run's state may be changing.
	if r.cost = max(r.cost, runOverhead); p.runs.busy[r.key] == nil {
		r.cost = r.size()
	}
	p.cache.SetWithTTL(string(r.key), r, int64(r.cost), ttl)
}

// updateCost tells the cache if a run that it holds has grown or shrunk by much.
func (p *partition) updateCost(r *run) {
	if size := r.size(); r.cost != 0 && (size > r.cost+r.cost/4 || size < r.cost/2) && !p.notCached(r) {
		p.cacheRun(r)
		p.awaitCache(r)
	}
}

// awaitCache waits for the cache's decision, which comes later than Set returns, and puts those that it refused in the overflow.
// Without the wait, a late arrival could stand in the cache in place of a newer copy of its run.
func (p *partition) awaitCache(runs ...*run) {
	// A run that is there already has been renewed in place.
	if !slices.ContainsFunc(runs, p.notCached) {
		return
	}
	p.cache.Wait()
	for _, r := range runs {
		if !p.notCached(r) {
			continue
		}
		p.metrics.cacheRefusals.Inc()
		p.cacheFull.Store(true)
		p.dropOverflow(r.key)
		p.runs.overflow[p.runs.nextOverflow] = r
		p.runs.nextOverflow = (p.runs.nextOverflow + 1) % maxOverflow
	}
}

func (p *partition) notCached(r *run) bool {
	cached, _ := p.cache.Get(string(r.key))
	return cached != r
}

func (p *partition) dropOverflow(key stream.Key) {
	for i, r := range p.runs.overflow {
		if r != nil && r.key == key {
			p.runs.overflow[i] = nil
		}
	}
}

// evictLiveRuns frees the cache of the live runs when their lease ends. Being often used, they would keep new runs out.
func (p *partition) evictLiveRuns() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.draining.Load() {
		return
	}
	for key := range p.live.runs {
		p.cache.Del(string(key))
	}
}

// forget drops a run from memory. No save may be under way.
func (p *partition) forget(key stream.Key) {
	p.cache.Del(string(key))
	p.dropOverflow(key)
	delete(p.runs.unsaved, key)
	p.live.remove(key)
}
