package text

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/valyala/fastjson"
	"github.com/zeebo/xxh3"
)

// field is what an object's key says about its value.
type field struct {
	// name is the key's hash, or 0 outside an object.
	name uint64
	// cues hold only if the value is not empty, zero or false.
	cues Cues
	// last holds the cues of the key's last word.
	last Cues
}

// hashes are a value's Exact and Loose.
type hashes [2]uint64

func (h hashes) mix(other hashes) hashes { return hashes{Mix(h[0], other[0]), Mix(h[1], other[1])} }

// ReadArgs reads a call's arguments.
func (t *Text) ReadArgs(value []byte, omit Omit) {
	t.reset(omit, true)
	h := t.readJSON(value)
	t.Exact, t.Loose = h[0], h[1]
}

// ReadResult reads a tool's result. It sets neither Exact nor Loose.
func (t *Text) ReadResult(value []byte, omit Omit) {
	t.reset(omit, false)
	t.readJSON(value)
}

func (t *Text) readJSON(data []byte) hashes {
	value, err := t.parsers[0].ParseBytes(data)
	if err != nil {
		return t.readString(data, field{})
	}
	// Model APIs pass an object or an array inside a string.
	if s := value.GetStringBytes(); len(s) > 0 && (s[0] == '{' || s[0] == '[') {
		if inner, err := t.parsers[1].ParseBytes(s); err == nil {
			value = inner
		}
	}
	return t.readValue(value, field{})
}

func (t *Text) readValue(v *fastjson.Value, f field) hashes {
	switch v.Type() {
	case fastjson.TypeString:
		return t.readString(v.GetStringBytes(), f)
	case fastjson.TypeObject:
		return t.readObject(v.GetObject(), f)
	case fastjson.TypeArray:
		return t.readArray(v.GetArray(), f)
	}
	t.scratch = v.MarshalTo(t.scratch[:0])
	// 1, 1.0 and 1e0 are one number. Whole numbers are left alone, since a float would round long ids.
	if v.Type() == fastjson.TypeNumber && bytes.ContainsAny(t.scratch, ".eE") && math.Abs(v.GetFloat64()) < 1<<53 {
		t.scratch = strconv.AppendFloat(t.scratch[:0], v.GetFloat64(), 'f', -1, 64)
	}
	h := t.readString(t.scratch, f)
	h[0]++
	return h
}

func (t *Text) readObject(object *fastjson.Object, f field) hashes {
	h := hashes{'{', '{'}
	object.Visit(func(name []byte, value *fastjson.Value) {
		t.Cues |= f.cues
		if slices.Contains(t.omit.Fields[0], string(name)) || slices.Contains(t.omit.Fields[1], string(name)) {
			return
		}
		key := t.readKey(name)
		// A sum, so that the members' order is lost.
		member := hashes{key.name, key.name}.mix(t.readValue(value, key))
		h[0], h[1] = h[0]+member[0], h[1]+member[1]
	})
	return h
}

func (t *Text) readArray(items []*fastjson.Value, f field) hashes {
	if len(items) > 0 {
		t.Cues |= f.cues
	} else if f.cues&Failure == 0 {
		t.Cues |= Nothing
	}
	h := hashes{'[', '['}
	for _, item := range items {
		h = h.mix(t.readValue(item, field{last: f.last}))
	}
	return h
}

// readKey adds a key as a phrase. One that holds a digit is data, as in a map by id.
func (t *Text) readKey(name []byte) field {
	start, cues := len(t.Words), t.Cues
	t.split(name)
	f := field{name: xxh3.Hash(name)}
	for i := start; i < len(t.Words); i++ {
		w := &t.Words[i]
		cue := cueOf(w.Hash)
		f.cues, f.last = f.cues|cue&^(internalCues|Nothing), cue
		if w.Kind == Plain {
			w.Kind, t.Size = Key, t.Size-int(w.Size)
		}
	}
	if bytes.HasSuffix(name, []byte("_s")) {
		f.last = namesNoise // seconds
	}
	t.Cues = cues
	return f
}

// A value of up to shortValue bytes, such as "low" or 12, is a fact only together with its key.
const shortValue = 16

func (t *Text) readString(s []byte, f field) hashes {
	for _, masks := range t.omit.Masks {
		for _, mask := range masks {
			s = mask.ReplaceAllLiteral(s, nil)
		}
	}
	if f.name != 0 && len(s) <= shortValue {
		t.Words = append(t.Words, newWord(f.name, Key, 0))
	}
	start := len(t.Words)
	t.split(s)
	words := t.Words[start:]
	if t.Cues |= cuesAtEdges(words); len(words) > 1 || len(words) == 1 && cueOf(words[0].Hash)&negation == 0 {
		t.Cues |= f.cues
	}
	for i := 0; f.last&names != 0 && i < len(words); i++ {
		words[i].nameAs(f.last)
	}
	if t.isArgs {
		if t.Cues&Pause != 0 && asksForWait(words, f) {
			t.Cues |= Waits
		}
		return t.readArgument(s, words)
	}
	return hashes{}
}
