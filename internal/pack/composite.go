package pack

import (
	"math/bits"
	"reflect"
	"unsafe"
)

func valueAt(t reflect.Type, p unsafe.Pointer) reflect.Value { return reflect.NewAt(t, p).Elem() }

func memoryAt(p unsafe.Pointer, size uintptr) []byte { return unsafe.Slice((*byte)(p), size) }

func pointerCoder(t reflect.Type) coder {
	target := coderFor(t.Elem())
	return coder{
		func(b *buffer, p unsafe.Pointer) {
			if to := *(*unsafe.Pointer)(p); to == nil {
				b.putNumber(0)
			} else {
				b.putNumber(1)
				target.write(b, to)
			}
		},
		func(b *buffer, p unsafe.Pointer) {
			var to unsafe.Pointer
			if b.number() == 1 {
				to = reflect.New(t.Elem()).UnsafePointer()
				target.read(b, to)
			}
			*(*unsafe.Pointer)(p) = to
		},
	}
}

// items is a coder for the items of an array or a slice.
type items struct {
	write, read func(b *buffer, first unsafe.Pointer, length int)
}

func itemsCoder(t reflect.Type) items {
	size := t.Size()
	memory := func(first unsafe.Pointer, length int) []byte { return memoryAt(first, size*uintptr(length)) }
	switch t.Kind() {
	case reflect.Uint16, reflect.Uint32:
		return items{
			func(b *buffer, first unsafe.Pointer, length int) { b.data = append(b.data, memory(first, length)...) },
			func(b *buffer, first unsafe.Pointer, length int) {
				copy(memory(first, length), b.take(int(size)*length))
			},
		}
	case reflect.Uint8, reflect.Uint64:
		// Sketches and Bloom filters, many of whose bytes are zero.
		return items{
			func(b *buffer, first unsafe.Pointer, length int) { b.putSparse(memory(first, length)) },
			func(b *buffer, first unsafe.Pointer, length int) { b.sparse(memory(first, length)) },
		}
	}
	each := func(visit func(*buffer, unsafe.Pointer)) func(*buffer, unsafe.Pointer, int) {
		return func(b *buffer, first unsafe.Pointer, length int) {
			for i := range uintptr(length) {
				visit(b, unsafe.Add(first, i*size))
			}
		}
	}
	item := coderFor(t)
	return items{each(item.write), each(item.read)}
}

// slice is how Go lays out every slice.
type slice struct {
	first            unsafe.Pointer
	length, capacity int
}

func sliceCoder(t reflect.Type) coder {
	items := itemsCoder(t.Elem())
	return coder{
		func(b *buffer, p unsafe.Pointer) {
			s := (*slice)(p)
			b.putNumber(uint64(s.length))
			items.write(b, s.first, s.length)
		},
		func(b *buffer, p unsafe.Pointer) {
			s, length := (*slice)(p), int(b.number())
			if length > s.capacity {
				*s = slice{}
				valueAt(t, p).Grow(length)
			}
			s.length = length
			items.read(b, s.first, length)
		},
	}
}

func mapCoder(t reflect.Type) coder {
	keys, values := coderFor(t.Key()), coderFor(t.Elem())
	return coder{
		func(b *buffer, p unsafe.Pointer) {
			m, key, value := valueAt(t, p), reflect.New(t.Key()), reflect.New(t.Elem())
			b.putNumber(uint64(m.Len()))
			for entries := m.MapRange(); entries.Next(); {
				key.Elem().SetIterKey(entries)
				value.Elem().SetIterValue(entries)
				keys.write(b, key.UnsafePointer())
				values.write(b, value.UnsafePointer())
			}
		},
		func(b *buffer, p unsafe.Pointer) {
			m := reflect.MakeMap(t)
			for range b.number() {
				key, value := reflect.New(t.Key()), reflect.New(t.Elem())
				keys.read(b, key.UnsafePointer())
				values.read(b, value.UnsafePointer())
				m.SetMapIndex(key.Elem(), value.Elem())
			}
			valueAt(t, p).Set(m)
		},
	}
}

type field struct {
	coder
	of           reflect.Type
	offset, size uintptr
	leftOut      bool
}

// structCoder writes a bit for each field, and then the fields that are not zero.
func structCoder(t reflect.Type) coder {
	var fields []field
	for f := range t.Fields() {
		next := field{of: f.Type, offset: f.Offset, size: f.Type.Size(), leftOut: f.Tag.Get("pack") == "-"}
		if !next.leftOut {
			next.coder = coderFor(f.Type)
		}
		fields = append(fields, next)
	}
	if len(fields) > 64 {
		panic("pack: too many fields in " + t.String())
	}
	all := uint64(1)<<len(fields) - 1
	return coder{
		func(b *buffer, p unsafe.Pointer) {
			var filled uint64
			for i := range fields {
				if f := &fields[i]; !f.leftOut && !f.isZero(p) {
					filled |= 1 << i
				}
			}
			b.putNumber(filled)
			for ; filled != 0; filled &= filled - 1 {
				f := &fields[bits.TrailingZeros64(filled)]
				f.write(b, unsafe.Add(p, f.offset))
			}
		},
		func(b *buffer, p unsafe.Pointer) {
			filled := b.number()
			for empty := all &^ filled; empty != 0; empty &= empty - 1 {
				if f := &fields[bits.TrailingZeros64(empty)]; !f.isZero(p) {
					valueAt(f.of, unsafe.Add(p, f.offset)).SetZero()
				}
			}
			for ; filled != 0; filled &= filled - 1 {
				f := &fields[bits.TrailingZeros64(filled)]
				f.read(b, unsafe.Add(p, f.offset))
			}
		},
	}
}

var zeros [4 << 10]byte

// isZero may miss a zero that is spelled otherwise in memory, which only takes more room.
func (f *field) isZero(parent unsafe.Pointer) bool {
	switch p := unsafe.Add(parent, f.offset); f.size {
	case 1:
		return *(*[1]byte)(p) == [1]byte{}
	case 4:
		return *(*[4]byte)(p) == [4]byte{}
	case 8:
		return *(*[8]byte)(p) == [8]byte{}
	case 16:
		return *(*[16]byte)(p) == [16]byte{}
	default:
		return string(memoryAt(p, f.size)) == string(zeros[:min(f.size, uintptr(len(zeros)))])
	}
}
