package signals

import (
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/signals/internal/text"
)

// moment is one event being read: what a signal has to look at.
type moment struct {
	state  *State
	run    *run
	config *Config
	event  *event.Event
	place  Place
	tool   Tool

	// step is the step that the event completed, or for a call the step that it would be. Otherwise it is nil.
	step *step
	// called is true for the first event of a call.
	called bool
	// score is the run's score, if this event adds to it or would.
	score int32
	// talked is true for a message that adds to the score of talk.
	talked bool
	// credit is how far the event goes toward a recovery, in fresh steps.
	credit int

	*workspace
}

// workspace is memory that one reading needs and the next can use again.
type workspace struct {
	text    text.Text
	current step
	// echo holds the words of the call, which its answer may only be repeating.
	echo wordSet
	// These are remembered once the event is read, so that their order cannot matter.
	newPhrases, newWords, newCounts []uint64
}

var moments = sync.Pool{New: func() any { return &moment{workspace: new(workspace)} }}

// manyWordsBytes is the size from which a result is looked up all over the run's memory.
const manyWordsBytes = 256

func begin(s *State, e *event.Event, at Place, c *Config) *moment {
	m := moments.Get().(*moment)
	*m = moment{state: s, run: &s.run, config: c, event: e, place: at, workspace: m.workspace}
	if len(e.Result) >= manyWordsBytes {
		s.phrases.Warm()
		s.words.Warm()
	}
	if e.Type == event.Call || e.Type == event.Tool {
		m.tool = c.tool(m.toolName().String())
	}
	return m
}

func (m *moment) finish() {
	m.state.phrases.Add(m.newPhrases, phraseBytes)
	// Counts go in by themselves, so that a huge result cannot crowd them out.
	m.state.phrases.Add(m.newCounts, phraseBytes)
	m.state.words.Add(m.newWords, wordBytes)
	if t := m.event.Time; !t.IsZero() && m.event.Type != event.Call {
		m.run.Clock = t.UnixMilli()
	}
	m.newPhrases, m.newWords, m.newCounts = m.newPhrases[:0], m.newWords[:0], m.newCounts[:0]
	m.echo.clear()
	*m = moment{workspace: m.workspace}
	moments.Put(m)
}

// A use keeps apart the ways in which a run can have met one word or phrase.
type use uint64

const (
	told   use = iota // in a result or a request
	shaped            // in a result, its figures aside
	passed            // in a call's arguments
	said              // by the model
	whole             // as all of a call or an answer
)

func (m *moment) knowsPhrase(hash uint64, as use) bool { return m.state.phrases.Has(hash ^ uint64(as)) }
func (m *moment) knowsWord(hash uint64, as use) bool   { return m.state.words.Has(hash ^ uint64(as)) }
func (m *moment) learnPhrase(hash uint64, as use) {
	m.newPhrases = append(m.newPhrases, hash^uint64(as))
}
func (m *moment) learnWord(hash uint64, as use) { m.newWords = append(m.newWords, hash^uint64(as)) }

// mostTimes is as far as counts of a call or an answer go.
const mostTimes = 3

// tally returns how often the run has met a hash before, and counts this time.
func (m *moment) tally(hash uint64) (times int) {
	for times < mostTimes && m.knowsPhrase(text.Mix(hash, uint64(times)), whole) {
		times++
	}
	for i := range min(times+1, mostTimes) {
		m.newCounts = append(m.newCounts, text.Mix(hash, uint64(i))^uint64(whole))
	}
	return times
}

// inEpoch ties a hash to the present epoch and actor, since each actor has a context of its own.
func (m *moment) inEpoch(hash uint64) uint64 {
	return text.Mix(hash, xxh3.HashStringSeed(m.event.Actor, m.run.Epoch))
}
