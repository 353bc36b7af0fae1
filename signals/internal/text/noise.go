package text

import "bytes"

// isHandle reports whether s[start:end] is a reference of the kind that a page hands out anew each time: e27, [27].
func isHandle(s []byte, start, end int) bool {
	return start > 0 && end < len(s) && s[end] == ']' && (s[start-1] == '[' || s[start-1] == '=') &&
		(start == 1 || classes[s[start-2]]&(letter|digit) == 0 || s[start-1] == '=')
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
	case "ns", "us", "ms", "s", "sec", "secs", "seconds":
		return number > 0
	}
	return false
}

// followsNoisyName reports whether the phrase so far ends in a word such as "pid" or "elapsed".
func (t *Text) followsNoisyName() bool {
	last := len(t.Words) - 1
	return last >= t.phraseStart() && cueOf(t.Words[last].Hash)&noisyName != 0
}
