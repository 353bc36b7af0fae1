package signals

import (
	"math"
	"slices"
)

// score measures how much a run has lately done for nothing, in points.
// It is whole numbers throughout, so that every processor reaches the same verdict.
type score struct {
	Now int32 `json:"now,omitzero"`
	// The calls of one response count as one step: its best keep and its worst cost, applied to the score Before it.
	Response int64 `json:"response,omitzero"`
	Before   int32 `json:"before,omitzero"`
	Keep     int32 `json:"keep,omitzero"`
	Cost     int32 `json:"cost,omitzero"`
	// Since is the seq of the step at which the score last began to rise, and Epoch the epoch of the last step that raised it.
	Since int64  `json:"since,omitzero"`
	Epoch uint64 `json:"epoch,omitzero"`
}

// points converts a threshold of the policy, in which a plain repeat counts 1.
func points(threshold float64) int32 { return int32(math.Round(min(threshold, 1e6) * 100)) }

func (c *score) add(s *step, w weight, response int64, epoch uint64) {
	if !s.is(parallel) {
		c.Before, c.Keep, c.Cost = c.Now, 100, 0
	}
	kept := int32(int64(c.Before) * int64(min(c.Keep, w.keep)) / 100)
	if w.ceiling > 0 {
		w.cost = min(w.cost, max(0, w.ceiling-kept))
	}
	if w.cost > 0 {
		if c.Epoch = epoch; c.Now < forgotten {
			c.Since = s.Seq
		}
	}
	c.Response, c.Keep, c.Cost = response, min(c.Keep, w.keep), max(c.Cost, w.cost)
	c.Now, s.Cost = min(kept+c.Cost, 1<<30), int16(min(w.cost, math.MaxInt16))
}

// A score below forgotten is no part of a later loop.
const forgotten = 25

// highScore returns the finding for a high score, from the first signal that knows its shape.
func highScore(m *moment) *Finding {
	limits := m.config.NoProgress
	if limits.Warn == 0 || m.score < points(limits.Warn) {
		return nil
	}
	for _, shape := range shapes {
		if f := shape(m); f != nil {
			f.Grave = m.scoreIsGrave()
			return f
		}
	}
	return nil
}

// barrenSteps is how many steps in a row must have brought nothing before a stop.
const barrenSteps = 4

// scoreIsGrave spares a run that has just done something, unless its score is far past the threshold.
func (m *moment) scoreIsGrave() bool {
	stop := points(m.config.NoProgress.Stop)
	stirring := slices.ContainsFunc(m.run.Trail.last(barrenSteps), func(s step) bool { return s.is(fresh) })
	return stop > 0 && (m.score >= stop && !stirring || m.score >= 2*stop)
}

func (s *State) risk(c *Config) float64 {
	if c.NoProgress.Stop == 0 {
		return 0
	}
	return min(1, float64(max(s.run.Score.Now, s.run.Talk.Score))/float64(max(1, points(c.NoProgress.Stop))))
}
