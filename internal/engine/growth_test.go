package engine_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/dev/testbed"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/internal/server"
	"github.com/unloop/unloop/stream"
)

func newShardableRig(t *testing.T, natsConfig string, o testbed.Options) *rig {
	file := filepath.Join(t.TempDir(), "nats.conf")
	if err := os.WriteFile(file, []byte(testbed.ShardMapping+natsConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	o.NATSURL = testbed.NATS(t, file)
	return newRig(t, o)
}

func (r *rig) awaitLayout() (layout records.Layout) {
	r.Helper()
	testbed.Eventually(r.T, func() (err error) {
		if layout, err = r.Detector.Layout(r.Context()); layout.GrowingTo != nil {
			return errors.New("still growing")
		}
		return err
	})
	return layout
}

func (r *rig) grow(shards, partitions int) {
	r.Helper()
	size := records.Size{Shards: shards, Partitions: partitions}
	if err := r.Detector.Grow(r.Context(), size); err != nil {
		r.Fatal(err)
	}
	if layout := r.awaitLayout(); layout.Size != size {
		r.Fatalf("the layout is %+v, want %+v", layout, size)
	}
	r.awaitMetric(float64(partitions), "unloop_partitions_owned")
}

func (r *rig) streamNames() (names []string) {
	for name := range r.js.StreamNames(r.Context()).Name() {
		if kind, _, _ := strings.Cut(strings.TrimPrefix(name, "UNLOOP_"), "_"); kind == "EVENTS" || kind == "RUNS" || kind == "STATE" {
			names = append(names, strings.TrimPrefix(name, "UNLOOP_"))
		}
	}
	return slices.Sorted(slices.Values(names))
}

// A plain publish is never tried again, so it shows any moment in which no stream listens.
func TestGrowthUnderLoadKeepsEveryEventInOrder(t *testing.T) {
	const runs = 24
	r := newShardableRig(t, "", testbed.Options{Policy: "version: 1\ncaps: {steps: 100000}\n"})
	var load sync.WaitGroup
	stop, sent := make(chan struct{}), 0
	load.Go(func() {
		for ; ; time.Sleep(time.Millisecond) {
			select {
			case <-stop:
				return
			default:
			}
			for range 2 {
				if err := r.conn.Publish(fmt.Sprint("unloop.steps.a.r", sent%runs), fmt.Appendf(nil, `{"type":"wait","seq":%d}`, sent/runs+1)); err != nil {
					t.Error(err)
				}
				sent++
			}
		}
	})
	r.judge("half-looping", repeat, repeat)
	r.judge("stopped", fresh(1))
	r.operator("stopped", event.Kill)
	r.grow(3, 6)
	r.judge("half-looping", repeat)
	r.grow(2, 8)
	close(stop)
	load.Wait()

	r.judge("half-looping", slices.Repeat([]string{repeat}, 10)...)
	r.awaitKill("half-looping", event.ExactRepeat)
	if verdict := r.judge("stopped", fresh(2)); verdict.Action != event.Kill {
		t.Errorf("the stopped run got %+v", verdict)
	}
	testbed.Eventually(t, func() error {
		var judged int64
		for run := range runs {
			judged += r.report(fmt.Sprint("r", run)).Counts.Events
		}
		if judged != int64(sent) {
			return fmt.Errorf("%d of %d events were judged", judged, sent)
		}
		return nil
	})
	last := map[string]int64{}
	for line, err := range r.Detector.Log(t.Context(), event.Ref{}) {
		if must(line, err); line.Event != nil && line.Run[0] == 'r' {
			if last[line.Run]++; must(event.Decode(line.Event)).Seq != last[line.Run] {
				t.Fatalf("event %d of %s is %s", last[line.Run], line.Run, line.Event)
			}
		}
	}
	r.checkAgainstReplay()
	r.restart()
	if got := r.report("r0").Counts.Events; got != last["r0"] {
		t.Errorf("after a restart, r0 has %d events of %d", got, last["r0"])
	}
}

func TestFamiliesSettingsAndPurgesWorkAcrossShardsAndGenerations(t *testing.T) {
	r := newShardableRig(t, "", testbed.Options{Change: func(o *server.Options) { o.Streams.Shards = 2 }})
	inTask := strings.Replace(repeat, "{", `{"task":"t",`, 1)
	r.judge("parent", fresh(0))
	for i := range 8 {
		r.judge(fmt.Sprint("child", i), `{"type":"user","parent":{"agent":"a","run":"parent"}}`)
	}
	r.judge("secret", `{"type":"user","version":"v2"}`)
	r.judge("attempt0", slices.Repeat([]string{inTask}, 12)...)
	r.grow(4, 16)
	r.judge("secret", fresh(1))

	r.operator("parent", event.Kill)
	for i := range 8 {
		r.awaitKill(fmt.Sprint("child", i), event.Operator)
	}
	for i := 1; i < 6; i++ {
		r.publish(fmt.Sprint("attempt", i), inTask, inTask, inTask)
	}
	r.awaitKill("attempt5", event.RunFamily)
	r.setSwitches(records.Switch{Agent: "a", Version: "v2"})
	r.awaitKill("secret", event.Operator)
	r.checkAgainstReplay()

	if err := r.Detector.Purge(t.Context(), ref("secret")); err != nil {
		t.Fatal(err)
	}
	for line := range r.Detector.Log(t.Context(), ref("secret")) {
		t.Errorf("the purge left %+v", line)
	}
	// The flag is lower than the size now, and must not bring it down.
	if r.restart(); r.awaitLayout().Shards != 4 {
		t.Errorf("after a restart, the layout is %+v", r.awaitLayout())
	}
	want := []string{"EVENTS", "EVENTS_1", "EVENTS_2", "EVENTS_3", "EVENTS_4", "EVENTS_5", "EVENTS_6", "RUNS_10", "RUNS_7", "RUNS_8", "RUNS_9", "STATE", "STATE_10", "STATE_7", "STATE_8", "STATE_9"}
	testbed.Eventually(t, func() error {
		if got := r.streamNames(); !slices.Equal(got, want) {
			return fmt.Errorf("the streams are %v", got)
		}
		return nil
	})
}

// A shard lacks them when it is led by a NATS node that missed the growth.
func TestAShardThatLacksItsAgentsSubjectsGetsThemAgain(t *testing.T) {
	r := newShardableRig(t, "", testbed.Options{})
	r.grow(1, 4)
	config := must(r.js.Stream(t.Context(), "UNLOOP_EVENTS_1")).CachedInfo().Config
	config.Subjects = config.Subjects[:1]
	must(r.js.UpdateStream(t.Context(), config))
	testbed.Eventually(t, func() error {
		_, err := r.js.Publish(t.Context(), "unloop.steps.a.r", []byte(repeat))
		return err
	})
	r.awaitMetric(1, "unloop_events_total")
}

func TestAGrowthWithoutRoomIsCalledOff(t *testing.T) {
	r := newShardableRig(t, "jetstream {max_file_store: 4GB}", testbed.Options{})
	r.judge("r", repeat, repeat)
	if err := r.Detector.Grow(t.Context(), records.Size{Shards: 2}); err != nil {
		t.Fatal(err)
	}
	if layout := r.awaitLayout(); layout.Shards != 1 || !strings.Contains(layout.Failure, "insufficient storage") {
		t.Errorf("the layout is %+v", layout)
	}
	r.judge("r", slices.Repeat([]string{repeat}, 10)...)
	r.awaitKill("r", event.ExactRepeat)
	testbed.Eventually(t, func() error {
		if got := r.streamNames(); len(got) != 3 {
			return fmt.Errorf("the streams are %v", got)
		}
		return nil
	})
}

func TestGrowthRefusesWhatCannotWork(t *testing.T) {
	r := newRig(t, testbed.Options{})
	for size, says := range map[records.Size]string{
		{Shards: 2}: "mappings:", {Shards: 7}: "divisor of 240", {Shards: -2}: "divisor of 240",
		{Shards: 3, Partitions: 16}: "multiple of the 3 shards", {Partitions: 300}: "1 to 256",
	} {
		if err := r.Detector.Grow(t.Context(), size); !errors.Is(err, records.ErrRefused) || !strings.Contains(err.Error(), says) {
			t.Errorf("%+v got %v, want a refusal with %q", size, err, says)
		}
	}
	// More partitions alone need no mapping, and a higher flag asks for them too.
	r.judge("r", repeat, repeat)
	r.options.Change = func(o *server.Options) { o.Streams.Partitions = 20 }
	if r.restart(); r.awaitLayout().Partitions != 20 {
		t.Errorf("the layout is %+v", r.awaitLayout())
	}
	if r.judge("r", repeat); r.report("r").Counts.Events != 3 {
		t.Errorf("the run is %+v", r.report("r"))
	}
}

func TestVersion1DataCanGrow(t *testing.T) {
	r := openVersion1(t)
	describe := func() (all []string) {
		for _, run := range []string{"killed", "attempt", "paused", "ended", "half-looping", "half-looping-snapshot", "child-snapshot"} {
			report := r.report(run)
			all = append(all, fmt.Sprint(report.State, report.Counts, len(report.Commands)))
		}
		return all
	}
	before := describe()
	r.grow(4, 32)
	r.restart()
	if after := describe(); !slices.Equal(before, after) {
		t.Errorf("the runs were\n%v\nand are\n%v", before, after)
	}
	r.operator("parent", event.Kill)
	r.awaitKill("child", event.Operator)
}

func TestExpiredGenerationsAreDeleted(t *testing.T) {
	r := newShardableRig(t, "", testbed.Options{Change: func(o *server.Options) {
		o.Streams = stream.Config{Shards: 2, Retention: 2 * time.Second}
	}})
	r.judge("r", fresh(1))
	r.grow(1, 4)
	testbed.Eventually(t, func() error {
		if got := r.streamNames(); !slices.Equal(got, []string{"EVENTS", "EVENTS_3", "RUNS_4", "STATE", "STATE_4"}) {
			return fmt.Errorf("the streams are %v", got)
		}
		return nil
	})
	r.restart()
	if r.judge("r", fresh(2)); r.report("r").Counts.Events != 2 {
		t.Errorf("the run is %+v", r.report("r"))
	}
}
