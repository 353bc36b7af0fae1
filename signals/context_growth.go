package signals

import "github.com/unloop/unloop/event"

// growth follows the size of the prompt since the last news.
type growth struct {
	// Base is the first prompt that held that news, and Tokens the latest.
	Base   int64 `json:"base,omitzero"`
	Tokens int64 `json:"tokens,omitzero"`
	// Responses counts the prompts since Base.
	Responses int `json:"responses,omitzero"`
}

// flatResponses keeps one large prompt from looking like growth.
const flatResponses = 3

func (m *moment) noteContext() {
	c := &m.run.Context
	switch tokens := m.event.InputTokens; {
	case m.credit > 0:
		*c = growth{}
	case tokens == 0:
	case c.Base == 0 || tokens < c.Base:
		*c = growth{Base: tokens, Tokens: tokens}
	default:
		c.Tokens, c.Responses = tokens, c.Responses+1
	}
}

// contextGrowth finds a prompt that keeps growing while the run learns nothing.
func contextGrowth(m *moment) *Finding {
	c, limit := &m.run.Context, m.config.ContextGrowth.Tokens
	grown := c.Tokens - c.Base
	if limit == 0 || grown < limit || c.Responses < flatResponses || m.event.Type != event.Tool && m.event.Type != event.Message {
		return nil
	}
	f := m.finding(event.ContextGrowth, "", m.run.Trail.last(c.Responses+1), "The prompt has grown by %d tokens over %d responses that brought nothing new.", grown, c.Responses)
	f.Grave, f.Evidence.Count, f.Evidence.Limit = grown >= 2*limit, float64(grown), float64(limit)
	if len(f.Evidence.Seqs) == 0 {
		f.Evidence.Seqs = []int64{m.event.Seq}
	}
	return f
}
