package signals

// weight is what a step does to the score: the per cent of it that stays, and then the points added.
type weight struct {
	keep, cost int32
	// ceiling, if set, is the highest that the cost may take the score.
	ceiling int32
}

func keeping(percent int32) weight { return weight{keep: percent} }
func costing(points int32) weight  { return weight{keep: 100, cost: points} }

// times returns the weight at this per cent of its cost.
func (w weight) times(percent int32) weight {
	w.cost = w.cost * percent / 100
	return w
}

// Steps that did something.
var (
	muchNews   = keeping(15)
	someNews   = keeping(75)
	littleNews = keeping(75)
	write      = keeping(50) // or new figures for a new question
	advance    = keeping(85) // the next item of a list, or figures that have moved on
	neutral    = keeping(97) // no evidence either way
)

// The same call again. The plain repeat is the unit of the policy's thresholds.
var (
	repeat         = costing(100)
	repeatFailure  = costing(170)
	repeatWrite    = costing(70)
	repeatOther    = costing(50) // with another answer that the run knew, or figures that only jitter
	repeatUnknown  = costing(40) // with no result to go by
	nudge          = costing(44) // a key press or a look at pending work, which can be meant many times
	pacedNudge     = costing(32) // one that comes no faster than a person would press a key
	recheck        = weight{keep: neutral.keep, cost: 10}
	ignoringAHint  = costing(100) // on top of the repeat
	repeatBlocked  = costing(100)
	failureAltered = weight{keep: littleNews.keep, cost: 65}
)

// A variation of a recent call, and another call, by what came back.
var (
	variation = outcomes{sameAnswer: costing(120), sameFailure: costing(110), known: costing(60), knownFailure: costing(65), nothing: costing(50)}
	attempt   = outcomes{sameAnswer: costing(80), sameFailure: costing(30), known: costing(60), knownFailure: neutral, nothing: costing(25)}
)

type outcomes struct {
	sameAnswer, sameFailure weight
	// known and knownFailure are new as a whole, and made of what the run had read.
	known, knownFailure weight
	nothing             weight
}

// New calls that are only acknowledged, and are no new work.
var (
	restatement = costing(75) // one message in other words
	tinkering   = costing(30) // one command with small changes, or with a counter
	unlisted    = costing(10) // an id that the run was never told
)

// Per cents of a cost.
const (
	secondTime = 70  // the run has been here only once before
	longAgo    = 70  // and that was more than a few steps back
	whenAloof  = 110 // the model's text took up nothing from the results

	trustPerFreshStep = 2
)
