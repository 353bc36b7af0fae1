package pack

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/unloop/unloop/internal/text"
)

type buffer struct {
	data []byte
	// read is how much of the data has been read.
	read int
	// strings are the first ones met, and second and nanosecond those of the last time.
	strings            []string
	second, nanosecond int64
}

const maxSharedStrings = 64

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func open(data []byte, known []string) *buffer {
	b := buffers.Get().(*buffer)
	b.data, b.strings = data, append(b.strings, known...)
	return b
}

func (b *buffer) close() []byte {
	defer buffers.Put(b)
	data := b.data[b.read:]
	*b = buffer{strings: b.strings[:0]}
	return data
}

func (b *buffer) take(size int) []byte {
	b.read += size
	return b.data[b.read-size : b.read]
}

func (b *buffer) putNumber(n uint64) { b.data = binary.AppendUvarint(b.data, n) }

func (b *buffer) number() uint64 {
	n, size := binary.Uvarint(b.data[b.read:])
	b.read += size
	return n
}

func (b *buffer) putSigned(n int64) { b.data = binary.AppendVarint(b.data, n) }

func (b *buffer) signed() int64 {
	n, size := binary.Varint(b.data[b.read:])
	b.read += size
	return n
}

func (b *buffer) putFixed(n uint32) { b.data = binary.LittleEndian.AppendUint32(b.data, n) }
func (b *buffer) fixed() uint32     { return binary.LittleEndian.Uint32(b.take(4)) }

// putString writes twice the length and the bytes, or else an odd number that names an earlier string.
func (b *buffer) putString(s string) {
	if i := slices.Index(b.strings, s); i >= 0 {
		b.putNumber(uint64(2*i + 1))
		return
	}
	b.putNumber(uint64(2 * len(s)))
	b.data = append(b.data, b.share(s)...)
}

func (b *buffer) string() string {
	n := int(b.number())
	if n%2 == 1 {
		return b.strings[n/2]
	}
	return b.share(string(b.take(n / 2)))
}

func (b *buffer) share(s string) string {
	if len(b.strings) < maxSharedStrings {
		b.strings = append(b.strings, s)
	}
	return s
}

// putTime writes the distance from the last time. Like JSON, it keeps only the offset of the zone.
func (b *buffer) putTime(t time.Time) {
	_, offset := t.Zone()
	b.putSigned(t.Unix() - b.second)
	b.putSigned(int64(t.Nanosecond()) - b.nanosecond)
	b.putSigned(int64(offset))
	b.second, b.nanosecond = t.Unix(), int64(t.Nanosecond())
}

func (b *buffer) time() time.Time {
	b.second += b.signed()
	b.nanosecond += b.signed()
	t := time.Unix(b.second, b.nanosecond)
	if offset := b.signed(); offset != 0 {
		return t.In(time.FixedZone("", int(offset)))
	}
	return t.UTC()
}

// putSparse writes a bit for each byte and then the bytes that are not zero, unless the bytes themselves are shorter.
func (b *buffer) putSparse(memory []byte) {
	start, maskBytes := len(b.data), (len(memory)+7)/8
	most := 1 + maskBytes + len(memory)
	b.data = slices.Grow(b.data, most)
	room := b.data[start : start+most]
	masks, kept, n := room[1:1+maskBytes], room[1+maskBytes:], 0
	for i := range masks {
		masks[i] = nonZeroBytes(text.EightBytes(memory[8*i:]))
		n += bits.OnesCount8(masks[i])
	}
	if maskBytes+n >= len(memory) {
		b.data = append(append(b.data, 0), memory...)
		return
	}
	room[0], n = 1, 0
	for i := 0; i < len(masks); i += 8 {
		for set := text.EightBytes(masks[i:]); set != 0; set &= set - 1 {
			kept[n], n = memory[8*i+bits.TrailingZeros64(set)], n+1
		}
	}
	b.data = b.data[:start+1+maskBytes+n]
}

// nonZeroBytes returns a bit for each byte of x.
func nonZeroBytes(x uint64) byte {
	const low, gather = 0x7f7f7f7f7f7f7f7f, 0x0102040810204080
	return byte((((x&low + low) | x) &^ low >> 7) * gather >> 56)
}

func (b *buffer) sparse(memory []byte) {
	if b.number() == 0 {
		copy(memory, b.take(len(memory)))
		return
	}
	clear(memory)
	masks := b.take((len(memory) + 7) / 8)
	kept, n := b.data[b.read:], 0
	for i := 0; i < len(masks); i += 8 {
		for set := text.EightBytes(masks[i:]); set != 0; set &= set - 1 {
			memory[8*i+bits.TrailingZeros64(set)], n = kept[n], n+1
		}
	}
	b.read += n
}
