package text

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
)

type walker struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	scratch []byte
	// loosely is set when the reading needs its Loose hash.
	loosely bool
}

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

var tolerant = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// ReadArgs reads a call's arguments.
func (t *Text) ReadArgs(value []byte, omit Omit) { t.readJSON(value, omit, true) }

// ReadResult reads a tool's result. It leaves Loose meaningless.
func (t *Text) ReadResult(value []byte, omit Omit) { t.readJSON(value, omit, false) }

func (t *Text) readJSON(value []byte, omit Omit, loosely bool) {
	t.reset(omit)
	w := &t.walker
	w.input, w.loosely = *bytes.NewBuffer(unwrap(value)), loosely
	w.decoder.Reset(&w.input, tolerant...)
	h := t.readValue(field{})
	t.Exact, t.Loose = h[0], h[1]
}

// unwrap returns the object or array that a string holds, as model APIs pass them, or else the value itself.
func unwrap(value []byte) []byte {
	if bytes.HasPrefix(value, []byte(`"{`)) || bytes.HasPrefix(value, []byte(`"[`)) {
		if inner, _ := jsontext.AppendUnquote(nil, value); jsontext.Value(inner).IsValid(tolerant...) {
			return inner
		}
	}
	return value
}

func (t *Text) readValue(f field) hashes {
	d := &t.walker.decoder
	kind := d.PeekKind()
	if kind == '{' || kind == '[' {
		return t.readMembers(f, kind)
	}
	raw, _ := d.ReadValue()
	if kind == '"' {
		return t.readString(t.unquote(raw), f)
	}
	return t.readScalar(raw, f)
}

func (t *Text) readMembers(f field, kind jsontext.Kind) hashes {
	d := &t.walker.decoder
	_, _ = d.ReadToken()
	h, members := hashes{uint64(kind), uint64(kind)}, 0
	for next := d.PeekKind(); next != '}' && next != ']' && next != 0; next = d.PeekKind() {
		if members++; kind == '[' {
			h = h.mix(t.readValue(field{last: f.last}))
			continue
		}
		raw, _ := d.ReadValue()
		name := t.unquote(raw)
		if t.omits(name) {
			_ = d.SkipValue()
			continue
		}
		key := t.readKey(name)
		// A sum, so that the members' order is lost.
		member := hashes{key.name, key.name}.mix(t.readValue(key))
		h[0], h[1] = h[0]+member[0], h[1]+member[1]
	}
	_, _ = d.ReadToken()
	if members > 0 {
		t.Cues |= f.cues
	} else if kind == '[' && f.cues&Failure == 0 {
		t.Cues |= Nothing
	}
	return h
}

func (t *Text) omits(name []byte) bool {
	return slices.Contains(t.omit.Fields[0], string(name)) || slices.Contains(t.omit.Fields[1], string(name))
}

func (t *Text) unquote(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 && len(raw) >= 2 {
		return raw[1 : len(raw)-1]
	}
	t.walker.scratch, _ = jsontext.AppendUnquote(t.walker.scratch[:0], raw)
	return t.walker.scratch
}

// readKey adds a key as a phrase. One that holds a digit is data, as in a map by id.
func (t *Text) readKey(name []byte) field {
	start, cues := len(t.Words), t.Cues
	t.split(name)
	t.endPhrase()
	f := field{name: xxh3.Hash(name)}
	for i := start; i < len(t.Words); i++ {
		w := &t.Words[i]
		cue := cueOf(w.Hash)
		f.cues, f.last = f.cues|cue&^(internalCues|Nothing), cue
		if w.Kind == Plain {
			w.Kind, t.Size = Key, t.Size-int(w.Size)
		}
	}
	t.Cues = cues
	return f
}

// readString reads text. A value of a few words, such as "low" or "12", is a fact only together with its key.
func (t *Text) readString(s []byte, f field) hashes {
	for _, masks := range t.omit.Masks {
		for _, mask := range masks {
			s = mask.ReplaceAllLiteral(s, nil)
		}
	}
	if f.name != 0 && len(s) <= shortValue {
		t.Words = append(t.Words, Word{Hash: f.name, Kind: Key})
	}
	start := len(t.Words)
	t.split(s)
	t.endPhrase()
	words := t.Words[start:]
	if t.Cues |= cuesAtEdges(words); len(words) > 1 || len(words) == 1 && cueOf(words[0].Hash)&negation == 0 {
		t.Cues |= f.cues
	}
	for i := 0; f.last&names != 0 && i < len(words); i++ {
		words[i].nameAs(f.last)
	}
	if !t.walker.loosely {
		return hashes{xxh3.Hash(s)}
	}
	alone := len(words) <= 2 || len(s) <= longName && isASCIIName(s)
	for i := range words {
		words[i].Alone = alone
	}
	if !alone && bytes.ContainsAny(s, `=(){}[]<>|&_/\$`) {
		t.Cues |= Code
	}
	return hashes{xxh3.Hash(s), looseHash(s)}
}

const longName = 200

// isASCIIName is true for a path, an address or the like.
func isASCIIName(s []byte) bool {
	return !slices.ContainsFunc(s, func(c byte) bool { return c <= ' ' || c >= utf8.RuneSelf })
}

const shortValue = 16

func (t *Text) readScalar(raw []byte, f field) hashes {
	// 1, 1.0 and 1e0 are one number. Whole numbers are left alone, since a float would round long ids.
	if bytes.ContainsAny(raw, ".eE") && classes[raw[0]] != letter {
		if number, _ := strconv.ParseFloat(string(raw), 64); math.Abs(number) < 1<<53 {
			t.walker.scratch = strconv.AppendFloat(t.walker.scratch[:0], number, 'f', -1, 64)
			raw = t.walker.scratch
		}
	}
	h := t.readString(raw, f)
	h[0]++
	return h
}

func looseHash(s []byte) (hash uint64) {
	for i := 0; i < len(s); {
		r, size := rune(s[i]), 1
		switch {
		case r >= utf8.RuneSelf:
			r, size = utf8.DecodeRune(s[i:])
			if r = unicode.ToLower(r); unicode.IsSpace(r) {
				r = ' '
			}
		case classes[r] == letter:
			r |= ' '
		}
		if i += size; r > ' ' {
			hash = (hash ^ uint64(r)) * hashPrime
		}
	}
	return hash
}
