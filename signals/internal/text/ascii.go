package text

import (
	"math/bits"

	shared "github.com/unloop/unloop/internal/text"
)

// These read eight bytes at a time, since a branch for each byte was most of the cost of judging a step.

const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

// letters returns the ASCII letters that s starts with, at most eight, in lower case, and their number.
func letters(s []byte) (lower uint64, n int) {
	x := shared.EightBytes(s) | ' '*ones
	low := x &^ highs
	isLetter := (low + (0x80-'a')*ones) &^ (low + (0x7f-'z')*ones) &^ x
	n = bits.TrailingZeros64(^isLetter&highs) / 8
	return x &^ (^uint64(0) << (8 * n)), n
}

// spaces returns how far to skip from a separator: past it and the indent after it.
func spaces(s []byte) int {
	return 1 + bits.TrailingZeros64(shared.EightBytes(s[1:])^' '*ones)/8
}
