package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/dev/testbed"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/internal/server"
	"github.com/unloop/unloop/stream"
)

func (r *rig) applyPolicy(source records.PolicySource) {
	must(r.Detector.ChangeSettings(r.Context(), "ops", "test", func(s *records.Settings) error { s.Policy = source; return nil }))
}

func TestRestartsInALoopChangeAndRepeatNothing(t *testing.T) {
	r := newRig(t, testbed.Options{})
	live := must(r.conn.SubscribeSync("unloop.commands.a.r"))
	_ = r.conn.Flush()
	for range 7 {
		r.judge("r", repeat, repeat)
		r.restart()
	}
	r.awaitKill("r", event.ExactRepeat)
	r.checkAgainstReplay()
	_ = r.conn.Flush()
	if delivered, _, _ := live.Pending(); delivered != len(r.report("r").Commands) {
		t.Errorf("%d commands were delivered, and %d stored", delivered, len(r.report("r").Commands))
	}
	r.awaitMetric(0, "unloop_runs_total")
}

func TestRunsThatArePackedBetweenTheirEventsAreJudgedAndStoredAlike(t *testing.T) {
	// This holds all the runs packed, and 32 of them unpacked.
	r := newRig(t, testbed.Options{Change: func(o *server.Options) { o.CacheBytes, o.Streams.Partitions = 1<<20, 1 }})
	const runs, rounds = 100, 12
	for round := range rounds {
		for run := range runs {
			r.publish(fmt.Sprint("r", run), []string{repeat, fresh(run*rounds + round)}[run%2])
		}
		r.awaitMetric(float64(runs*(round+1)), "unloop_events_total")
	}
	r.awaitMetric(0, "unloop_rebuilds_total")
	r.restart()
	for run := range runs {
		if counts := r.record(fmt.Sprint("r", run)).Summary.Counts; counts.Events != rounds {
			t.Fatalf("run %d was stored with %+v", run, counts)
		}
		r.judge(fmt.Sprint("r", run), repeat)
	}
	r.checkAgainstReplay()
}

func TestACacheThatHoldsNothingChangesNothing(t *testing.T) {
	r := newRig(t, testbed.Options{Change: func(o *server.Options) { tinyCache(o); o.Streams.Partitions = 1 }})
	const runs = 50
	for round := range 12 {
		for run := range runs {
			r.publish(fmt.Sprint("r", run), repeat)
		}
		r.awaitMetric(float64(runs*(round+1)), "unloop_events_total")
	}
	r.checkAgainstReplay()
	r.awaitMetric(runs, "unloop_runs_total")
	r.awaitMetric(runs, "unloop_looped_runs_total")
	if must(testbed.Metric(r.HTTPURL, "unloop_rebuilds_total")) == 0 || must(testbed.Metric(r.HTTPURL, "unloop_cache_refusals_total")) == 0 {
		t.Error("the cache did not say that it is too small")
	}
}

func TestARebuildMeetsEachPolicyWhereItBegan(t *testing.T) {
	r := newRig(t, testbed.Options{})
	r.judge("killed", slices.Repeat([]string{repeat}, 14)...)
	for i := range 13 {
		r.judge("long", fresh(i))
	}
	// Under strict the long run would have been killed already, and without rules the other would not.
	r.applyPolicy(records.PolicySource{Preset: "strict"})
	r.judge("short", repeat)
	r.applyPolicy(records.PolicySource{Shadow: true})
	r.restart()
	if v := r.judge("long", fresh(13)); v.Action != event.Continue || r.report("long").Counts.Commands != 0 {
		t.Errorf("the long run got %+v", v)
	}
	if v := r.judge("killed", fresh(0)); v.Action != event.Kill {
		t.Errorf("the killed run got %+v", v)
	}
	r.checkAgainstReplay()
}

func TestFlagsWinOnlyWhenTheyChange(t *testing.T) {
	r := newRig(t, testbed.Options{Preset: "strict"})
	r.applyPolicy(records.PolicySource{Preset: "research"})
	for _, c := range [][2]string{{"strict", "research"}, {"", "research"}, {"default", "default"}} {
		r.options.Preset = c[0]
		if r.restart(); r.Detector.Settings().Policy.Preset != c[1] {
			t.Errorf("after a start with %q the preset is %q, want %q", c[0], r.Detector.Settings().Policy.Preset, c[1])
		}
	}
	_, err := r.Detector.ChangeSettings(t.Context(), "ops", "typo", func(s *records.Settings) error { s.Policy.YAML = "mood: steer"; return nil })
	if !errors.Is(err, records.ErrRefused) {
		t.Errorf("a bad policy gave %v", err)
	}
}

