// Package pack holds a struct as a few bytes with no pointers in them, for as long as it is not in use.
//
// It leaves out the fields' names, every zero and each repeat of a string. So only the process that packed the
// bytes can read them, and they are never stored. A field tagged pack:"-" comes back as zero.
//
// It reaches fields by their offsets, because a large fleet packs and unpacks a run for each
// event, and with reflect.Value that costs more than judging the event.
package pack

import (
	"math"
	"reflect"
	"time"
	"unsafe"
)

// Codec packs values of one type. Goroutines may share it.
type Codec[T any] struct{ coder }

// For returns the codec of a type. It panics if the type holds an interface, a function or a channel.
func For[T any]() Codec[T] { return Codec[T]{coderFor(reflect.TypeFor[T]())} }

// Append appends a value to b. It leaves out the known strings, which Read has to be given again.
func (c Codec[T]) Append(b []byte, value *T, known ...string) []byte {
	buffer := open(b, known)
	c.write(buffer, unsafe.Pointer(value))
	return buffer.close()
}

// Read replaces a value with what Append wrote, and returns the bytes after that. It keeps none of b.
// It writes into the slices that the value has already, so nothing else may refer to those.
func (c Codec[T]) Read(b []byte, value *T, known ...string) (rest []byte) {
	buffer := open(b, known)
	c.read(buffer, unsafe.Pointer(value))
	return buffer.close()
}

type coder struct {
	write, read func(*buffer, unsafe.Pointer)
}

func coderFor(t reflect.Type) coder {
	if t == reflect.TypeFor[time.Time]() {
		return coderOf((*buffer).putTime, (*buffer).time)
	}
	switch t.Kind() {
	case reflect.Bool, reflect.Int8, reflect.Uint8:
		return numberCoder[uint8]()
	case reflect.Int16, reflect.Uint16:
		return numberCoder[uint16]()
	case reflect.Int32:
		return numberCoder[uint32]()
	case reflect.Int64, reflect.Uint64:
		return numberCoder[uint64]()
	case reflect.Int, reflect.Uint:
		return numberCoder[uint]()
	case reflect.Uint32, reflect.Float32:
		// These are mostly hashes, which would take five bytes as a varint.
		return coderOf((*buffer).putFixed, (*buffer).fixed)
	case reflect.Float64:
		return coderOf(
			func(b *buffer, f float64) { b.putNumber(math.Float64bits(f)) },
			func(b *buffer) float64 { return math.Float64frombits(b.number()) })
	case reflect.String:
		return coderOf((*buffer).putString, (*buffer).string)
	case reflect.Pointer:
		return pointerCoder(t)
	case reflect.Slice:
		return sliceCoder(t)
	case reflect.Map:
		return mapCoder(t)
	case reflect.Array:
		items := itemsCoder(t.Elem())
		length := t.Len()
		return coder{
			func(b *buffer, p unsafe.Pointer) { items.write(b, p, length) },
			func(b *buffer, p unsafe.Pointer) { items.read(b, p, length) },
		}
	case reflect.Struct:
		return structCoder(t)
	}
	panic("pack: cannot pack a " + t.String())
}

func coderOf[T any](put func(*buffer, T), get func(*buffer) T) coder {
	return coder{
		func(b *buffer, p unsafe.Pointer) { put(b, *(*T)(p)) },
		func(b *buffer, p unsafe.Pointer) { *(*T)(p) = get(b) },
	}
}

// numberCoder takes a negative number, which is rare, for a large one.
func numberCoder[T uint8 | uint16 | uint32 | uint64 | uint]() coder {
	return coder{
		func(b *buffer, p unsafe.Pointer) { b.putNumber(uint64(*(*T)(p))) },
		func(b *buffer, p unsafe.Pointer) { *(*T)(p) = T(b.number()) },
	}
}
