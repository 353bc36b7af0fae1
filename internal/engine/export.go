package engine

import (
	"context"
	"iter"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/internal/redact/cut"
	"github.com/unloop/unloop/internal/redact/stored"
	"github.com/unloop/unloop/stream"
)

// Log yields what is retained of the runs that match, with all that replay needs to judge them as
// they were judged here.
func (e *Engine) Log(ctx context.Context, match event.Ref) iter.Seq2[records.Entry, error] {
	return func(yield func(records.Entry, error) bool) {
		if err := e.export(ctx, match, yield); err != nil {
			yield(records.Entry{}, unavailable(err))
		}
	}
}

// exporter turns stored entries into the lines of an exported log.
type exporter struct {
	*Engine
	runs map[stream.Key]*exportedRun
}

type exportedRun struct {
	revision  uint64
	inherited bool
	// duplicates are read at the first event that names a task.
	duplicates stream.Duplicates
	hasTask    bool
	// redactor is that of the revision.
	redactor *stored.Redactor
}

func (e *Engine) export(ctx context.Context, match event.Ref, yield func(records.Entry, error) bool) error {
	x := exporter{Engine: e, runs: map[stream.Key]*exportedRun{}}
	for entry, err := range e.store.Scan(ctx, match, e.Settings().Revision) {
		if err != nil {
			return err
		}
		lines, err := x.lines(ctx, entry.Entry, entry.Revision)
		if err != nil {
			return err
		}
		for _, line := range lines {
			if !yield(line, nil) {
				return nil
			}
		}
	}
	return nil
}

// lines leaves out what the partition rejected or passed over.
func (x *exporter) lines(ctx context.Context, entry stream.Entry, revision uint64) (lines []records.Entry, err error) {
	ref, misaddressed := entry.Key.Ref()
	entry.Data = x.redactor().Rekey(ref.Agent, entry.At, entry.Data)
	c, run := decodeEntry(ref, entry), x.runs[entry.Key]
	if misaddressed != nil || c.err != nil || run == nil && !c.startsRun() {
		return nil, nil //nolint:nilerr // These were rejected, with their errors.
	}
	blank := records.Entry{Log: records.LogFormat, Position: entry.Position, At: entry.At, Agent: ref.Agent, Run: ref.Run}
	if run == nil {
		run = new(exportedRun)
		x.runs[entry.Key] = run
		line := blank
		if line.Profile, err = x.profileOf(ctx, ref); err != nil {
			return nil, err
		} else if line.Profile != nil {
			lines = append(lines, line)
		}
	}
	if revision != run.revision {
		compiled, err := x.settings.at(ctx, revision)
		if err != nil {
			return nil, err
		}
		line := blank
		line.Settings = &records.Settings{
			Revision: revision, Policy: compiled.Stored.Policy,
			Switches: compiled.Stored.Switches, Brakes: compiled.Stored.Brakes, Exhausted: compiled.Stored.Exhausted,
		}
		lines, run.revision, run.redactor = append(lines, line), revision, compiled.Redactor
	}
	if c.event != nil && !run.inherited && (c.event.Parent != nil || c.event.Task != "") {
		line := blank
		if line.Inherited, err = x.store.Current().Inherited(ctx, entry.Key); line.Inherited == nil {
			line.Inherited = []byte("{}")
		}
		lines, run.inherited = append(lines, line), true
	}
	if c.event != nil && c.event.Task != "" && !run.hasTask && err == nil {
		run.hasTask = true
		run.duplicates, err = x.store.Current().Duplicates(ctx, entry.Key)
	}
	if c.event == nil {
		blank.Control = c.control
	} else {
		blank.Event, blank.DuplicateOf = x.shown(c.event, run.redactor), run.duplicates.At(entry.Position)
	}
	return append(lines, blank), err
}

// shown returns an event as it was judged, less what later rules hide. It is written afresh,
// since the stored bytes may hold members that are no part of an event and so are never redacted.
func (x *exporter) shown(e *event.Event, judgedBy *stored.Redactor) []byte {
	current := x.redactor()
	if judgedBy.Event(e); judgedBy.Rules.ID != current.Rules.ID {
		current.Event(e)
	}
	data, err := cut.Encode(e, current.Content)
	if err != nil {
		// Its labels alone are past the limit, now that they have placeholders.
		data, _ = event.Encode(e)
	}
	return data
}