func TestALongRunIsRebuiltFromItsSnapshot(t *testing.T) {
	r := newRig(t, testbed.Options{})
	var steps []string
	for i := range 997 {
		steps = append(steps, fresh(i))
	}
	r.judge("r", append(steps, repeat, repeat, repeat, repeat)...)
	r.judge("control", append(steps, slices.Repeat([]string{repeat}, 14)...)...)
	r.Stop()
	// Only the one event after the snapshot is left.
	if err := must(r.js.Stream(t.Context(), "UNLOOP_EVENTS")).Purge(t.Context(), jetstream.WithPurgeSequence(1001)); err != nil {
		t.Fatal(err)
	}
	r.start()
	r.judge("r", slices.Repeat([]string{repeat}, 10)...)
	if got, want := r.report("r"), r.report("control"); got.Counts != want.Counts || got.Stop == nil || got.Stop.Seq != want.Stop.Seq {
		t.Errorf("got %+v and %+v, want %+v and %+v", got.Counts, got.Stop, want.Counts, want.Stop)
	}
}

func TestKillsAndMemoryOutliveTheEvents(t *testing.T) {
	r := newRig(t, testbed.Options{Preset: "strict"})
	call := `{"type":"call","tool":"search","args":{}}`
	kill := r.judge("killed", call, call, call, call)
	r.judge("waiting", call, call, `{"type":"wait"}`)
	r.clock.Advance(time.Hour)
	r.await("waiting", "held in a snapshot", func(record stream.Record) bool { return record.Snapshot })
	if err := must(r.js.Stream(t.Context(), "UNLOOP_EVENTS")).Purge(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.restart()
	if v := r.judge("killed", fresh(0)); v.Action != event.Kill || v.ID != kill.ID {
		t.Errorf("the killed run got %+v, want %+v", v, kill)
	}
	if v := r.judge("waiting", call); v.Action != event.Directive || v.Seq != 4 {
		t.Errorf("the third call got %+v", v)
	}
	r.operator("killed", event.Resume)
	if v := r.judge("killed", fresh(1)); v.Action != event.Continue || r.report("killed").Counts.Commands != 3 {
		t.Errorf("the resumed run got %+v", v)
	}
}

func TestReplicasShareThePartitionsAndAnswerForEachOther(t *testing.T) {
	r := newRig(t, testbed.Options{})
	first, second := r.Bed, testbed.Start(t, r.options)
	for _, bed := range []*testbed.Bed{first, second} {
		testbed.Eventually(t, testbed.MetricIs(8, "unloop_partitions_owned", bed.HTTPURL))
	}
	for i := range 20 {
		run := fmt.Sprint("r", i)
		r.Bed = first
		r.judge(run, repeat)
		r.Bed = second
		r.operator(run, event.Kill)
		r.awaitKill(run, event.Operator)
	}
	testbed.Eventually(t, testbed.MetricIs(20, "unloop_runs_total", first.HTTPURL, second.HTTPURL))
	first.Stop()
	r.awaitMetric(16, "unloop_partitions_owned")
	for i := range 20 {
		if v := r.judge(fmt.Sprint("r", i), fresh(i)); v.Action != event.Kill {
			t.Errorf("run %d got %+v", i, v)
		}
	}
	if _, err := r.Detector.IssueCommand(t.Context(), ref("never"), records.Control{Action: event.Kill}); !errors.Is(err, records.ErrUnknownRun) {
		t.Errorf("a command for no run gave %v", err)
	}
}

func TestAFirstPolicyThatThisBuildCannotReadOnlyObserves(t *testing.T) {
	t.Parallel()
	url := testbed.NATS(t, "")
	s := must(stream.Open(t.Context(), testbed.Connect(t, url), stream.Config{}))
	if err := s.PutSettings(t.Context(), &records.Settings{Revision: 1, Policy: records.PolicySource{YAML: "from_the_future: true"}}); err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, Bed: testbed.Start(t, testbed.Options{NATSURL: url})}
	if v := r.judge("r", slices.Repeat([]string{repeat}, 14)...); v.Action != event.Continue || r.report("r").Loop == nil {
		t.Errorf("the loop got %+v", v)
	}
	r.awaitMetric(0, "unloop_policy_ok")
}
