package stream

// To grow, an installation makes a whole new generation of streams and moves into it:
//
//  1. The new streams are made, and the records and state are copied while judging goes on.
//  2. The slots are switched to the new event streams, and the old ones are closed.
//  3. Each old partition judges its log to the end, stores what it holds and closes its checkpoint.
//  4. What changed since the first copy is copied, and the new generation is put in force by one write.
//
// The layout says how far this has come, and changes by compare-and-set. Any step can be done again by
// another replica. That one copies into streams of its own, where its predecessor's late writes cannot land.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

var (
	// ErrGrowing occurs when something has to wait until the installation has grown.
	ErrGrowing = errors.New("the installation is growing; try again when that is over")
	// ErrBadShape occurs when the shards and partitions that were asked for do not fit each other.
	ErrBadShape = errors.New("cannot grow")
)

// RequestGrowth has the installation change to other counts of shards and partitions. Zero leaves a count to fit the other.
func (s *Store) RequestGrowth(ctx context.Context, shards, partitions int) error {
	return s.requestGrowth(ctx, func(Shape) (int, int) { return shards, partitions })
}

// growToConfig never lowers a count, so that a restart with old flags does not undo a growth.
func (s *Store) growToConfig(ctx context.Context) error {
	above := func(wanted, have int) int {
		if wanted <= have {
			return 0
		}
		return wanted
	}
	return s.requestGrowth(ctx, func(have Shape) (int, int) {
		return above(s.Config.Shards, have.Shards), above(s.Config.Partitions, have.Partitions)
	})
}

