package text

import "encoding/binary"

// EightBytes returns the first eight bytes of s as one number, the first lowest, with zeros for those that s lacks.
func EightBytes(s []byte) uint64 {
	if len(s) >= 8 {
		return binary.LittleEndian.Uint64(s)
	}
	var padded [8]byte
	copy(padded[:], s)
	return binary.LittleEndian.Uint64(padded[:])
}
