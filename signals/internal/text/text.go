// Package text reads arguments, results and messages as hashed words and phrases.
// What it reports never depends on JSON's key order, spacing or escapes.
package text

import (
	"regexp"

	"github.com/valyala/fastjson"
	"github.com/zeebo/xxh3"
)

// Kind says how much a word can tell.
type Kind uint8

// The kinds of word.
const (
	Plain  Kind = iota // letters
	Figure             // holds a digit: a count, a date, a numbered name
	Noise              // differs from one call to the next by itself: a clock, a duration, a pid, an opaque id
	Handle             // a reference that a page hands out anew each time: [27], ref=e27
	Key                // part of a JSON field's name
)

// Word is a run of letters and digits, or one character of a script that has no spaces.
type Word struct {
	Hash uint64
	// Value is a number's digits.
	Value int32
	traits
}

// traits are apart from Word because Go keeps only a struct of up to four fields in registers.
type traits struct {
	Kind Kind
	// Size is 2 for a word and 1 for a character, so that a sentence is about as long in any script.
	Size uint8
	// Alone is true when the word is all of a value, or one of two: a name, and not part of a text.
	Alone bool
	// Measures is true for a number that is an amount, and not the name of something.
	Measures bool
}

func newWord(hash uint64, kind Kind, size uint8) Word {
	return Word{Hash: hash, traits: traits{Kind: kind, Size: size}}
}

// Volatile is true for a word that is never news.
func (w Word) Volatile() bool { return w.Kind == Noise || w.Kind == Handle }

// Text is one reading. Its zero value is ready, and it can be used again.
type Text struct {
	Words []Word
	// ends are the positions in Words at which phrases end.
	ends        []int32
	phraseStart int
	// Size is the length in half words, field names apart.
	Size int
	Cues Cues
	// Exact is the same for equal JSON values. Loose also overlooks case, white space and the quotes around a number.
	Exact, Loose uint64

	omit   Omit
	isArgs bool
	// The second parser reads JSON inside a string.
	parsers         [2]fastjson.Parser
	scratch, folded []byte
}

// Omit names what a reading leaves out.
type Omit struct {
	Fields [2][]string
	Masks  [2][]*regexp.Regexp
}

// Phrases yields the text in pieces that stay the same when the text around them changes.
func (t *Text) Phrases(yield func([]Word) bool) {
	var start int32
	for _, end := range t.ends {
		if !yield(t.Words[start:end]) {
			return
		}
		start = end
	}
}

// ReadPlain reads text that is not JSON.
func (t *Text) ReadPlain(s string) {
	t.reset(Omit{}, false)
	t.scratch = append(t.scratch[:0], s...)
	t.readString(t.scratch, field{})
	t.Exact = xxh3.HashString(s)
}

func (t *Text) reset(omit Omit, isArgs bool) {
	t.Words, t.ends, t.omit, t.isArgs, t.phraseStart = t.Words[:0], t.ends[:0], omit, isArgs, 0
	t.Size, t.Cues, t.Exact, t.Loose = 0, 0, 0, 0
}

// Mix folds b into the hash a. Order matters.
func Mix(a, b uint64) uint64 {
	h := (a<<23 | a>>41 ^ b) * 0x9e3779b97f4a7c15
	return h ^ h>>29 + 1
}
