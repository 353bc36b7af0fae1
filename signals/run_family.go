package signals

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/signals/internal/text"
)

// relation is what a run has from its parent and from the attempts before it, and what it adds.
// A print stands for a step: its tool, its subject and the gist of its answer.
type relation struct {
	// Depth counts the run's ancestors.
	Depth int `json:"depth,omitzero"`
	// Repeats counts the relatives in a row before this run that did nothing new.
	Repeats int `json:"repeats,omitzero"`
	// Known are the relatives' prints, and Rut those of the loop that the last attempt was killed for.
	Known []uint32 `json:"known,omitempty"`
	Rut   []uint32 `json:"rut,omitempty"`
	// Ended is when the last attempt was last heard from, in Unix milliseconds, if it ended well.
	Ended int64 `json:"ended,omitzero"`
	// Needed is how many steps the last attempt took. This run repeats it only once it has taken as many.
	Needed int `json:"needed,omitzero"`

	Own []uint32 `json:"own,omitempty"`
	// Stale are the prints of the run's latest steps without news.
	Stale    [8]uint32 `json:"stale,omitzero"`
	Steps    int       `json:"steps,omitzero"`
	Original bool      `json:"original,omitzero"`
	Failed   bool      `json:"failed,omitzero"`
}

// legacy is a relation as it is handed on. It is stored.
type legacy struct {
	Version int      `json:"v"`
	Depth   int      `json:"depth,omitzero"`
	Repeats int      `json:"repeats,omitzero"`
	Prints  []uint32 `json:"prints,omitempty"`
	Stale   []uint32 `json:"stale,omitempty"`
	Steps   int      `json:"steps,omitzero"`
	Ended   int64    `json:"ended,omitzero"`
}

const (
	legacyVersion = 1
	maxOwnPrints  = 32
	maxPrints     = 96
	// A task that is woken after restedTask, in milliseconds, is on a schedule.
	restedTask = 60_000
	// A family gets directives for two runs before one is stopped.
	runsToGrave = 2
)

// Legacy returns at most 2 KiB for the run's children and for later attempts at its task.
func (s *State) Legacy() []byte {
	f := &s.run.Family
	l := legacy{Version: legacyVersion, Depth: f.Depth, Repeats: f.Repeats, Steps: f.Steps, Prints: union(f.Own, f.Known)}
	l.Stale = union(slices.DeleteFunc(slices.Clone(f.Stale[:]), func(p uint32) bool { return p == 0 }), f.Rut)
	l.Stale = l.Stale[:min(len(l.Stale), 2*len(f.Stale))]
	switch {
	case f.Original:
		l.Repeats = 0
	case len(f.Own) > 0:
		l.Repeats++
	}
	if !f.Failed {
		l.Ended = s.run.Clock
	}
	data, _ := json.Marshal(l)
	return data
}

// Inherit takes the Legacy of the run's parent and of the last attempt at its task. Either may be nil.
func (s *State) Inherit(parent, attempt []byte, attemptKilled bool) {
	f := &s.run.Family
	var p, a legacy
	if json.Unmarshal(parent, &p) == nil {
		f.Depth, f.Repeats, f.Known = p.Depth+1, p.Repeats, p.Prints
	}
	// A parent may hand many children one task, and each of them is new work.
	if json.Unmarshal(attempt, &a) != nil || parent != nil && !attemptKilled {
		return
	}
	f.Repeats, f.Known = max(f.Repeats, a.Repeats), union(a.Prints, f.Known)
	if attemptKilled {
		f.Rut = a.Stale
	} else {
		f.Ended, f.Needed = a.Ended, a.Steps
	}
}

func union(first, second []uint32) (all []uint32) {
	for _, print := range slices.Concat(first, second) {
		if len(all) < maxPrints && !slices.Contains(all, print) {
			all = append(all, print)
		}
	}
	return all
}

