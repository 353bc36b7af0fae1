package signals

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/go-json-experiment/json"

	"github.com/unloop/unloop/signals/internal/memory"
)

// What a run remembers at most. Past that it forgets the oldest, and so errs toward seeing progress.
const (
	phraseBytes = 16 << 10
	wordBytes   = 12 << 10
)

// State is what the signals remember of one run. The zero value is ready for a run's first event.
type State struct {
	// phrases holds what the run has read, written and said, and words the words of it.
	phrases, words memory.Set
	run            run
	// Explain asks for an Explanation of each event. It is no part of a snapshot.
	Explain bool
}

// run is the part of the state that a snapshot holds as JSON.
type run struct {
	History history   `json:"trail,omitempty"`
	Pending []pending `json:"pending,omitempty"`
	Gauges  []gauge   `json:"gauges,omitempty"`
	Score   score     `json:"score,omitzero"`
	// Progress has a bit for each of the latest steps, also those that the history has let go. It is set for a fresh one.
	Progress uint64 `json:"progress,omitzero"`
	// Owed is how many fresh steps the run needs before it has recovered from a finding.
	Owed int `json:"owed,omitzero"`
	// Epoch rises whenever the world may have changed, after which a call is worth making again.
	Epoch uint64 `json:"epoch,omitzero"`
	// Clock is the time of the last event that was not a call, in Unix milliseconds.
	Clock int64 `json:"clock,omitzero"`
	// Quickest is one more than the least that a step has waited: what the model takes when it waits for nothing.
	Quickest int32 `json:"quickest,omitzero"`
	// TimedCalls counts the new calls among those steps.
	TimedCalls uint8 `json:"timed_calls,omitzero"`
	// Harness is what the run has learned of its harness, and Profile what earlier runs had. Observed is true once it has added to that.
	Harness  []scope        `json:"harness,omitempty"`
	Profile  *FrozenProfile `json:"profile,omitzero" pack:"-"`
	Observed bool           `json:"observed,omitzero"`
	// Failure is the start of the failure behind the latest finding.
	Failure string `json:"failure,omitzero"`

	Turn       turn       `json:"turn,omitzero"`
	Made       madeCalls  `json:"made,omitzero"`
	Velocity   pace       `json:"velocity,omitzero"`
	Duplicates duplicates `json:"duplicates,omitzero"`
	Messages   messages   `json:"talk,omitzero"`
	Context    growth     `json:"context,omitzero"`
	Family     family     `json:"family,omitzero"`
}

// Forgive gives the run room after an operator has resumed it. The run keeps what it has learned.
func (s *State) Forgive() {
	r := &s.run
	r.Turn.RereadsUntil = 0
	*r = run{Epoch: r.Epoch + 1, Clock: r.Clock, Turn: r.Turn, Harness: r.Harness, Profile: r.Profile, Observed: r.Observed}
}

// Size returns the bytes of heap that the state holds.
func (s *State) Size() int {
	r := &s.run
	size := int(unsafe.Sizeof(*s)) + s.phrases.Size() + s.words.Size() + len(r.Failure) +
		cap(r.History)*int(unsafe.Sizeof(step{})) + cap(r.Pending)*int(unsafe.Sizeof(pending{})) +
		cap(r.Gauges)*int(unsafe.Sizeof(gauge{})) + 8*(cap(r.Made.Calls)+cap(r.Messages.Seqs)) + 4*(cap(r.Family.Own)+cap(r.Family.Known)+cap(r.Family.Loop))
	for _, p := range r.Pending {
		size += 2 * cap(p.Words)
	}
	for _, scope := range r.Harness {
		size += int(unsafe.Sizeof(scope)) + (cap(scope.Args)+cap(scope.Results))*(int(unsafe.Sizeof(part{}))+maxNameBytes/4)
	}
	return size
}

// snapshotFormat is a snapshot's first byte. After it come the two memories, and the rest as JSON.
const snapshotFormat = 1

// AppendBinary appends a snapshot of the state to b.
func (s *State) AppendBinary(b []byte) ([]byte, error) {
	rest, err := json.Marshal(&s.run)
	return append(s.words.Append(s.phrases.Append(append(b, snapshotFormat))), rest...), err
}

// UnmarshalBinary replaces the state with a snapshot.
func (s *State) UnmarshalBinary(data []byte) error {
	if len(data) == 0 || data[0] != snapshotFormat {
		return fmt.Errorf("the signals' snapshot is not in format %d", snapshotFormat)
	}
	var restored State
	var errs [3]error
	restored.phrases, data, errs[0] = memory.Parse(data[1:])
	restored.words, data, errs[1] = memory.Parse(data)
	errs[2] = json.Unmarshal(data, &restored.run)
	if err := errors.Join(errs[:]...); err != nil {
		return fmt.Errorf("the signals' snapshot is damaged: %w", err)
	}
	r := &restored.run
	r.Score.Now, r.Messages.Score = max(r.Score.Now, r.Messages.Score), 0
	*s = restored
	return nil
}
