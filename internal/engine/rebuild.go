package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/judge"
	"github.com/unloop/unloop/stream"
)

const (
	// A snapshot is taken when a rebuild would read this many entries or bytes, or meet this many settings.
	maxTail          = 1000
	maxTailBytes     = 4 << 20
	maxSettingsSpans = 8
)

// errHistoryGone occurs when the snapshot or the entries that a rebuild needs are no longer there.
var errHistoryGone = errors.New("the run's history is gone")

// rebuild makes a run from its record, snapshot and log. It sends nothing and counts nothing:
// whatever those entries caused was stored before the record or the checkpoint was.
func (p *partition) rebuild(ctx context.Context, key stream.Key, ref event.Ref, judged uint64) (r *run, unsaved bool, err error) {
	stored, err := p.store.Record(ctx, key)
	if err != nil {
		return nil, false, err
	}
	if stored.Summary == nil {
		stored.Version2From = 1
	} else if stored.Version2From == 0 {
		stored.Version2From = max(judged, stored.Position) + 1
	}
	r = &run{key: key, unpacked: &unpacked{state: judge.New(ref), record: stored, saved: stored.Position}, lease: p.runs.lease}
	if stored.Summary == nil {
		r.record.Position, r.record.Newest = 0, 0
		return r, false, nil
	}
	p.metrics.rebuilds.Inc()
	p.share.put(stored.Summary, &stored)
	if err = p.restoreSnapshot(ctx, r); err == nil {
		err = p.replayTail(ctx, r, stored, judged)
	}
	if err == nil && r.state.Counts().Events < stored.Summary.Counts.Events {
		err = fmt.Errorf("%w: its snapshot is older than its record says", errHistoryGone)
	}
	if errors.Is(err, errHistoryGone) {
		// The counts and a standing kill live on in the summary; the memory of steps starts afresh.
		p.log.Debug().Err(err).Str("agent", ref.Agent).Str("run", ref.Run).Msg("restored a run from its summary")
		r.state, r.record = judge.Restore(*stored.Summary), stored
		r.record.Tail = stream.Tail{}
		if err = p.replayTail(ctx, r, stored, judged); err == nil {
			err = p.putSnapshot(ctx, r)
		}
		r.record.CoverWithSnapshot()
		return r, true, err
	}
	return r, r.record.Position > r.saved, err
}

// restoreSnapshot puts a run in the state from which its tail goes on. With no snapshot, that is only its profile.
func (p *partition) restoreSnapshot(ctx context.Context, r *run) error {
	if !r.record.Snapshot {
		profile, err := p.profiles.ByID(ctx, r.state.Ref().Agent, r.record.Profile)
		r.state.UseProfile(profile)
		return err
	}
	snapshot, err := p.store.Snapshot(ctx, r.key)
	if err != nil {
		return err
	}
	if err := r.state.UnmarshalBinary(snapshot.State); err != nil {
		return fmt.Errorf("%w: %w", errHistoryGone, err)
	}
	if snapshot.Position > r.record.Position {
		r.record.Newest = snapshot.Newest
	}
	if snapshot.Position >= r.record.Position {
		// The last owner may have stopped between the snapshot and the record.
		r.record.Position, r.record.Tail = snapshot.Position, stream.Tail{}
	}
	if snapshot.Position == r.saved {
		r.state.Reconcile(*r.record.Summary)
	}
	return nil
}

// replayTail applies the entries from the record's tail, or else from its position, to the last one judged.
func (p *partition) replayTail(ctx context.Context, r *run, stored stream.Record, judged uint64) error {
	tail, from := r.record.Tail, r.record.Position+1
	if tail.From != 0 {
		from = tail.From
	}
	r.record.Tail = stream.Tail{}
	before := max(judged, stored.Position) + 1
	// Expiry takes the start of a tail, and a power cut its end.
	whole := tail.From == 0
	err := p.store.History(ctx, r.key, from, before, tail.Positions(), func(entry stream.Entry) error {
		if r.record.Tail.Entries == 0 && tail.From != 0 && entry.Position != tail.From || stored.Displaced(entry) {
			return errHistoryGone
		}
		compiled, err := p.settings.at(ctx, revisionAt(stored.Settings, entry.Position))
		if err != nil {
			return err
		}
		if entry.Position < stored.Version2From {
			compiled = compiled.WithVersion1Prices()
		}
		e := pendingEntry{Entry: entry, settings: compiled}
		e.decode()
		if err := r.consult(ctx, e, storedAnswers{p}); err != nil {
			return err
		}
		r.apply(e)
		r.record.Cover(entry)
		if entry.Position == stored.Position {
			r.state.Reconcile(*stored.Summary)
			whole = true
		}
		return nil
	})
	if err == nil && !whole {
		return errHistoryGone
	}
	return err
}

// storedAnswers is otherRuns for a rebuild.
type storedAnswers struct{ *partition }

func (p storedAnswers) claim(ctx context.Context, r *run, _ judge.TaskCall, entry stream.Entry) (*event.Ref, error) {
	duplicates, err := p.store.Duplicates(ctx, r.key)
	return duplicates.At(entry.Position), err
}

func (p storedAnswers) inherited(ctx context.Context, r *run, relatives judge.Relatives, _ stream.Entry) (inherited judge.Inherited, err error) {
	if !inherits(relatives) {
		return inherited, nil
	}
	data, err := p.store.Inherited(ctx, r.key)
	if data != nil {
		err = stream.Decode(data, &inherited)
	}
	return inherited, err
}

func revisionAt(spans []stream.SettingsFrom, position uint64) uint64 {
	for _, span := range slices.Backward(spans) {
		if span.Position <= position {
			return span.Revision
		}
	}
	return spans[0].Revision
}

// snapshot stores a run's state, so that a rebuild no longer needs the entries so far.
func (p *partition) snapshot(ctx context.Context, key stream.Key) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	r, err := p.load(ctx, key)
	switch {
	case err != nil:
		return err
	case r.isNew():
		p.live.remove(key)
		return nil
	case r.record.Tail.Entries > 0:
		if err := p.unlocked(key, func() error { return p.putSnapshot(ctx, r) }); err != nil {
			return err
		}
		r.record.CoverWithSnapshot()
	}
	p.saveSoon(r)
	return nil
}

func (p *partition) putSnapshot(ctx context.Context, r *run) error {
	state, err := r.state.AppendBinary(nil)
	if err != nil {
		return err
	}
	return p.store.PutSnapshot(ctx, r.key, r.record.Position, state)
}
