package signals

import (
	"github.com/zeebo/xxh3"

	"github.com/unloop/unloop/signals/internal/text"
)

// call is what a call tries, compared with what the run has tried before. Sizes are in half words.
type call struct {
	// Exact and Loose name the tool and its arguments, as text.Text does. They are 0 if the arguments are unknown.
	Exact  uint32      `json:"exact,omitzero"`
	Loose  uint32      `json:"loose,omitzero"`
	Sketch text.Sketch `json:"sketch"`
	// Subject stands for what the call is about, however its free text is worded.
	Subject uint32 `json:"subject,omitzero"`
	Size    int    `json:"size,omitzero"`
	// Figures is the sum of the whole numbers in the arguments.
	Figures int32 `json:"figures,omitzero"`
	// NewWords, NewFigures and NewPhrases are what no earlier call has passed.
	NewWords   int `json:"new_words,omitzero"`
	NewFigures int `json:"new_figures,omitzero"`
	NewPhrases int `json:"new_phrases,omitzero"`
	// NewValue is the largest of the new figures.
	NewValue int32 `json:"new_value,omitzero"`
	// NewName is true when a new word is a value by itself, such as another addressee.
	NewName bool `json:"new_name,omitzero"`
	Prose   bool `json:"prose,omitzero"`
	// Reworded is true for prose that is put together anew from the words of earlier calls.
	Reworded bool `json:"reworded,omitzero"`
	// Likeness is to the most alike of the recent calls, in per cent.
	Likeness int `json:"likeness,omitzero"`
	// Item is true when the call differs from the last by something that the run was told: the next of a list.
	Item bool `json:"item,omitzero"`
	// Sleeps is true when the call says that it waits.
	Sleeps bool `json:"sleeps,omitzero"`
}

const (
	// recentCalls is how many steps back a call is compared.
	recentCalls = 12
	// Calls with this likeness are variations of each other.
	alike = 70
	// Arguments up to shortArgs name a thing or an action. Longer ones carry content.
	shortArgs = 8
)

// isCheck is true for a call that is short enough to be a look at how something stands.
func (c *call) isCheck() bool { return c.Size <= int(checkSize) || c.Sleeps }

var checkSize int32 = 50

// readCall reads the event's arguments, and leaves their words in m.echo.
func (m *moment) readCall(tool string) (c call) {
	t := m.readArgs(tool)
	sleeps := m.text.Cues&text.Pause != 0
	if m.event.Args == nil {
		return c
	}
	name := xxh3.HashString(tool)
	c = call{
		Exact: uint32(text.Mix(name, t.Exact)) | 1, Loose: uint32(text.Mix(name, t.Loose)) | 1,
		Sketch: t.Sketch(), Size: t.Size, Sleeps: sleeps && t.Size <= 4*shortArgs,
	}
	recent := m.run.Trail.last(recentCalls)
	var previous *step
	for i := range recent {
		if recent[i].Call != 0 {
			c.Likeness = max(c.Likeness, c.Sketch.Likeness(&recent[i].Sketch))
		}
		if recent[i].Tool == tool {
			previous = &recent[i]
		}
	}

	subject, differing, given, reuses := name, 0, 0, false
	for phrase := range t.Phrases {
		var shape uint64
		size := 0
		for _, w := range phrase {
			if w.Kind == text.Key || w.Kind == text.Plain {
				shape = text.Mix(shape, w.Hash)
			}
			if w.Kind == text.Plain {
				size += int(w.Size)
			}
		}
		if size > 0 && !m.knowsPhrase(shape, passed) {
			c.NewPhrases += size
			m.learnPhrase(shape, passed)
		}
	}
	for _, w := range t.Words {
		if c.Figures += w.Value; w.Kind == text.Key {
			continue
		}
		if w.Kind == text.Figure || w.Kind == text.Plain && (w.Alone || t.Size <= shortArgs) {
			subject += w.Hash
		}
		unused := !m.knowsWord(w.Hash, passed)
		if unused {
			m.learnWord(w.Hash, passed)
			c.NewName = c.NewName || w.Alone && w.Kind == text.Plain
			if w.Kind == text.Plain {
				c.NewWords += int(w.Size)
			} else {
				c.NewFigures, c.NewValue = c.NewFigures+1, max(c.NewValue, w.Value)
			}
		}
		if t.Size > listedArgs || !unused && (!c.Sketch.Has(w) || previous != nil && previous.Sketch.Has(w)) {
			continue
		}
		reuses = reuses || !unused && !w.Alone
		if differing++; (unused || !recent.passed(tool, w)) && m.knowsWord(w.Hash, told) {
			given++
		}
	}
	c.Subject, c.Item = uint32(text.Mix(subject, 0)), given > 0 && 2*given >= differing && (c.Size <= 2*shortArgs || c.Likeness >= alike/2)
	c.Prose = t.Cues&text.Code == 0
	c.Reworded = c.Prose && c.Size > shortArgs && !c.NewName && c.NewFigures == 0 && c.NewPhrases > 0 &&
		(c.NewWords == 0 || (reuses || t.Size > listedArgs) && c.NewWords*100 <= c.Size*int(rewordedNew))
	return c
}

var rewordedNew int32 = 40

// isNewInput is true for a call that is about something else than the calls before it.
func (c *call) isNewInput() bool {
	return c.Size >= shortArgs && (c.NewWords*2 >= c.Size || c.NewWords > 0 && c.Likeness < 25)
}

// listedArgs is the size of the longest arguments that are searched for an item of a list.
const listedArgs = 160

// readArgs puts the words of the tool's name and of its arguments into m.echo.
func (m *moment) readArgs(tool string) *text.Text {
	t := &m.text
	t.ReadPlain(tool)
	cues := t.Cues
	m.addEcho()
	t.ReadArgs(m.event.Args, m.config.omitFromArgs(&m.tool))
	t.Cues |= cues
	m.addEcho()
	return t
}

func (m *moment) addEcho() {
	for _, w := range m.text.Words {
		m.echo.add(shortHash(w))
	}
}
