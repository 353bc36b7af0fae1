package engine

import (
	"context"
	"errors"

	"github.com/unloop/unloop/stream"
)

// maxRenewalCredit is how many records in a row a partition will renew.
const maxRenewalCredit = 4096

// renewal keeps a full stream of summaries, which drops its oldest, from dropping those of runs that
// are stopped or waiting: they are stored again in time. Only the sweep touches it.
type renewal struct {
	// next is the version from which records have not been looked at.
	next uint64
	// owed rises with each record renewed and falls with each let go. It keeps a stream that holds
	// nothing but stopped runs from being rewritten for ever.
	owed int
}

// watchRecords moves the version below which records are to be renewed, in steps of an eighth of the stream.
func (p *partition) watchRecords(usage stream.Usage) {
	p.oldestRecord.Store(usage.First)
	span := usage.Last - usage.First
	if middle := usage.First + span/2; usage.Ratio > prepareAt && middle > p.renewBelow.Load()+span/8 {
		p.renewBelow.Store(middle)
	}
}

func (p *partition) renewRecords(ctx context.Context) error {
	below := p.renewBelow.Load()
	if p.renewal.next >= below {
		return nil
	}
	for record, err := range p.store.ScanRecords(ctx, p.number, p.renewal.next) {
		if err != nil {
			return err
		}
		if record.Version >= below {
			break
		}
		s := record.Summary
		if s == nil || s.Standing == nil && !s.Waiting || p.now().Sub(s.Updated) > p.store.Config.RunRetention {
			p.renewal.owed = max(0, p.renewal.owed-1)
		} else if p.renewal.owed < maxRenewalCredit {
			p.renewal.owed++
			if err := p.onWriter(ctx, func() error { return p.renew(ctx, record) }); err != nil && !errors.Is(err, stream.ErrConflict) {
				return err
			}
		}
	}
	p.renewal.next = below
	return nil
}

// renew is the writer's job.
func (p *partition) renew(ctx context.Context, record *stream.Record) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.awaitIdle(ctx, record.Key); err != nil || p.closed {
		return err
	}
	if r := p.inMemory(record.Key); r != nil {
		p.unpack(r)
		p.saveSoon(r)
		return nil
	}
	record.Counted = p.counter.counted(record)
	err := p.unlocked(record.Key, func() error { return p.store.PutRecords(ctx, []*stream.Record{record}) })
	if err == nil {
		p.live.note(record)
		p.counter.noteStored(record)
	}
	return err
}
