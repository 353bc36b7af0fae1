package signals

import (
	"github.com/zeebo/xxh3"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/signals/internal/text"
)

// answer is what a result tells the run. Noise and words that echo the call are no part of it.
type answer struct {
	known bool
	// digest is the same for results that say the same, in any order. gist overlooks their figures too.
	digest, gist uint64
	// verbatim is digest with the echoes left in. It is steadier when long arguments share words with the result by chance.
	verbatim uint64
	size     int
	// echoed is the size of what only repeats the call.
	echoed int
	// news is the size of the phrases that the run has not met, and newWords that of the words, up to plentyOfWords.
	news, newWords int
	// figures counts the answer's figures, and newFigures those in phrases that are known but for them.
	figures, newFigures int
	// gauge is the sum of the amounts, and moved is true if one of them is new.
	gauge int32
	moved bool
	// volatile is true if it holds an id, a clock or the like.
	volatile bool
	cues     text.Cues
	// failed is by the status, or by the words of a short result.
	failed bool
}

// bare is true for a mere acknowledgement.
func (a *answer) bare() bool {
	return !a.failed && (a.size <= bareAnswer || a.size <= wordyAnswer && a.cues&(text.Accepted|text.Failure) == text.Accepted)
}

// confirms is true when the answer says that the thing is done, or is only a receipt.
func (a *answer) confirms() bool {
	return a.cues&(text.Accepted|text.Finished) != 0 || a.size == 0 && a.volatile
}

// empty is true when the call found nothing, or got only its own words back.
func (a *answer) empty() bool {
	return a.cues&(text.Nothing|text.Accepted) == text.Nothing || a.size == 0 && a.echoed > 0
}

func (m *moment) readAnswer() answer {
	e, t := m.event, &m.text
	a := answer{known: e.Result != nil, failed: e.Status == event.StatusError}
	if !a.known {
		return a
	}
	t.ReadResult(e.Result, m.config.omitFromResult(&m.tool))
	a.cues = t.Cues
	a.failed = a.failed || t.Cues&text.Failure != 0 && t.Size <= shortResult
	for words := range t.Phrases {
		m.readPhrase(words, &a)
	}
	// What was cut from a result may be where it differs.
	if e.ResultDigest != "" {
		cut := xxh3.HashString(e.ResultDigest)
		if a.digest, a.verbatim = a.digest+cut, a.verbatim+cut; m.tally(cut) == 0 {
			// Where next to nothing is left, as of an image, the digest is all there is to go by.
			if a.newFigures++; a.size <= bareAnswer {
				a.news = max(a.news, oneWord)
			}
		}
	}
	return a
}

// phrase holds the hashes of a phrase: with and without what echoes the call, and with and without figures.
type phrase struct {
	full, own, fullShape, ownShape uint64
	size, figures                  int
	measures                       bool
}

func (m *moment) readPhrase(words []text.Word, a *answer) {
	var p phrase
	for _, w := range words {
		if w.Kind == text.Noise {
			// An id is no news, but it may be the next call's subject, as a cursor is.
			m.learnWord(w.Hash, told)
			a.volatile = true
		}
		if w.Volatile() {
			continue
		}
		echoes := w.Kind != text.Key && m.echo.has(shortHash(w))
		p.full = text.Mix(p.full, w.Hash)
		switch {
		case w.Kind == text.Figure && !echoes:
			if p.own, p.figures = text.Mix(p.own, w.Hash), p.figures+1; w.Measures {
				a.gauge, p.measures = a.gauge+w.Value, true
			}
		case w.Kind == text.Figure:
			a.echoed += int(w.Size)
		case echoes:
			p.fullShape, a.echoed = text.Mix(p.fullShape, w.Hash), a.echoed+int(w.Size)
		default:
			p.own, p.fullShape, p.ownShape = text.Mix(p.own, w.Hash), text.Mix(p.fullShape, w.Hash), text.Mix(p.ownShape, w.Hash)
			if w.Kind == text.Plain {
				p.size += int(w.Size)
			}
		}
	}
	a.digest, a.gist, a.verbatim = a.digest+p.own, a.gist+p.ownShape, a.verbatim+p.full
	a.size, a.figures = a.size+p.size+2*p.figures, a.figures+p.figures

	if !m.knowsPhrase(p.full, told) {
		m.weighPhrase(&p, words, a)
	}
}

// weighPhrase counts and learns a phrase that the run has not read in just this form.
func (m *moment) weighPhrase(p *phrase, words []text.Word, a *answer) {
	isNews := false
	switch {
	case p.size+p.figures == 0, p.own != p.full && m.knowsPhrase(p.own, told):
	case p.size == 0, m.knowsPhrase(p.fullShape, shaped), p.ownShape != p.fullShape && m.knowsPhrase(p.ownShape, shaped):
		a.newFigures, a.moved = a.newFigures+p.figures, a.moved || p.measures
	default:
		a.news, isNews = a.news+p.size, true
	}
	// A sample stands for the words of running prose, which would fill the memory and seldom name an item.
	oneIn := uint64(1)
	if p.size >= proseLine && m.text.Size >= longProse {
		oneIn = 4
	}
	for _, w := range words {
		if w.Hash>>40&(oneIn-1) != 0 || w.Kind == text.Noise || w.Kind != text.Handle && m.echo.has(shortHash(w)) {
			continue
		}
		if isNews && a.newWords < plentyOfWords && w.Kind == text.Plain && !m.knowsWord(w.Hash, told) && !m.knowsWord(w.Hash, passed) {
			a.newWords = min(a.newWords+int(w.Size)*int(oneIn), plentyOfWords)
		}
		m.learnWord(w.Hash, told)
	}
	m.learnPhrase(p.full, told)
	m.learnPhrase(p.fullShape, shaped)
	if p.own != p.full {
		m.learnPhrase(p.own, told)
		m.learnPhrase(p.ownShape, shaped)
	}
}