func (s *Store) requestGrowth(ctx context.Context, counts func(have Shape) (shards, partitions int)) error {
	for {
		layout, err := s.readLayout(ctx)
		if err != nil {
			return err
		}
		have := layout.Current
		if layout.Next != nil {
			have = *layout.Next
		}
		next, err := have.resized(counts(have))
		switch {
		case err != nil:
			return fmt.Errorf("%w: %w", ErrBadShape, err)
		case next.sameCounts(have):
			return s.Refresh(ctx)
		case layout.Next != nil:
			return ErrGrowing
		case next.Shards > 1 && s.embedded == nil && !s.joinedEmbedded(ctx):
			if err := s.checkEveryMapping(ctx); err != nil {
				return err
			}
		}
		next.Generation = layout.takeNumbers(next.Shards)
		layout.Next, layout.Requested, layout.Failure, layout.Untidy = &next, time.Now().UTC(), "", true
		if err := s.putLayout(ctx, &layout); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// grower is a Store with the limits as they are stored now. Another replica may have changed them since this one started.
type grower struct {
	*Store
	Config Config
}

func (s *Store) grower(ctx context.Context) (grower, error) {
	stored, err := storedConfig(ctx, s.js, s.Config)
	if err == nil && stored == (Config{}) {
		err = fmt.Errorf("look up stream %s: %w", s.Config.logName(0), jetstream.ErrStreamNotFound)
	}
	return grower{s, stored}, err
}

// Grow takes a growth that was requested to its end, from wherever it stands. One replica at a time should call it.
func (s *Store) Grow(ctx context.Context) error {
	layout, err := s.readLayout(ctx)
	if err != nil || layout.Next == nil {
		return err
	}
	g, err := s.grower(ctx)
	if err != nil {
		return err
	}
	layout.Next.Copy = layout.takeNumbers(layout.Next.Shards)
	if err := s.putLayout(ctx, &layout); err != nil {
		return err
	}
	old := s.Current()
	if old.Generation != layout.Current.Generation {
		return ErrConflict
	}
	// After a crash in the middle of the switch, no stream may be taking events. Nothing is more urgent.
	if layout.Switched && layout.Ends == nil {
		if err := g.closeGeneration(ctx, &layout); err != nil {
			return err
		}
	}
	if err := g.prepare(ctx, &layout); err != nil {
		return s.callOff(ctx, &layout, err)
	}
	// The second copy is of what changed during the first, which leaves little for the time in which judging waits.
	copier := newCopier(old, *layout.Next)
	for _, step := range []func(context.Context) error{
		copier.copyNew, copier.copyNew,
		func(ctx context.Context) error { return g.closeGeneration(ctx, &layout) },
		old.awaitClosed, copier.copyNew,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return s.commit(ctx, &layout)
}

// prepare makes the next generation's streams.
func (g grower) prepare(ctx context.Context, layout *Layout) error {
	next := *layout.Next
	configs := g.Config.recordConfigs(next)
	if !layout.Switched {
		if err := g.awaitMapping(ctx, next); err != nil {
			return err
		}
		for shard := range next.Shards {
			configs = append(configs, g.Config.logConfig(next, shard, false))
		}
	}
	// An earlier attempt's copies would take the room that this one needs.
	if err := g.deleteUnused(ctx); err != nil {
		return err
	}
	for _, config := range configs {
		if err := askTwice(ctx, g.js.CreateStream, config); err != nil {
			return fmt.Errorf("create stream %s (%d bytes, %d replicas): %w", config.Name, config.MaxBytes, config.Replicas, err)
		}
		g.awaitPlacement(ctx, next)
	}
	if !layout.Switched {
		if err := g.awaitCopies(ctx, layout); err != nil {
			return err
		}
	}
	for range next.Shards {
		// Moving a leader costs nothing while its stream takes no events.
		if moved, _ := g.spreadLeaders(ctx, "events", next.Generation, next.Shards); layout.Switched || !moved || !Sleep(ctx, settleTime) {
			break
		}
	}
	return nil
}

// awaitMapping gives a replica that embeds NATS the time to hear of the growth.
func (s *Store) awaitMapping(ctx context.Context, next Shape) (err error) {
	for attempt := 0; next.Shards > 1 && attempt < 3; attempt++ {
		if err = s.checkEveryMapping(ctx); !errors.Is(err, ErrNoMapping) || !Sleep(ctx, refreshEvery) {
			break
		}
	}
	return err
}

// callOff ends a growth that NATS refuses, as for lack of room, if nothing has been switched yet.
func (s *Store) callOff(ctx context.Context, layout *Layout, cause error) error {
	api, answered := errors.AsType[*jetstream.APIError](cause)
	refused := answered && api.Code != http.StatusServiceUnavailable || errors.Is(cause, ErrNoMapping) || errors.Is(cause, errNodeAway)
	if layout.Switched || !refused || answered && lacksNodes(api) && layout.mayAwaitNodes() {
		return cause
	}
	layout.Next, layout.Failure = nil, cause.Error()
	return s.putLayout(ctx, layout)
}

// closeGeneration has new entries go to the next generation, and notes where the current one ends.
func (g grower) closeGeneration(ctx context.Context, layout *Layout) (err error) {
	if layout.Ends != nil {
		return nil
	}
	if !layout.Switched {
		layout.Switched = true
		if err := g.putLayout(ctx, layout); err != nil {
			return err
		}
	}
	if err := g.switchSlots(ctx, layout.Current, *layout.Next); err != nil {
		return err
	}
	ends := make([]uint64, layout.Current.Shards)
	err = eachShard(layout.Current, func(shard int) (err error) {
		ends[shard], err = g.closeLog(ctx, layout.Current, shard)
		return err
	})
	if err != nil {
		return err
	}
	layout.Ends = ends
	return g.putLayout(ctx, layout)
}

// closeLog returns the stream's last position. That is the one of a message sent after the closing,
// since a cluster may still be storing what it accepted before.
func (g grower) closeLog(ctx context.Context, shape Shape, shard int) (end uint64, err error) {
	log := shape.Generation + shard
	err = g.changeStream(ctx, g.Config.logName(log), func(config jetstream.StreamConfig) jetstream.StreamConfig {
		// The limit leaves room for that message.
		return g.Config.closedConfig(shape, shard, config.MaxBytes+1<<10)
	})
	if err != nil {
		return 0, err
	}
	ack, err := g.publish(ctx, g.Config.closedSubject(log), nil)
	if err != nil {
		return 0, err
	}
	return positionIn(log, ack.Sequence), nil
}

func (g *Generation) awaitClosed(ctx context.Context) error {
	for partition := 0; partition <= g.Strays(); {
		checkpoint, err := g.Checkpoint(ctx, partition)
		switch {
		case err != nil:
			return err
		case checkpoint.Closed:
			partition++
		case !Sleep(ctx, 10*time.Millisecond):
			return ctx.Err()
		}
	}
	return nil
}

func (s *Store) commit(ctx context.Context, layout *Layout) error {
	next := *layout.Next
	for shard := range next.Shards {
		usage, err := s.Usage(ctx, numbered("runs", next.Copy+shard))
		if err != nil {
			return err
		}
		next.Copied = append(next.Copied, usage.Last)
	}
	settings, err := s.NewestSettings(ctx)
	if err != nil {
		return err
	} else if settings != nil {
		next.Revision = settings.Revision
	}
	*layout = Layout{Current: next, Earlier: layout.retained(), Untidy: true, LastNumber: layout.LastNumber, version: layout.version}
	return s.putLayout(ctx, layout)
}

func eachShard(shape Shape, do func(shard int) error) error {
	var shards errgroup.Group
	for shard := range shape.Shards {
		shards.Go(func() error { return do(shard) })
	}
	return shards.Wait()
}

func (s *Store) changeStream(ctx context.Context, name string, change func(jetstream.StreamConfig) jetstream.StreamConfig) error {
	handle, err := s.js.Stream(ctx, name)
	if err == nil {
		_, err = s.js.UpdateStream(ctx, change(handle.CachedInfo().Config))
	}
	if err != nil {
		return fmt.Errorf("change stream %s: %w", name, err)
	}
	return nil
}
