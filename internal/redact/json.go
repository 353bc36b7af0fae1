package redact

import (
	"bytes"
	"slices"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

var tolerant = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Canonical returns a JSON value with sorted names and no spaces. Numbers stay as they were written.
func Canonical(value []byte) []byte {
	canonical := jsontext.Value(bytes.Clone(value))
	// Bytes that are not JSON come back as they were.
	_ = canonical.Format(append([]jsontext.Options{jsontext.ReorderRawObjects(true)}, tolerant...)...)
	return canonical
}

// Unquote returns the text of a JSON string, with invalid UTF-8 replaced.
func Unquote(quoted []byte) string {
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
	return string(text)
}

// Quote returns text as a JSON string, with invalid UTF-8 replaced.
func Quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+2), text)
	return quoted
}

// JSON redacts one JSON value. It returns data itself where there is nothing to hide.
// Bytes that are not JSON are redacted as text.
func (r *Redactor) JSON(data []byte) []byte {
	if len(data) == 0 || !r.mayHide(data) {
		return data
	}
	w := walk{Redactor: r, data: data, decoder: jsontext.NewDecoder(bytes.NewBuffer(data), tolerant...)}
	if err := w.value(); err != nil {
		return []byte(r.Text(string(data)))
	}
	if w.out == nil {
		return data
	}
	return append(w.out, data[w.copied:]...)
}

// mayHide looks at JSON without parsing it. The detector asks it of every event, and most have nothing to hide.
func (r *rules) mayHide(data []byte) bool {
	// Nothing keeps the text, and a copy of every event would bring collections sooner.
	text := unsafe.String(unsafe.SliceData(data), len(data))
	if r.custom() || strings.Contains(text, markerStart) {
		return true
	}
	if !r.options.Secrets {
		return false
	}
	for at := range len(text) {
		switch text[at] {
		case '\\':
			// These escapes can spell ASCII.
			if rest := text[at+1:]; strings.HasPrefix(rest, "/") || strings.HasPrefix(rest, "u00") {
				return true
			}
		case ':', '=':
			if mayEndInSecretName(text[:at]) {
				return true
			}
		}
	}
	return len(appendShapes(nil, text, false)) > 0
}

var secretEndings = func() (table [26][26]bool) {
	for _, name := range secretNames {
		table[name[len(name)-2]-'a'][name[len(name)-1]-'a'] = true
	}
	return table
}()

// mayEndInSecretName passes over all that can stand within a name, or between it and its separator.
func mayEndInSecretName(text string) bool {
	var letters [len("authorization")]byte // The longest name.
	first := len(letters)
	for at := len(text) - 1; at >= 0 && first > 0; at-- {
		c := lower(text[at])
		if c == 't' && at > 0 && text[at-1] == '\\' && first == len(letters) {
			continue
		} else if 'a' <= c && c <= 'z' {
			first--
			letters[first] = c
			// Most names are ruled out by their last two letters.
			if first == len(letters)-2 && !secretEndings[c-'a'][letters[first+1]-'a'] {
				return false
			}
		} else if c > ' ' && c != '_' && c != '-' && c != '"' && c != '\'' && c != '\\' {
			break
		}
	}
	return slices.ContainsFunc(secretNames, func(name string) bool {
		return len(name) <= len(letters)-first && name == string(letters[len(letters)-len(name):])
	})
}

// A walk copies data to out only as far as its latest replacement.
type walk struct {
	*Redactor
	decoder *jsontext.Decoder
	data    []byte
	out     []byte
	copied  int
}

func (w *walk) value() error {
	switch w.decoder.PeekKind() {
	case '{':
		return w.each('}', w.member)
	case '[':
		return w.each(']', w.value)
	}
	_, err := w.scalar()
	return err
}

func (w *walk) each(closing jsontext.Kind, visit func() error) error {
	_, err := w.decoder.ReadToken()
	for err == nil && w.decoder.PeekKind() != closing {
		err = visit()
	}
	if err == nil {
		_, err = w.decoder.ReadToken()
	}
	return err
}

// scalar redacts the next string or number, and returns its text as it was.
func (w *walk) scalar() (string, error) {
	raw, err := w.decoder.ReadValue()
	if err != nil {
		return "", err
	}
	var text string
	switch raw.Kind() {
	case '"':
		text = Unquote(raw)
	case '0':
		text = string(raw)
	}
	if redacted := w.Text(text); redacted != text {
		w.replace(raw, redacted)
	}
	return text, nil
}

func (w *walk) member() error {
	name, err := w.scalar()
	if err != nil {
		return err
	}
	if !w.hidesMember(name) {
		return w.value()
	}
	raw, err := w.decoder.ReadValue()
	if err != nil {
		return err
	}
	switch raw.Kind() {
	case '"':
		if text := Unquote(raw); text != w.Placeholder(text) {
			w.replace(raw, w.Placeholder(text))
		}
	case '0', '[', '{':
		w.replace(raw, w.Placeholder("\x00"+string(Canonical(raw))))
	}
	return nil
}

// replace puts text in place of the value just read.
func (w *walk) replace(raw jsontext.Value, text string) {
	end := int(w.decoder.InputOffset())
	w.out = append(append(w.out, w.data[w.copied:end-len(raw)]...), Quote(text)...)
	w.copied = end
}
