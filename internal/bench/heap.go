package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/unloop/unloop/internal/testbed"
)

// heap watches a detector, with NATS in another process, while it takes 100,000 runs to 25 steps each.
func (b *benchCmd) heap() {
	const runs = 100000
	broker, stopBroker := b.startBaseline("--idle")
	defer stopBroker()
	detector, stop := b.startDetector("--nats", broker.NATS)
	defer stop()
	w, done := newWriter(), make(chan struct{})
	go func() {
		defer close(done)
		flood(broker, runs, stepsPerRun, func(run, step int) []byte { return w.step(run, step, step, eventBytes, step == stepsPerRun) })
	}()
	var peak float64
	for flooding := true; flooding; {
		select {
		case <-done:
			flooding = false
		case <-time.After(250 * time.Millisecond):
		}
		if rebuilds := must(testbed.Metric(detector.HTTP, "unloop_rebuilds_total")); rebuilds > 0 {
			events := must(testbed.Metric(detector.HTTP, "unloop_events_total"))
			panic(fmt.Sprintf("the cache overflowed after %.0f events, with a heap of %s", events, humanize.IBytes(uint64(peak))))
		}
		peak = max(peak, must(testbed.Metric(detector.HTTP, "go_memstats_heap_inuse_bytes")))
	}
	// A cache that dropped runs would make the figure look better than it is.
	rebuilds := must(testbed.Metric(detector.HTTP, "unloop_rebuilds_total"))
	b.row("Peak heap, garbage included, with 100,000 live runs of 25 steps",
		fmt.Sprintf("%s, %.0f rebuilds", humanize.IBytes(uint64(peak)), rebuilds), "", 0, "at most 1 GiB", peak <= 1<<30 && rebuilds == 0)
}
