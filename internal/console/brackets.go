package console

// leastBracket is the fewest steps that get a bracket, and maxPeriod the longest round that is looked for.
const (
	leastBracket = 3
	maxPeriod    = 64
)

// A bracket spans the steps From to To. They go round the same Period calls,
// or, where that is zero, follow no pattern but bring nothing new.
type bracket struct {
	From   int `json:"from"`
	To     int `json:"to"`
	Period int `json:"period"`
	// Stale counts the steps that brought nothing new. Polling that gets new answers has few.
	Stale int `json:"stale"`
}

// brackets never overlap. They only describe the steps: whether a run loops is for the signals to say.
func brackets(steps []*step) []bracket {
	found, plain := []bracket{}, 0
	mark := func(from, to, period int) {
		if to-from >= leastBracket {
			found = append(found, bracket{steps[from].Number, steps[to-1].Number, period, countStale(steps[from:to])})
		}
	}
	for i := 0; i < len(steps); {
		length, period := longestRounds(steps[i:])
		if length == 0 && steps[i].isStale() {
			i++
			continue
		}
		mark(plain, i, 0)
		mark(i, i+length, period)
		i += max(length, 1)
		plain = i
	}
	mark(plain, len(steps), 0)
	return found
}

// longestRounds finds the period that repeats furthest from the first step, at least twice in full.
func longestRounds(steps []*step) (length, period int) {
	for p := 1; p <= maxPeriod; p++ {
		end := p
		for end < len(steps) && steps[end].Call == steps[end-p].Call {
			end++
		}
		if end >= max(2*p, leastBracket) && end > length {
			length, period = end, p
		}
	}
	return length, period
}

func (s *step) isStale() bool { return s.State == stepStale || s.State == stepBlocked }

func countStale(steps []*step) (n int) {
	for _, s := range steps {
		if s.isStale() {
			n++
		}
	}
	return n
}
