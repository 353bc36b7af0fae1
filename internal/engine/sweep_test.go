package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/dev/testbed"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/internal/server"
	"github.com/unloop/unloop/stream"
)

func TestTimersFireWithNoEventAndSurviveEvictionAndTakeover(t *testing.T) {
	r := newRig(t, testbed.Options{Policy: "caps: {stall: 10m}", Change: tinyCache})
	r.judge("waiting", `{"type":"wait","budget":{"seconds":600}}`)
	r.judge("old", `{"type":"user","time":"2001-01-01T00:00:00Z","budget":{"seconds":3000}}`)
	r.judge("stalled", `{"type":"call","tool":"fetch"}`)
	r.judge("slow", `{"type":"user","budget":{"seconds":600}}`)
	r.restart()
	r.clock.Advance(11 * time.Minute)
	r.awaitKill("stalled", event.Stall)
	r.awaitKill("slow", event.MaxDuration)
	if commands := r.storedCommands(); len(commands) != 2 {
		t.Errorf("the commands are %+v", commands)
	}
	r.checkAgainstReplay()
}

func TestADeadlineThatIsStoredEarlyOnlyMovesOn(t *testing.T) {
	r := newRig(t, testbed.Options{Policy: "caps: {stall: 2h}"})
	r.judge("r", `{"type":"call","tool":"fetch"}`)
	storedIn := func(want time.Duration) {
		testbed.Eventually(t, func() error {
			if record := r.record("r"); record.Summary == nil || record.Deadline.Sub(record.Summary.Started) != want || record.Summary.Finished() {
				return fmt.Errorf("the record is %+v, want a live run that is due after %s", record, want)
			}
			return nil
		})
	}
	storedIn(time.Hour) // The call's result would bring this one.
	r.clock.Advance(61 * time.Minute)
	storedIn(2 * time.Hour)
	r.clock.Advance(time.Hour)
	r.awaitKill("r", event.Stall)
}

func TestABacklogKillsNobody(t *testing.T) {
	r := newRig(t, testbed.Options{Policy: "caps: {stall: 10m}"})
	call := `{"type":"call","tool":"fetch","call_id":"c"}`
	r.judge("returned", call)
	r.judge("stalled", call)
	r.publish("stalled", `{"type":"ack","command":"none"}`)
	r.Stop()
	r.publish("returned", `{"type":"tool","tool":"fetch","call_id":"c"}`)
	r.clock.Advance(11 * time.Minute) // Both deadlines pass with the result unread.
	r.start()
	r.awaitKill("stalled", event.Stall)
	if v := r.judge("returned", fresh(0)); v.Action != event.Continue {
		t.Errorf("the run whose call returned got %+v", v)
	}
}

func TestASwitchStopsQuietAndNewRuns(t *testing.T) {
	r := newRig(t, testbed.Options{})
	r.judge("old", `{"type":"user","version":"v1"}`)
	r.judge("quiet", `{"type":"user","version":"v2"}`)
	r.setSwitches(records.Switch{Agent: "a", Version: "v2", By: "ops"})
	if v := r.judge("new", `{"type":"user","version":"v2"}`); v.Action != event.Kill {
		t.Errorf("a new run got %+v", v)
	}
	r.awaitKill("quiet", event.Operator)
	r.setSwitches()
	if r.judge("later", `{"type":"user","version":"v2"}`).Action != event.Continue || r.judge("old", fresh(0)).Action != event.Continue {
		t.Errorf("the commands are %+v", r.storedCommands())
	}
	r.checkAgainstReplay()
}

func TestASwitchAndAParentsKillReachRunsInSnapshots(t *testing.T) {
	for _, takeover := range []bool{false, true} {
		t.Run(fmt.Sprint("takeover=", takeover), func(t *testing.T) {
			r := newRig(t, testbed.Options{Change: func(o *server.Options) { o.Streams.Partitions = 1 }})
			r.judge("parent", `{"type":"wait"}`)
			stopped := []string{"waiting", "paused", "waiting-child", "paused-child"}
			r.judge("waiting", `{"type":"wait","version":"v2"}`)
			r.judge("paused", `{"type":"user","version":"v2"}`)
			r.judge("waiting-child", `{"type":"wait","parent":{"run":"parent"}}`)
			r.judge("paused-child", `{"type":"user","auto":true,"parent":{"run":"parent"}}`)
			r.judge("bystander", `{"type":"wait","version":"v1"}`)
			r.operator("paused", event.Pause)
			r.operator("paused-child", event.Pause)
			r.clock.Advance(10 * 24 * time.Hour)
			for _, run := range stopped {
				r.await(run, "held in a snapshot", func(record stream.Record) bool { return record.Snapshot })
			}
			if takeover {
				r.judge("later", `{"type":"user"}`)
				later, store := r.await("later", "stored", func(record stream.Record) bool { return record.Version != 0 }), r.openStore()
				testbed.Eventually(t, func() error {
					if from := must(store.Checkpoint(t.Context(), 0)).LiveFrom; from < later.Version {
						return fmt.Errorf("the next owner would read the records from version %d", from)
					}
					return nil
				})
				r.restart()
			}
			r.operator("parent", event.Kill)
			r.setSwitches(records.Switch{Agent: "a", Version: "v2"})
			for _, run := range stopped {
				r.awaitKill(run, event.Operator)
			}
			if state := r.report("bystander").State; state != event.Running {
				t.Errorf("the bystander is %s", state)
			}
			r.checkAgainstReplay()
		})
	}
}
