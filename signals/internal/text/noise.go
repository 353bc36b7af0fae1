package text

import "bytes"

// isHandle reports whether s[start:end] stands alone in square brackets, and is no subscript.
func isHandle(s []byte, start, end int) bool {
	return start > 0 && end < len(s) && s[start-1] == '[' && s[end] == ']' && (start == 1 || s[start-2] <= ' ')
}

// A shorter word has too few letters to tell an id from a name in camel case.
const scrambledLength = 14

// isScrambled reports whether a word mixes its cases as a random id does. In camel case, most capitals start a word.
func isScrambled(word []byte) bool {
	isLower := func(i int) bool { return i < len(word) && word[i] >= 'a' }
	strays, switches := 0, 0
	for i := range word {
		if isLower(i) {
			continue
		}
		if i > 0 && isLower(i-1) {
			switches++
		}
		if !isLower(i+1) || !isLower(i+2) {
			strays++
		}
	}
	return switches >= 3 && 4*strays > len(word)
}

// isDuration reports whether s starts with a number and a unit of time.
func isDuration(s []byte) bool {
	number := 0
	for number < len(s) && (classes[s[number]] == digit || s[number] == '.') {
		number++
	}
	unit := bytes.TrimPrefix(s[number:], []byte(" "))
	length := 0
	for length < len(unit) && classes[unit[length]] == letter {
		length++
	}
	switch string(unit[:length]) {
	case "ns", "us", "ms", "s", "sec", "secs", "seconds", "m", "min", "h":
		return number > 0
	}
	return false
}

// nameAs settles what a figure is by the word or the key before it, such as "pid" or "ref".
func (w *Word) nameAs(name Cues) {
	switch {
	case w.Kind != Figure:
	case name&namesNoise != 0:
		w.Kind = Noise
	case name&namesHandle != 0:
		w.Kind = Handle
	case name&namesID != 0:
		w.Measures = false
	}
}
