package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/stream"
)

const (
	// tidyEvery is also how long the other replicas have to hear of a growth before its leftovers go.
	tidyEvery = 5 * time.Second
	// spreadEvery is how often the shards' leaders are looked at.
	spreadEvery = 30 * time.Second
)

// Layout returns the installation's shards and partitions.
func (e *Engine) Layout(ctx context.Context) (records.Layout, error) {
	err := e.store.Refresh(ctx)
	layout, _ := e.store.Layout()
	shown := records.Layout{Size: records.Size{Shards: layout.Current.Shards, Partitions: layout.Current.Partitions}, Failure: layout.Failure}
	if next := layout.Next; next != nil {
		shown.GrowingTo = &records.Size{Shards: next.Shards, Partitions: next.Partitions}
	}
	return shown, unavailable(err)
}

// Grow starts a change to another size, which the replicas then carry out.
func (e *Engine) Grow(ctx context.Context, size records.Size) error {
	if e.membership.hasVersion1() {
		return fmt.Errorf("%w: a replica of version 1 is running; upgrade every replica first", records.ErrRefused)
	}
	err := e.store.RequestGrowth(ctx, size.Shards, size.Partitions)
	if errors.Is(err, stream.ErrBadShape) || errors.Is(err, stream.ErrGrowing) || errors.Is(err, stream.ErrNoMapping) {
		return fmt.Errorf("%w: %w", records.ErrRefused, err)
	}
	return unavailable(err)
}

func (e *Engine) followLayout(ctx context.Context) { e.store.FollowLayout(ctx, e.storeFailed) }

// leadGrowth is the first partition's job, and so goes to another replica with it.
func (p *partition) leadGrowth(ctx context.Context) {
	spreadAt := time.Now().Add(spreadEvery)
	for {
		layout, outdated := p.store.Layout()
		if layout.Next != nil && !p.membership.hasVersion1() {
			p.grow(ctx, *layout.Next)
			// Each attempt changes the layout, so after a failure only this keeps them apart.
			if !stream.Sleep(ctx, time.Second) {
				return
			}
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-outdated:
			continue
		case <-time.After(tidyEvery):
		}
		if err := p.store.Tidy(ctx); !errors.Is(err, stream.ErrConflict) {
			p.storeFailed(err)
		}
		p.storeFailed(p.store.RestoreSubjects(ctx))
		if time.Now().After(spreadAt) {
			spreadAt = time.Now().Add(spreadEvery)
			p.storeFailed(p.store.SpreadLeaders(ctx))
		}
	}
}

func (p *partition) grow(ctx context.Context, next stream.Shape) {
	log := p.log.With().Int("shards", next.Shards).Int("partitions", next.Partitions).Logger()
	log.Info().Msg("growing")
	err := p.store.Grow(ctx)
	switch layout, _ := p.store.Layout(); {
	case layout.Current.Generation == next.Generation:
		log.Info().Msg("grown")
	case layout.Failure != "":
		log.Error().Str("error", layout.Failure).Msg("could not grow, and nothing has changed")
	case ctx.Err() == nil:
		p.storeFailed(err)
	}
}

// closeWhenDrained waits for a growth to end the partition's log. It then leaves all that the partition knows in the store.
func (p *partition) closeWhenDrained(ctx context.Context) error {
	layout, outdated := p.store.Layout()
	for ; layout.Ends == nil || layout.Current.Generation != p.store.Generation; layout, outdated = p.store.Layout() {
		select {
		case <-ctx.Done():
			return nil
		case <-outdated:
		}
	}
	end := layout.Ends[p.store.Shard(p.number)]
	if err := p.retry(ctx, func() error { return p.awaitPosition(ctx, end) }); err != nil {
		return err
	}
	err := poll(ctx, func() (closed bool, err error) {
		err = p.onWriter(ctx, func() error {
			// The checkpoint has to be at the end before the count, or a next owner would judge and store more.
			err := errors.Join(p.saveAll(ctx), p.save(ctx, handover))
			p.mu.Lock()
			defer p.mu.Unlock()
			// A run that was busy has not been saved.
			p.closed = p.closed || err == nil && len(p.runs.unsaved) == 0
			closed = p.closed
			return err
		})
		return closed, err
	})
	if err == nil {
		err = p.awaitCounted(ctx)
	}
	if err != nil {
		return err
	}
	return p.onWriter(ctx, func() error {
		p.checkpoint.Closed = true
		return p.store.PutCheckpoint(ctx, p.number, &p.checkpoint)
	})
}

// growing is true from the request for a growth until it is over.
func (e *Engine) growing() bool {
	layout, _ := e.store.Layout()
	return layout.Next != nil
}
