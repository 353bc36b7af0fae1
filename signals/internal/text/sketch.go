package text

import (
	"encoding/binary"
	"math/bits"
)

// Sketch stands for a set of words, well enough to say how alike two sets are.
// It is a one-permutation MinHash with a byte for each bin.
type Sketch [32]byte

// Sketch returns the sketch of the text's words, field names apart.
func (t *Text) Sketch() (s Sketch) {
	var highest [len(s)]uint32
	for _, w := range t.Words {
		if bin, rank := place(w); w.Kind != Key {
			highest[bin] = max(highest[bin], rank)
		}
	}
	for bin, rank := range highest {
		if rank != 0 {
			s[bin] = tag(rank)
		}
	}
	return s
}

func place(w Word) (bin uint64, rank uint32) {
	h := Mix(w.Hash, 0)
	return h >> 32 % uint64(len(Sketch{})), uint32(h) | 1
}

func tag(rank uint32) byte { return max(byte(rank>>1), 1) }

// Has reports whether the word is one of those that stand for the set. In a set of a few words, most are.
func (s *Sketch) Has(w Word) bool {
	bin, rank := place(w)
	return s[bin] == tag(rank)
}

// Likeness estimates the per cent of words that two sets have in common. Two empty sets are alike.
func (s *Sketch) Likeness(other *Sketch) int {
	differing, used := 0, 0
	for i := 0; i < len(s); i += 8 {
		a, b := binary.LittleEndian.Uint64(s[i:]), binary.LittleEndian.Uint64(other[i:])
		differing, used = differing+nonZeroBytes(a^b), used+nonZeroBytes(a|b)
	}
	if used == 0 {
		return 100
	}
	return 100 * (used - differing) / used
}

func nonZeroBytes(x uint64) int { return bits.OnesCount64((x&^highs + 0x7f*ones | x) & highs) }
