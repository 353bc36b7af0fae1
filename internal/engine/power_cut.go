package engine

import (
	"context"
	"errors"

	"github.com/unloop/unloop/stream"
)

// Each stream reaches the disk by itself. After a power cut the event stream may have lost its end while
// checkpoints and records still cover it, and NATS gives the lost positions to new entries. So both
// hold the stored time of their newest entry: an entry with a covered position and a later time is new.

var errLogCut = errors.New("the event stream has lost entries that were judged")

// repairCheckpoint moves the checkpoint back to the last entry that is left of those it covers.
func (p *partition) repairCheckpoint(ctx context.Context) (repaired bool, err error) {
	c := &p.checkpoint
	surviving, err := p.store.SurvivingPosition(ctx, p.number, c.Position, c.Newest)
	if err != nil || surviving == c.Position {
		return false, err
	}
	p.metrics.repairs.Inc()
	p.log.Error().Int("partition", p.number).Uint64("checkpoint", c.Position).Uint64("position", surviving).
		Msg("the event stream has lost its end, as in a power cut; judging goes on from what is left")
	c.Position, c.Keep = surviving, min(c.Keep, surviving+1)
	return true, nil
}

// checkLog ends the lease if NATS has come back without entries that it judged. The next lease repairs the checkpoint.
func (p *partition) checkLog(ctx context.Context) error {
	judged, surviving := p.position.Load(), uint64(0)
	err := p.retry(ctx, func() (err error) {
		surviving, err = p.store.SurvivingPosition(ctx, p.number, judged, p.newest())
		return err
	})
	if err == nil && surviving < judged {
		return errLogCut
	}
	return err
}

// rewindRun keeps a run's state, and has its log go on from just before an entry that took a lost one's position.
func (p *partition) rewindRun(ctx context.Context, r *run, entry stream.Entry) error {
	state, err := r.state.AppendBinary(nil)
	if err != nil {
		return err
	}
	key, position := r.key, entry.Position-1
	err = p.unlocked(key, func() error {
		return p.retry(ctx, func() error { return p.store.ReplaceSnapshot(ctx, key, position, state) })
	})
	if err == nil {
		r.record.Position = position
		r.record.CoverWithSnapshot()
		p.saveSoon(r)
	}
	return err
}
