package policy

import (
	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/signals"
)

// Rung is where a run stands on the ladder from directive to stop. The zero value is the ground.
// It is stored as JSON in a run's snapshot.
type Rung struct {
	// Directives counts those sent since the run last recovered.
	Directives int `json:"directives,omitzero"`
	// First and Last are the model responses that drew the first and the latest of them.
	First int64 `json:"first,omitzero"`
	Last  int64 `json:"last,omitzero"`
}

// Moment is what the ladder needs to know of the event that was read.
type Moment struct {
	// Response numbers the model response that made the event, and Latest the run's newest one.
	Response, Latest int64
	// Gated is true for a call that a directive would block.
	Gated bool
	// Unstoppable is true when a shadow stop is on record and a further one would be shadow too.
	Unstoppable bool
}

// firstReminder is how many responses pass before a directive is said again. Each later wait is twice as long.
const firstReminder = 6

// Climb moves the run for one reading. It returns the action to take and its finding, or Continue and nil.
func (g *Rung) Climb(reading signals.Reading, now Moment, rules *Rules) (event.Action, *signals.Finding) {
	if reading.Recovered {
		*g = Rung{}
	}
	// A response made before the directive was sent cannot have ignored it.
	ignored := g.Directives > 0 && now.Response > g.First
	var strongest *signals.Finding
	for i := range reading.Findings {
		finding := &reading.Findings[i]
		ignored := ignored || finding.Ignored
		switch action := rules.Action(finding.Reason, finding.Evidence.Tool); {
		case action == Off:
			continue
		case now.Unstoppable:
		case action == Kill, action == Ladder && finding.Grave && ignored:
			return event.Kill, finding
		case action == Pause && finding.Grave && ignored:
			return event.Pause, finding
		}
		if strongest == nil {
			strongest = finding
		}
	}
	if strongest == nil || !now.Gated && !g.directiveDue(now) {
		return event.Continue, nil
	}
	if g.Directives == 0 {
		g.First = now.Latest
	}
	g.Directives, g.Last = g.Directives+1, now.Latest
	return event.Directive, strongest
}

func (g *Rung) directiveDue(now Moment) bool {
	return g.Directives == 0 || now.Response-g.Last >= firstReminder<<min(g.Directives-1, 10)
}
