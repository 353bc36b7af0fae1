package engine

import (
	"cmp"
	"math"
	"time"
	"unique"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/stream"
)

// maxLive bounds a partition's index. The runs past it wait in the stream for room.
const maxLive = 1 << 15

// liveRun is what a partition must know of a run to act while the run is quiet. Its times are Unix nanoseconds, to keep it small.
type liveRun struct {
	of unique.Handle[agentVersion]
	// lineage is nil for a run that has no parent.
	lineage *lineage
	// deadline is zero if the run has no timer.
	deadline int64
	// tailFrom and tailSince are the position and stored time of its first entry that no snapshot covers, if it has one.
	tailFrom      uint64
	tailSince     int64
	recordVersion uint64
	// revision is that of the settings that it last met.
	revision uint32
	killed   bool
	// resendAt keeps a control record that is on its way from being sent again.
	resendAt int64
}

type agentVersion struct{ agent, version string }

type lineage struct {
	ancestors []event.Ref
	// passedDown is the id of the ancestor's kill that was last sent to the run.
	passedDown string
}

// timerIndex holds the runs that have a timer or await a snapshot. It is made from their records
// alone, so it survives eviction and takeover.
type timerIndex struct {
	runs map[stream.Key]*liveRun
	// idle holds the other runs that a switch or an ancestor's kill must reach: chiefly those that are
	// paused or waiting in a snapshot. It is bounded by the size of the stream of records.
	idle map[stream.Key]*liveRun
	// idleSweepAt is when they are next gone through.
	idleSweepAt time.Time
	// unread is the version from which stored records may be missing here, or zero.
	unread uint64
	// newest is the highest version met.
	newest uint64
	// keep and from are for the checkpoint.
	keep, from uint64
}

func newTimerIndex(checkpoint stream.Checkpoint) timerIndex {
	from := max(checkpoint.LiveFrom, 1)
	return timerIndex{runs: map[stream.Key]*liveRun{}, idle: map[stream.Key]*liveRun{}, unread: from, newest: from, keep: checkpoint.Keep, from: from}
}

func (x *timerIndex) note(record *stream.Record) {
	x.newest = max(x.newest, record.Version)
	s, live := record.Summary, x.find(record.Key)
	if live == nil {
		live = new(liveRun)
	} else if live.recordVersion > record.Version {
		return
	}
	x.remove(record.Key)
	switch timed := !record.Deadline.IsZero() || record.Tail.Entries > 0 && !hasEnded(s); {
	case s == nil:
		return
	case timed && len(x.runs) < maxLive:
		x.runs[record.Key] = live
	case timed:
		x.miss(record.Version)
		x.idle[record.Key] = live
	case s.State == event.Running || s.State == event.Paused:
		x.idle[record.Key] = live
	default:
		return
	}
	*live = liveRun{
		of: unique.Make(agentVersion{s.Agent, s.Version}), lineage: live.lineage, killed: s.State == event.Killed,
		tailFrom: record.Tail.From, tailSince: record.Tail.Since.UnixNano(),
		recordVersion: record.Version, revision: uint32(record.Settings[len(record.Settings)-1].Revision),
	}
	if !record.Deadline.IsZero() {
		// A later time than this has no Unix nanoseconds.
		live.deadline = min(record.Deadline.Unix(), math.MaxInt64/int64(time.Second)-1)*int64(time.Second) + int64(record.Deadline.Nanosecond())
	}
	if s.Parent != nil && live.lineage == nil {
		live.lineage = &lineage{ancestors: append([]event.Ref{*s.Parent}, s.Ancestors...)}
	}
}

func (x *timerIndex) find(key stream.Key) *liveRun { return cmp.Or(x.runs[key], x.idle[key]) }

func (x *timerIndex) remove(key stream.Key) {
	delete(x.runs, key)
	delete(x.idle, key)
}

// hasRoom reports whether it is worth reading the records that were left out.
func (x *timerIndex) hasRoom() bool { return len(x.runs) < maxLive*3/4 }

func (x *timerIndex) miss(version uint64) {
	if x.unread == 0 || version < x.unread {
		x.unread = version
	}
}