// noteWake clears the count of a task that rested before this run.
func (m *moment) noteWake() {
	f := &m.run.Family
	if t := m.event.Time; f.Ended != 0 && !t.IsZero() && t.UnixMilli()-f.Ended >= restedTask {
		f.Repeats = 0
	}
	f.Ended = 0
}

func (f *relation) note(print uint32) {
	f.Original = f.Original || !slices.Contains(f.Known, print) && !slices.Contains(f.Own, print)
	if len(f.Own) < maxOwnPrints && !slices.Contains(f.Own, print) {
		f.Own = append(f.Own, print)
	}
}

// noteMessage stands in for a step in a run that only speaks.
func (m *moment) noteMessage(hash uint64) {
	if f := &m.run.Family; f.Steps == 0 && len(f.Own) == 0 && m.event.Text != "" && m.event.Batch == "" {
		m.noteWake()
		f.note(uint32(hash) | 1)
	}
}

// weighAgainstFamily notes the step, and gives a retry that is back in the loop of the attempt before no clean slate.
func (m *moment) weighAgainstFamily(w weight, c *call, a *answer) weight {
	f := &m.run.Family
	m.noteWake()
	print := uint32(text.Mix(a.gist, uint64(c.Subject))) | 1
	f.note(print)
	f.Original = f.Original || c.Loose == 0 || c.NewPhrases >= longArgs && !slices.Contains(f.Rut, print)
	if f.Steps++; w.cost >= blockableCost/2 && !slices.Contains(f.Stale[:], print) {
		copy(f.Stale[1:], f.Stale[:])
		f.Stale[0] = print
	}
	if !slices.Contains(f.Rut, print) {
		return w
	}
	m.current.Marks = m.current.Marks&^fresh | retried
	return weight{keep: 100, cost: max(w.cost, points(m.config.NoProgress.Warn)-m.run.Score.Now, 1)}
}

// retriedTask names a loop that an earlier attempt at the task was killed for.
func retriedTask(m *moment) *Finding {
	again := m.steps().where(func(s *step) bool { return s.is(retried) })
	if len(again) == 0 || again.latest(m.step.Call) < 0 && !m.step.is(retried) {
		return nil
	}
	return m.finding(event.RunFamily, "retry", again, "An earlier attempt at this task was killed for looping on %s, and this one has gone the same way.", spell(again.tools()))
}

// runFamily finds sub-agents that spawn without end, and a task that is woken again and again to do the same.
func runFamily(m *moment) *Finding {
	f, limits := &m.run.Family, m.config.RunFamily
	if m.step == nil && m.event.Type != event.Message {
		return nil
	}
	var found *Finding
	switch {
	case limits.Depth > 0 && f.Depth >= limits.Depth:
		found = familyFinding(m, "depth", f.Depth, limits.Depth, "This run is a sub-agent %d levels deep.")
	case limits.Repeats == 0 || f.Repeats < limits.Repeats || f.Original || len(f.Own) == 0 || f.Steps < f.Needed || m.event.Type == event.Call:
	case f.Depth >= f.Repeats:
		found = familyFinding(m, "depth", f.Repeats, limits.Repeats, "This run and the %d sub-agents above it have each only repeated their parent.")
	default:
		found = familyFinding(m, "retry", f.Repeats, limits.Repeats, "This run and the %d before it on this task have each only repeated the last.")
	}
	return found
}

func familyFinding(m *moment, kind string, count, limit int, summary string) *Finding {
	grave := count >= limit+runsToGrave
	f := &Finding{Reason: event.RunFamily, Kind: kind, Grave: grave, Ignored: grave, Evidence: event.Evidence{
		Summary: fmt.Sprintf(summary, count), Seqs: m.run.Trail.seqs(), Count: float64(count), Limit: float64(limit),
	}}
	if len(f.Evidence.Seqs) == 0 {
		f.Evidence.Seqs = []int64{m.event.Seq}
	}
	if m.step != nil {
		f.Evidence.Tool = m.step.Tool.String()
	}
	return f
}
