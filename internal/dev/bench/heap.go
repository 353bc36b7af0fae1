package main

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/unloop/unloop/internal/dev/process"
	"github.com/unloop/unloop/internal/dev/testbed"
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
		flood([]*process.Server{broker}, floodWindow, runs, func(send func(message) bool) {
			for i := range runs * stepsPerRun {
				run, step := i%runs, i/runs+1
				send(message{subject(run), w.step(run, step, step, eventBytes, step == stepsPerRun)})
			}
		})
	}()
	metric := func(name string) float64 { return must(testbed.Metric(detector.HTTP, name)) }
	var live, peak float64
	for flooding := true; flooding; {
		select {
		case <-done:
			flooding = false
		case <-time.After(250 * time.Millisecond):
		}
		// A cache that dropped runs would make the figure look better than it is.
		if metric("unloop_rebuilds_total") > 0 {
			// The flood would meet the stopped server, and hide this reason.
			fmt.Fprintf(os.Stderr, "runs left the cache after %.0f events, so there is no figure\n", metric("unloop_events_total"))
			panic("the heap cannot be measured")
		}
		live, peak = max(live, metric("go_gc_heap_live_bytes")), max(peak, metric("go_memstats_heap_inuse_bytes"))
	}
	// Go collects an idle heap within two minutes. The pause lets a collection end that began under the load.
	time.Sleep(2 * time.Second)
	for last := metric("go_gc_duration_seconds_count"); metric("go_gc_duration_seconds_count") == last; {
		time.Sleep(2 * time.Second)
	}
	atEnd := metric("go_gc_heap_live_bytes")
	b.row("Live heap with 100,000 runs of 25 steps of 1 KB", mebibytes(atEnd), "", 0, "at most 320 MiB", atEnd <= 320<<20)
	b.row("The most on the way there, under full load", mebibytes(live), "", 0, "at most 320 MiB", live <= 320<<20)
	fmt.Printf("| The same, garbage included | %s | | | | |\n", mebibytes(peak))
}

func mebibytes(bytes float64) string { return humanize.Comma(int64(bytes)>>20) + " MiB" }
