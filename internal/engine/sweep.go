package engine

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/stream"
)

const (
	sweepEvery = 250 * time.Millisecond
	// resendAfter is how long a control record may take to come round before it is sent again.
	resendAfter = 5 * time.Second
	// snapshotAge is the age of its oldest entry at which a live run gets a snapshot.
	snapshotAge = 30 * time.Minute
	// A sweep does no more than this, so that a storm of timers does not starve the events.
	controlsPerSweep, snapshotsPerSweep = 512, 64
)

// sweepUntil acts for quiet runs. It decides nothing itself: it appends control records, which are
// judged in their turn, after every event stored before them. So a backlog kills nobody.
func (p *partition) sweepUntil(ctx context.Context) {
	if p.number == p.store.Strays() {
		return
	}
	lag := p.metrics.lag.WithLabelValues(strconv.Itoa(p.number))
	var marked time.Time
	var recovery sync.WaitGroup
	defer recovery.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	startRecovery := sync.OnceFunc(func() { recovery.Go(func() { p.recoverSpend(ctx) }) })
	for ok := true; ok && p.confirm(ctx) == nil; ok = stream.Sleep(ctx, jitter(sweepEvery)) {
		lag.Set(float64(p.lag()))
		p.readLiveRuns(ctx)
		startRecovery()
		if layout, _ := p.store.Layout(); layout.Switched {
			continue // The runs' newest events are in the next generation, which will see to their timers.
		}
		now := p.now()
		controls, aged := p.sweep(now)
		if err := p.store.Append(ctx, controls...); err != nil {
			p.storeFailed(err)
			p.unsend(controls)
		}
		for _, key := range aged {
			p.storeFailed(p.snapshot(ctx, key))
		}
		p.storeFailed(p.renewRecords(ctx))
		// Whoever changed the settings marks every partition, unless it fails first.
		if newest := p.Settings(); p.revision() < newest.Revision && now.Sub(newest.At) > time.Second && now.Sub(marked) > resendAfter {
			marked = now
			p.storeFailed(p.store.EnsureMark(ctx, p.number, newest.Revision))
		}
	}
}

func (p *partition) revision() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inForce.Stored.Revision
}

// readLiveRuns fills the index from the stored records, after a takeover or when there is room again.
func (p *partition) readLiveRuns(ctx context.Context) {
	p.mu.Lock()
	from, hasRoom := p.live.unread, p.live.hasRoom()
	if hasRoom {
		p.live.unread = 0
	}
	p.mu.Unlock()
	if from == 0 {
		return
	}
	if !hasRoom {
		p.sampledLog.Warn().Int("partition", p.number).Msg("more live runs than a partition keeps timers for; the newest ones' timers will be late")
		return
	}
	for record, err := range p.store.ScanRecords(ctx, p.number, from) {
		if isUnreadable(err) {
			continue
		}
		p.storeFailed(err)
		p.mu.Lock()
		if err != nil {
			p.live.miss(from)
		} else {
			p.live.note(record)
		}
		p.mu.Unlock()
	}
}

func (p *partition) sweep(now time.Time) (controls []stream.Append, aged []stream.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Behind a backlog, the time is that of the entries being read.
	clock := now.UnixNano()
	if p.pending.Load() > 0 {
		clock = p.readTime.Load()
	}
	tooOld, trimBefore := now.Add(-min(snapshotAge, p.store.Config.Retention/4)).UnixNano(), p.trimBefore.Load()
	keep, from := p.judged()+1, p.live.newest
	for key, live := range p.live.runs {
		from = min(from, live.recordVersion)
		if live.tailFrom != 0 {
			keep = min(keep, live.tailFrom)
			if len(aged) < snapshotsPerSweep && (live.tailFrom < trimBefore || live.tailSince < tooOld) {
				aged = append(aged, key)
			}
		}
		if len(controls) == controlsPerSweep || now.UnixNano() < live.resendAt {
			continue
		}
		if control, due := p.controlFor(live, clock, false); due {
			live.resendAt = now.Add(resendAfter).UnixNano()
			controls = append(controls, controlEntry(key, control))
		}
	}
	for _, runs := range []map[stream.Key]*run{p.runs.unsaved, p.runs.beingSaved} {
		for _, r := range runs {
			if r.record.Tail.From != 0 {
				keep = min(keep, r.record.Tail.From)
			}
		}
	}
	switch {
	case p.live.unread == 0:
		p.live.keep, p.live.from = keep, from
	case !p.live.hasRoom():
		// The runs left out fall back on their summaries if their events go. A flood of them must not keep the stream full.
		p.live.keep = keep
	}
	return p.sweepIdle(now, controls), aged
}

// sweepIdle adds the control records for idle runs. The more of those there are, the less often it looks.
func (p *partition) sweepIdle(now time.Time, controls []stream.Append) []stream.Append {
	const pausePerRun = 40 * time.Microsecond
	if now.Before(p.live.idleSweepAt) {
		return controls
	}
	oldest := p.oldestRecord.Load()
	for key, idle := range p.live.idle {
		switch {
		case len(controls) == controlsPerSweep:
			return controls
		case idle.recordVersion < oldest:
			delete(p.live.idle, key)
		case now.UnixNano() >= idle.resendAt:
			if control, due := p.controlFor(idle, 0, true); due {
				idle.resendAt = now.Add(resendAfter).UnixNano()
				controls = append(controls, controlEntry(key, control))
			}
		}
	}
	p.live.idleSweepAt = now.Add(min(time.Duration(len(p.live.idle))*pausePerRun, confirmedFor/2))
	return controls
}

// controlFor leaves an idle run out of a spent daily budget. It spends nothing, and meets the budget at its next event.
func (p *partition) controlFor(live *liveRun, clock int64, idle bool) (records.Control, bool) {
	if above := live.lineage; above != nil && !live.killed {
		if kill := p.kills.among(above.ancestors, above.passedDown); kill != nil {
			above.passedDown = kill.ID
			return *kill, true
		}
	}
	settings, of := p.inForce.Stored, live.of.Value()
	timerDue := live.deadline != 0 && clock >= live.deadline
	newlyCovered := !live.killed && uint64(live.revision) < settings.Revision &&
		(slices.ContainsFunc(settings.Switches, func(s records.Switch) bool { return s.Covers(of.agent, of.version) }) ||
			!idle && slices.ContainsFunc(settings.Exhausted, func(x records.ExhaustedBudget) bool { return x.Agent == of.agent }))
	return records.Control{Kind: records.Tick}, timerDue || newlyCovered
}

func controlEntry(key stream.Key, control records.Control) stream.Append {
	return stream.Append{Kind: stream.Control, Key: key, Data: stream.Encode(control)}
}

// unsend has kills passed down again that may not have been stored.
func (p *partition) unsend(controls []stream.Append) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, control := range controls {
		if live := p.live.find(control.Key); live != nil && live.lineage != nil {
			live.lineage.passedDown = ""
		}
	}
}
