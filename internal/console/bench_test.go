package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/testbed"
)

// BenchmarkPages times one update of each page, with its requests made one after another, on a real detector
// that holds 100,000 runs of 20 agents. Each agent has two versions, and one run in two hundred has looped.
func BenchmarkPages(b *testing.B) {
	const fleetSize, agents = 100_000, 20
	r := start(b, testbed.Options{})
	var events []*event.Event
	for i := range fleetSize {
		first := event.Event{
			Agent: fmt.Sprint("agent-", i%agents), Run: fmt.Sprint("run-", i), Type: event.Tool, Version: fmt.Sprint("v", 2*i/fleetSize),
			Labels: map[string]string{"ticket": fmt.Sprint("TICKET-", i), "region": fmt.Sprint("Region-", i%7)},
			Tool: "search", Args: json.RawMessage(`{"q":"order 7"}`), Result: json.RawMessage(`[]`), InputTokens: int64(1000 + i%977),
		}
		events = append(events, &first)
		if i/agents%200 == 0 {
			for range 13 {
				events = append(events, new(first))
			}
		} else if i%10 != 9 {
			events = append(events, &event.Event{Agent: first.Agent, Run: first.Run, Type: event.End, Outcome: event.OutcomeSuccess})
		}
	}
	for i := range 1000 {
		page := json.RawMessage(fmt.Sprintf(`{"page":%d}`, i))
		events = append(events, &event.Event{Agent: "agent-0", Run: "long", Type: event.Tool, Tool: "read", Args: page, Result: page})
	}
	for batch := range slices.Chunk(events, 500) {
		r.judge(batch)
	}
	r.await("", fleetSize+1)

	for _, page := range [][]string{
		{"fleet", "/console/fleet", "/v1/status", "/v1/incidents", "/v1/runs?order=worst&limit=8",
			"/v1/runs?state=paused&order=updated&limit=6", "/v1/runs?waiting=true&order=updated&limit=6"},
		{"runs", "/console/runs", "/v1/status"},
		{"search", "/console/runs?q=ticket-9999", "/v1/status"},
		{"agent", "/console/agents/agent-0", "/v1/status", "/v1/incidents", "/v1/runs?agent=agent-0&looped=true&limit=8"},
		{"causes", "/console/agents/agent-0/causes"},
		{"run", "/v1/runs/agent-0/run-0", "/console/runs/agent-0/run-0/timeline", "/console/runs/agent-0/run-0/family"},
		{"run of 1000 steps", "/v1/runs/agent-0/long", "/console/runs/agent-0/long/timeline", "/console/runs/agent-0/long/family"},
	} {
		b.Run(page[0], func(b *testing.B) {
			r, size := rig{TB: b, Bed: r.Bed}, 0
			for b.Loop() {
				size = 0
				for _, path := range page[1:] {
					a := r.fetch(path)
					if size += len(a.body); a.status != http.StatusOK {
						b.Fatalf("%s: %d %s", path, a.status, a.body)
					}
				}
			}
			b.ReportMetric(float64(size)/1000, "kB")
		})
	}
}
