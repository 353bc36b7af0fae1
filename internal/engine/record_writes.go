package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/stream"
)

const (
	writersKept = 4
	// unconfirmedTimeout is how long a write that got no answer may still arrive.
	unconfirmedTimeout = 30 * time.Second
)

// addWriter puts this lease's id on the record that is about to be stored.
func (r *run) addWriter() {
	others := slices.DeleteFunc(slices.Clone(r.record.Writers), func(w stream.Writer) bool { return w.Lease == r.lease })
	r.record.Writers = append(others[max(0, len(others)-writersKept+1):], stream.Writer{Lease: r.lease, Position: r.record.Position})
}

func writerOf(record *stream.Record) (w stream.Writer) {
	if last := len(record.Writers) - 1; last >= 0 {
		w = record.Writers[last]
	}
	return w
}

// putRecords stores the runs' records, and has each one that it stored counted.
func (p *partition) putRecords(ctx context.Context, runs []*run, records []*stream.Record) error {
	// The answers are awaited even when the partition is lost, since what was stored has to be counted.
	err := p.store.PutRecords(context.WithoutCancel(ctx), records)
	if err != nil {
		if !errors.Is(err, stream.ErrConflict) {
			p.storeFailed(err)
		}
		for i, r := range runs {
			if err = p.retry(ctx, func() error { return p.finishWrite(ctx, records[i], r.record.Version) }); err != nil {
				break
			}
		}
	}
	p.share.putStored(runs, records)

	p.mu.Lock()
	defer p.mu.Unlock()
	var unconfirmed []unconfirmedWrite
	for i, r := range runs {
		record := records[i]
		if record.Version == r.record.Version {
			unconfirmed = append(unconfirmed, unconfirmedWrite{r.record.Summary, record})
			continue
		}
		p.observer.Stored(r.record.Summary, record.Summary)
		r.record.Summary, r.record.Version, r.record.Counted, r.saved = record.Summary, record.Version, nil, record.Position
		p.live.note(record)
		p.counter.noteStored(record)
		p.cacheRun(r)
	}
	if err != nil {
		p.broken = true
		engine := p.Engine
		engine.tasks.Go(func() { engine.countLateWrites(unconfirmed) })
		return err
	}
	p.awaitCache(runs...)
	p.runs.beingSaved = nil
	return nil
}

// finishWrite stores a record whose first write failed, or got no answer and so may have arrived.
func (p *partition) finishWrite(ctx context.Context, record *stream.Record, replaces uint64) error {
	if record.Version != replaces {
		return nil
	}
	stored, err := p.store.Record(ctx, record.Key)
	switch {
	case err != nil:
		return err
	case stored.Version == replaces, stored.Version == 0: // The latter has been pushed out of a full stream.
		again := *record
		again.Version = stored.Version
		if err := p.store.PutRecords(ctx, []*stream.Record{&again}); err != nil {
			return err
		}
		stored = again
	case writerOf(&stored) != writerOf(record):
		return stream.ErrConflict
	}
	record.Version = stored.Version
	return nil
}

// unconfirmedWrite is a write whose fate was not known when its lease ended.
type unconfirmedWrite struct {
	before *records.Summary
	record *stream.Record
}

// countLateWrites counts the writes that turn out to have arrived. The partition's next owner takes them as counted.
func (e *Engine) countLateWrites(unconfirmed []unconfirmedWrite) {
	ctx, cancel := context.WithTimeout(e.running, unconfirmedTimeout)
	defer cancel()
	for ok := true; ok && len(unconfirmed) > 0; ok = stream.Sleep(ctx, 250*time.Millisecond) {
		unconfirmed = slices.DeleteFunc(unconfirmed, func(d unconfirmedWrite) bool {
			stored, err := e.store.Current().Record(ctx, d.record.Key)
			if err != nil || stored.Version == d.record.Version {
				return false
			}
			if slices.Contains(stored.Writers, writerOf(d.record)) {
				e.observer.Stored(d.before, d.record.Summary)
			}
			return true
		})
	}
}
