package signals

import (
	"github.com/zeebo/xxh3"

	"github.com/unloop/unloop/signals/internal/text"
)

// call is what a call tries, compared with what the run has tried before.
type call struct {
	// Exact and Loose name the tool and its arguments, as text.Text does. They are 0 if the arguments are unknown.
	Exact  uint32      `json:"exact,omitzero"`
	Loose  uint32      `json:"loose,omitzero"`
	Sketch text.Sketch `json:"sketch"`
	// Subject stands for what the call is about, however its free text is worded.
	Subject uint32 `json:"subject,omitzero"`
	Size    int    `json:"size,omitzero"`
	// Figures is the sum of the numbers in the arguments.
	Figures int32 `json:"figures,omitzero"`
	// Prose is false for a program or a command. Sleeps is true when the call says that it waits.
	Prose  bool `json:"prose,omitzero"`
	Sleeps bool `json:"sleeps,omitzero"`

	// These are what no earlier call has passed. NewValue is the largest of the figures.
	NewWords   int   `json:"new_words,omitzero"`
	NewPhrases int   `json:"new_phrases,omitzero"`
	NewFigures int   `json:"new_figures,omitzero"`
	NewValue   int32 `json:"new_value,omitzero"`
	// NewName is true when a new word is a value by itself, such as another addressee.
	NewName bool `json:"new_name,omitzero"`

	// Likeness is to the most alike of the recent calls.
	Likeness int `json:"likeness,omitzero"`
	// Item is true when the call differs from the tool's last by something that the run was told: the next of a list.
	Item bool `json:"item,omitzero"`
	// Reworded is true for prose that is put together anew from the words of earlier calls.
	Reworded bool `json:"reworded,omitzero"`
}

func (c *call) isVariation() bool { return c.Likeness >= alike }
func (c *call) isCheck() bool     { return c.Size <= checkArgs || c.Sleeps }

// isNumbered is true for a call that is new only by a figure.
func (c *call) isNumbered() bool { return c.NewFigures > 0 && c.NewPhrases == 0 }

// isRetelling is true for a long request that is mostly made of earlier ones.
func (c *call) isRetelling() bool {
	return c.Size > plentyOfWords && c.Likeness >= kindred && c.NewWords*3 <= c.Size
}

// isNewInput is true for a call that is about something else than the calls before it.
func (c *call) isNewInput() bool {
	return c.Size >= shortArgs && (c.NewWords*2 >= c.Size || c.NewWords > 0 && c.Likeness < related)
}

// readCall reads the event's arguments, and leaves their words in m.echo.
func (m *moment) readCall(tool toolName) call {
	t := m.readArgs(tool)
	if m.event.Args == nil {
		return call{}
	}
	name := xxh3.HashString(tool.String())
	c := call{
		Exact: uint32(text.Mix(name, t.Exact)) | 1, Loose: uint32(text.Mix(name, t.Loose)) | 1,
		Sketch: t.Sketch(), Subject: uint32(text.Mix(name+subject(t), 0)), Size: t.Size,
		Prose: t.Cues&text.Code == 0, Sleeps: t.Cues&text.Waits != 0 && t.Size <= 4*shortArgs,
	}
	m.findNew(&c, t)
	m.compare(&c, t, tool)
	return c
}

// readArgs puts the words of the tool's name and of its arguments into m.echo.
func (m *moment) readArgs(tool toolName) *text.Text {
	t := &m.text
	t.ReadPlain(tool.String())
	cues := t.Cues
	if t.NamesAWait() {
		cues |= text.Waits
	}
	m.echo.addAll(t.Words)
	t.ReadArgs(m.event.Args, m.config.omitFromArgs(&m.tool))
	t.Cues |= cues
	m.echo.addAll(t.Words)
	return t
}

func subject(t *text.Text) (sum uint64) {
	for _, w := range t.Words {
		if w.Kind == text.Figure || w.Kind == text.Plain && (w.Alone || t.Size <= shortArgs) {
			sum += w.Hash
		}
	}
	return sum
}

func (m *moment) findNew(c *call, t *text.Text) {
	for phrase := range t.Phrases {
		shape, size := uint64(0), 0
		for _, w := range phrase {
			c.Figures += w.Value
			if w.Kind == text.Key || w.Kind == text.Plain {
				shape = text.Mix(shape, w.Hash)
			}
			if w.Kind == text.Plain {
				size += int(w.Size)
			}
			if w.Kind == text.Key || m.knowsWord(w.Hash, passed) {
				continue
			}
			if m.learnWord(w.Hash, passed); w.Kind == text.Plain {
				c.NewWords, c.NewName = c.NewWords+int(w.Size), c.NewName || w.Alone
			} else {
				c.NewFigures, c.NewValue = c.NewFigures+1, max(c.NewValue, w.Value)
			}
		}
		if size > 0 && !m.knowsPhrase(shape, passed) {
			c.NewPhrases += size
			m.learnPhrase(shape, passed)
		}
	}
}

// compare sets what depends on the recent calls.
func (m *moment) compare(c *call, t *text.Text, tool toolName) {
	recent, last := m.run.Trail.last(recentSteps), &text.Sketch{}
	for i := range recent {
		if recent[i].Call != 0 {
			c.Likeness = max(c.Likeness, c.Sketch.Likeness(&recent[i].Sketch))
		}
		if recent[i].Tool == tool {
			last = &recent[i].Sketch
		}
	}
	// Of the words that differ from the last call's, given ones come from a request or a result, and reused ones from earlier calls.
	differing, given, reused := 0, 0, c.Size > longArgs
	for i := 0; i < len(t.Words) && c.Size <= longArgs; i++ {
		w := t.Words[i]
		if w.Kind == text.Key || last.Has(w) {
			continue
		}
		used := m.knowsWord(w.Hash, passed)
		if used && !c.Sketch.Has(w) {
			continue
		}
		differing, reused = differing+1, reused || used && !w.Alone
		if usedLately := used && recent.passed(tool, w); !usedLately && m.knowsWord(w.Hash, told) {
			given++
		}
	}
	c.Item = given > 0 && 2*given >= differing && (c.Size <= 2*shortArgs || c.Likeness >= kindred)
	sameSubject := !c.NewName && c.NewFigures == 0
	mostlyOldWords := c.NewWords == 0 || reused && c.NewWords*100 <= c.Size*40
	c.Reworded = c.Prose && c.Size > shortArgs && c.NewPhrases > 0 && sameSubject && mostlyOldWords
}
