package stream

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unloop/unloop/internal/records"
)

// Record is what is stored of a run beside its log: its summary, and how to rebuild it.
type Record struct {
	// Summary is nil once the run has been purged.
	Summary *records.Summary `json:"summary,omitzero" pack:"-"`
	// Position is that of the last entry that the summary covers.
	Position uint64 `json:"position"`
	// Newest is the latest stored time of the entries that it covers, in Unix nanoseconds.
	Newest int64 `json:"newest,omitzero"`
	// Snapshot is true if the run has one.
	Snapshot bool `json:"snapshot,omitzero"`
	// Tail is the part of the log that no snapshot covers.
	Tail Tail `json:"tail,omitzero"`
	// Settings lists the revisions that the tail was judged under, oldest first. The last is the current one.
	Settings []SettingsFrom `json:"settings,omitempty"`
	// Profile is the id of the frozen profile that the run was given, if any.
	Profile string `json:"profile,omitzero"`
	// Deadline is never later than the run's next timer.
	Deadline time.Time `json:"deadline,omitzero"`
	// Writers are the last few leases to store the record, oldest first. One whose write got no answer looks for itself here.
	Writers []Writer `json:"writers,omitempty"`
	// Counted is what the daily totals hold of the run, until they have counted this record.
	Counted jsontext.Value `json:"counted,omitzero"`
	// Version2From is the position from which the run's entries were not judged by version 1. Zero means that version 1 stored the record.
	Version2From uint64 `json:"version2_from,omitzero"`

	Key Key `json:"-" pack:"-"`
	// Version is the record's sequence in its stream, or zero if none is stored.
	Version uint64 `json:"-"`
}

// Writer is a lease of a partition, and the Position of the last record that it stored for a run.
type Writer struct {
	Lease    uint32 `json:"tenure"`
	Position uint64 `json:"position"`
}

// SettingsFrom says that a revision of the settings applied from a position on.
type SettingsFrom struct {
	Position uint64 `json:"position"`
	Revision uint64 `json:"revision"`
}

// Record returns a run's record. That of an unknown run has no Summary.
func (g *Generation) Record(ctx context.Context, key Key) (Record, error) {
	record := Record{Key: key}
	at := g.recordOf(key)
	msg, err := latest(ctx, at.stream, at.subject)
	if msg == nil {
		return record, err
	}
	// Version 1 stored no Newest.
	record.Version, record.Newest = msg.Sequence, g.newestBefore(msg.Time)
	if err := Decode(msg.Data, &record); err != nil {
		return record, fmt.Errorf("read %s: %w", msg.Subject, err)
	}
	g.upgrade(ctx, &record)
	return record, nil
}

// PutRecords replaces each record at its Version, and moves the Version of those that it stored.
func (g *Generation) PutRecords(ctx context.Context, records []*Record) (failure error) {
	var writes []jetstream.PubAckFuture
	for _, record := range records {
		subject := g.recordOf(record.Key).subject
		write, err := g.js.PublishAsync(subject, Encode(record), jetstream.WithExpectLastSequencePerSubject(record.Version))
		if err != nil {
			failure = writeError(subject, err)
			break
		}
		writes = append(writes, write)
	}
	for i, write := range writes {
		if version, err := confirm(ctx, write); err != nil {
			failure = err
		} else {
			records[i].Version = version
		}
	}
	return failure
}

// AllPartitions stands for every partition in ScanRecords.
const AllPartitions = -1

// ScanRecords yields a partition's records from a version on. A record that is replaced meanwhile may come twice.
func (g *Generation) ScanRecords(ctx context.Context, partition int, fromVersion uint64) iter.Seq2[*Record, error] {
	var sources []source
	for shard, runs := range g.runs {
		src := source{stream: nameOf(runs), filter: g.subject(">"), after: max(fromVersion, 1) - 1}
		if partition != AllPartitions {
			src.filter = g.recordSubject(g.Shape, partition, ">")
		}
		if partition == AllPartitions || g.Shard(partition) == shard {
			sources = append(sources, src)
		}
	}
	return func(yield func(*Record, error) bool) {
		for _, src := range sources {
			for d, err := range g.scan(ctx, src) {
				var record *Record
				if err == nil {
					record, err = g.decodeRecord(ctx, d)
				}
				if !yield(record, err) {
					return
				}
			}
		}
	}
}

func (s *Store) decodeRecord(ctx context.Context, d delivery) (*Record, error) {
	// The key comes after the stream's token and the partition.
	key := strings.SplitN(d.Subject[len(s.subject("")):], ".", 3)[2]
	record := &Record{Key: Key(key), Version: d.position}
	if err := Decode(d.Data, record); err != nil {
		return nil, fmt.Errorf("read %s: %w", d.Subject, err)
	}
	s.upgrade(ctx, record)
	return record, nil
}

// Tail describes a run's entries since its snapshot.
type Tail struct {
	// From and Since are the position and stored time of the first of them.
	From    uint64    `json:"from,omitzero"`
	Since   time.Time `json:"since,omitzero"`
	Entries int       `json:"entries,omitzero"`
	Bytes   int       `json:"bytes,omitzero"`
	// Gaps holds the distance from each entry to the next, as varints.
	Gaps []byte `json:"gaps,omitempty"`
}

// Cover extends the record to the run's next entry.
func (r *Record) Cover(entry Entry) {
	if r.Tail.From == 0 {
		r.Tail.From, r.Tail.Since = entry.Position, entry.At
	} else {
		r.Tail.Gaps = binary.AppendUvarint(r.Tail.Gaps, entry.Position-r.Position)
	}
	r.Tail.Entries++
	r.Tail.Bytes += len(entry.Data)
	r.Position, r.Newest = entry.Position, max(r.Newest, entry.At.UnixNano())
}

// Displaced reports whether an entry has a position that the record covers, and yet came later:
// the stream lost the entry that was there.
func (r *Record) Displaced(entry Entry) bool {
	return entry.Position <= r.Position && entry.At.UnixNano() > r.Newest
}

// CoverWithSnapshot notes that a snapshot holds every entry so far.
func (r *Record) CoverWithSnapshot() {
	r.Snapshot, r.Tail, r.Settings = true, Tail{}, r.Settings[len(r.Settings)-1:]
}

// Positions lists where the tail's entries are.
func (t Tail) Positions() []uint64 {
	if t.From == 0 {
		return nil
	}
	positions := []uint64{t.From}
	for gaps := t.Gaps; ; {
		gap, size := binary.Uvarint(gaps)
		if size <= 0 {
			return positions
		}
		positions, gaps = append(positions, positions[len(positions)-1]+gap), gaps[size:]
	}
}
