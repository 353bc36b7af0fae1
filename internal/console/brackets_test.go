package console

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"unicode"
)

// stepsOf makes a step of each letter. A letter is one call, and in lower case it brought nothing new.
func stepsOf(letters string) (steps []*step) {
	for i, letter := range letters {
		s := &step{Number: i + 1, Call: int(unicode.ToUpper(letter)), State: stepNew}
		if unicode.IsLower(letter) {
			s.State = stepStale
		}
		steps = append(steps, s)
	}
	return steps
}

func TestBrackets(t *testing.T) {
	for letters, want := range map[string]string{
		"":          "[]",
		"ABCD":      "[]",
		"Aa":        "[]",
		"ABa":       "[]",
		"XAaaY":     "[{2 4 1 2}]",
		"AAAA":      "[{1 4 1 0}]",
		"XABababaY": "[{2 8 2 5}]",
		"AaBaabaab": "[{1 9 3 7}]",
		"XabcY":     "[{2 4 0 3}]",
		"AaapqrBbb": "[{1 3 1 2} {4 6 0 3} {7 9 1 2}]",
	} {
		if got := fmt.Sprint(brackets(stepsOf(letters))); got != want {
			t.Errorf("%s: got %s, want %s", letters, got, want)
		}
	}
}

func TestEveryBracketIsTrueOfItsSteps(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		letters := make([]byte, dice.IntN(30))
		for i := range letters {
			letters[i] = "ABCabc"[dice.IntN(6)]
		}
		steps, end := stepsOf(string(letters)), 0
		for _, b := range brackets(steps) {
			within := steps[b.From-1 : b.To]
			holds := b.From > end && len(within) >= max(leastBracket, 2*b.Period)
			for i, s := range within {
				if b.Period == 0 {
					holds = holds && s.isStale()
				} else {
					holds = holds && s.Call == within[i%b.Period].Call
				}
			}
			if end = b.To; !holds {
				t.Fatalf("%s: %+v is wrong", letters, b)
			}
		}
	}
}
