package engine_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/dev/testbed"
	"github.com/unloop/unloop/internal/engine"
	"github.com/unloop/unloop/internal/fleet/report"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/internal/server"
	"github.com/unloop/unloop/stream"
)

func (r *rig) totals(by string) *report.Report {
	tomorrow := r.clock.At(time.Now()).AddDate(0, 0, 1)
	return must(r.Detector.(*engine.Engine).ReportOn(r.Context(), must(report.Request{By: by}.Parse(tomorrow)), func(string) bool { return true }))
}

func (r *rig) awaitTotals(runs int64, steps float64) {
	r.Helper()
	testbed.Eventually(r.T, func() error {
		if got := r.totals(""); got.Behind || got.Total.Runs != runs || got.Total.Spent.Steps != steps {
			return fmt.Errorf("the totals are %+v, want %d runs with %v steps", got, runs, steps)
		}
		return nil
	})
}

func TestEachRunCountsOnceWhileReplicasComeAndGo(t *testing.T) {
	r := newRig(t, testbed.Options{Change: tinyCache})
	const runs, rounds = 60, 6
	for round := range rounds {
		other := &rig{T: t, Bed: testbed.Start(t, r.options)}
		var counting sync.WaitGroup
		counting.Go(func() {
			for range 5 {
				other.totals("")
			}
		})
		for run := range runs {
			r.publish(fmt.Sprint("r", run), fresh(round), `{"type":"end","outcome":"success"}`)
		}
		counting.Wait()
		if other.Stop(); round%3 == 1 {
			r.restart()
		}
	}
	r.awaitTotals(runs, runs*rounds)
}

// A cluster's node that is behind hands out records that have been replaced, as does a stream that keeps them.
func TestARecordThatHasBeenReplacedIsNotCounted(t *testing.T) {
	r := newRig(t, testbed.Options{})
	config := must(r.js.Stream(t.Context(), "UNLOOP_RUNS")).CachedInfo().Config
	config.MaxMsgsPerSubject = 10
	must(r.js.UpdateStream(t.Context(), config))
	for step := range 3 {
		r.judge("r", fresh(step), `{"type":"wait"}`)
		r.Detector.(*engine.Engine).Flush(t.Context())
	}
	r.awaitTotals(1, 3)
}

// The owner stopped between committing a count and applying it to every day.
func TestACommittedCountIsAppliedOnceByTheNextOwner(t *testing.T) {
	r := newRig(t, testbed.Options{})
	r.judge("r", fresh(0))
	r.awaitTotals(1, 1)
	r.Stop()
	store := must(stream.Open(t.Context(), r.conn, stream.Config{})).Current()
	for partition := range store.Partitions {
		count := must(stream.ReadCount[[]report.Day](t.Context(), store, partition))
		if len(count.Changes) == 0 {
			var changes report.Changes
			changes.Replace("a", nil, report.EntryOf(&records.Summary{Started: time.Now()}))
			count.Number, count.Changes = count.Number+1, changes.Days()
			must(0, stream.PutCount(t.Context(), store, partition, &count, false))
			break
		}
	}
	r.start()
	r.awaitTotals(2, 1)
	r.restart()
	r.awaitTotals(2, 1)
}

func TestTotalsOutliveTheRunsThatTheyCount(t *testing.T) {
	r := newRig(t, testbed.Options{Change: func(o *server.Options) { o.Streams.Retention, o.Streams.RunRetention = time.Second, 8*time.Second }})
	r.judge("r", fresh(0), fresh(1), `{"type":"end"}`)
	testbed.Eventually(t, func() error {
		if state := must(r.js.Stream(t.Context(), "UNLOOP_RUNS")).CachedInfo().State; state.LastSeq == 0 || state.Msgs > 0 {
			return fmt.Errorf("the stream of runs is %+v", state)
		}
		return nil
	})
	r.restart()
	r.awaitTotals(1, 2)
}

func TestAPurgedRunLeavesTheTotalsAndItsNameCanBeUsedAgain(t *testing.T) {
	r := newRig(t, testbed.Options{})
	r.judge("kept", fresh(0))
	r.judge("purged", fresh(0), `{"type":"end","labels":{"customer":"c1"}}`)
	r.awaitTotals(2, 2)
	must(0, r.Detector.Purge(t.Context(), ref("purged")))
	r.judge("purged", `{"type":"user"}`)
	r.awaitTotals(2, 1)
	if labels := r.totals("").Labels; len(labels) > 0 {
		t.Errorf("the totals still have the labels %q", labels)
	}
}

func TestManyRunsWithLongLabelsAreCountedInSeveralParts(t *testing.T) {
	r := newRig(t, testbed.Options{Change: func(o *server.Options) { o.Streams.Partitions = 1 }})
	var events []*event.Event
	for run := range 1500 {
		labels := map[string]string{}
		for label := range 8 {
			labels[fmt.Sprint("label", label)] = fresh(8*run + label)[60:]
		}
		events = append(events, &event.Event{Agent: "a", Run: fmt.Sprint(run), Type: event.End, Labels: labels})
	}
	must(r.Detector.Judge(t.Context(), events))
	r.awaitTotals(1500, 0)
	if groups := r.totals("label:label0").Groups; len(groups) > 101 || groups[0].Name != report.Other {
		t.Errorf("there are %d groups, from %+v", len(groups), groups[0])
	}
}
