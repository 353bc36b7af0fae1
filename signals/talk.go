package signals

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/signals/internal/text"
)

// chatter follows the messages since the last step or request. They have a score of their own.
type chatter struct {
	Score int32 `json:"score,omitzero"`
	// Seqs are the latest of them.
	Seqs []int64 `json:"seqs,omitempty"`
}

const (
	maxTalkSeqs = 16
	// With more output tokens than emptyTokens, a message without text was not empty: its text was left out.
	emptyTokens = 16
)

// What a message costs that follows another.
var (
	repeatedMessage = costing(80)
	idleMessage     = costing(50) // put together from words that have been said
	thinMessage     = costing(20) // with a new figure or a few new words
)

func (m *moment) observeMessage() {
	c, w := &m.run.Talk, m.weighMessage()
	// The first message after a step or a request is the answer to it.
	if len(c.Seqs) == 0 {
		w.cost = 0
	}
	if w.keep < 100 && len(c.Seqs) > 0 {
		m.credit = 1
	}
	c.Score = min(c.Score*w.keep/100+w.cost, 1<<20)
	c.Seqs = append(c.Seqs[max(0, len(c.Seqs)+1-maxTalkSeqs):], m.event.Seq)
	m.noteContext()
	m.talked = w.cost > 0
}

func (m *moment) weighMessage() weight {
	e, t := m.event, &m.text
	t.ReadPlain(e.Text)
	if e.Text == "" && e.OutputTokens > emptyTokens {
		return keeping(100)
	}
	// Many actors may each say "agreed" once.
	actor := xxh3.HashString(e.Actor)
	spoke := m.tally(m.inEpoch(actor)) > 0
	newWords, newFigures, newPhrases := 0, 0, 0
	for phrase := range t.Phrases {
		var hash uint64
		for _, w := range phrase {
			if w.Volatile() {
				continue
			}
			if hash = text.Mix(hash, w.Hash); m.knowsWord(w.Hash, said) || !m.echo.add(shortHash(w)) {
				continue
			}
			if m.learnWord(w.Hash, said); w.Kind == text.Plain {
				newWords += int(w.Size)
			} else {
				newFigures += int(w.Size)
			}
		}
		if !m.knowsPhrase(hash, said) {
			newPhrases += len(phrase)
			m.learnPhrase(hash, said)
		}
	}
	m.noteMessage(t.Exact)
	switch {
	case !spoke:
		return keeping(100)
	case newWords+newFigures >= 4*oneWord || newPhrases > shortMessage:
		return littleNews
	case newPhrases == 0:
		return repeatedMessage
	case newFigures > 0 || newWords > 2*oneWord:
		return thinMessage
	}
	return idleMessage
}

// talk finds a run that speaks again and again, says nothing new and calls no tool.
func talk(m *moment) *Finding {
	c, limits := &m.run.Talk, m.config.NoProgress
	if !m.talked || limits.Warn == 0 || c.Score < points(limits.Warn) {
		return nil
	}
	return &Finding{
		Reason: event.NoProgress, Kind: "talk", Grave: limits.Stop > 0 && c.Score >= points(limits.Stop),
		Evidence: event.Evidence{
			Summary: fmt.Sprintf("The last %d messages called no tool and said next to nothing new.", len(c.Seqs)),
			Seqs:    append([]int64(nil), c.Seqs...), Count: float64(len(c.Seqs)),
		},
	}
}
