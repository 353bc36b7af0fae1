package text

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
)

const longestName = 200

// readArgument notes what only matters in a call: how the value is spelled, and whether it is a name, prose or code.
func (t *Text) readArgument(s []byte, words []Word) hashes {
	isSpaceOrWide := func(c byte) bool { return c <= ' ' || c >= utf8.RuneSelf }
	if len(words) <= 2 || len(s) <= longestName && !slices.ContainsFunc(s, isSpaceOrWide) {
		for i := range words {
			words[i].Alone = true
		}
	} else if bytes.ContainsAny(s, `=(){}[]<>|&_/\$`) {
		t.Cues |= Code
	}
	return hashes{xxh3.Hash(s), t.looseHash(s)}
}

func (t *Text) looseHash(s []byte) uint64 {
	// A stray byte becomes a replacement character, which takes three.
	folded, n := slices.Grow(t.folded[:0], 3*len(s))[:3*len(s)], 0
	for i := 0; i < len(s); i++ {
		if c := s[i]; c < utf8.RuneSelf {
			if folded[n] = c | classes[c]&letter*' '; c > ' ' {
				n++
			}
			continue
		}
		r, size := utf8.DecodeRune(s[i:])
		if i += size - 1; !unicode.IsSpace(r) {
			n += utf8.EncodeRune(folded[n:], unicode.ToLower(r))
		}
	}
	t.folded = folded
	return xxh3.Hash(folded[:n])
}
