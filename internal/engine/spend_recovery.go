package engine

import (
	"context"

	"github.com/unloop/unloop/stream"
)

// recoverSpend rebuilds the live runs of agents that have a daily budget, after a takeover. The last owner
// may have left their summaries behind their logs, and a quiet run's spend would be missing until its next event.
func (p *partition) recoverSpend(ctx context.Context) {
	var keys []stream.Key
	p.mu.Lock()
	for key, live := range p.live.runs {
		if tokens, dollars := p.inForce.Policy.DailyBudget(live.of.Value().agent); tokens > 0 || dollars > 0 {
			keys = append(keys, key)
		}
	}
	p.mu.Unlock()
	for _, key := range keys {
		p.mu.Lock()
		_, err := p.load(ctx, key) // It has the summary stored if the log has gone further.
		p.mu.Unlock()
		if err != nil {
			p.storeFailed(err)
			return
		}
	}
}
