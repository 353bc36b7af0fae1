package text

// Sketch stands for a set of words, well enough to say how alike two sets are.
// It is a one-permutation MinHash with a byte for each bin.
type Sketch [24]byte

// Sketch returns the sketch of the text's words, field names apart.
func (t *Text) Sketch() (s Sketch) {
	var least [len(s)]uint32
	for _, w := range t.Words {
		if bin, rank, tag := place(w); w.Kind != Key && (least[bin] == 0 || rank < least[bin]) {
			least[bin], s[bin] = rank, tag
		}
	}
	return s
}

func place(w Word) (bin uint64, rank uint32, tag byte) {
	h := Mix(w.Hash, 0)
	return h >> 32 * uint64(len(Sketch{})) >> 32, uint32(h) | 1, max(byte(h>>1), 1)
}

// Has reports whether the word is one of those that stand for the set. In a set of a few words, most are.
func (s *Sketch) Has(w Word) bool {
	bin, _, tag := place(w)
	return s[bin] == tag
}

// Likeness estimates the per cent of words that two sets have in common. Two empty sets are alike.
func (s *Sketch) Likeness(other *Sketch) int {
	same, used := 0, 0
	for i := range s {
		if s[i]|other[i] != 0 {
			used++
			if s[i] == other[i] {
				same++
			}
		}
	}
	if used == 0 {
		return 100
	}
	return 100 * same / used
}
