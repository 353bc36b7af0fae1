package signals

import "github.com/unloop/unloop/signals/internal/text"

// wordSet is a set of words by 16 bits of their hashes.
type wordSet struct {
	bits    [1 << 16 / 64]uint64
	members []uint16
}

func shortHash(w text.Word) uint16 { return uint16(w.Hash * 0x9e3779b97f4a7c15 >> 48) }

func (s *wordSet) has(h uint16) bool { return s.bits[h/64]>>(h%64)&1 != 0 }

// add reports whether the word is new to the set.
func (s *wordSet) add(h uint16) bool {
	if s.has(h) {
		return false
	}
	s.bits[h/64] |= 1 << (h % 64)
	s.members = append(s.members, h)
	return true
}

func (s *wordSet) clear() {
	for _, h := range s.members {
		s.bits[h/64] = 0
	}
	s.members = s.members[:0]
}

func (s *wordSet) addAll(words []text.Word) {
	for _, w := range words {
		s.add(shortHash(w))
	}
}
