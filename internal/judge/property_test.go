package judge

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/records"
)

// entry is an event or a control record, with its stored time.
type entry struct {
	event   *event.Event
	control records.Control
	at      time.Time
}

func (e entry) apply(r *Run, g *Settings) Outcome {
	if e.event == nil {
		return r.Control(e.control, e.at, g)
	}
	return r.Apply(e.event, e.at, g)
}

func drawSettings(t *rapid.T) *Settings {
	g, err := Compile(&records.Settings{Policy: records.PolicySource{YAML: rapid.SampledFrom([]string{
		"", "preset: strict", "preset: strict\nmode: steer", "preset: strict\nmode: observe",
		"caps: {stall: 5m, duration: 50m, tokens: 9000}\napprove_every: {steps: 15}\nactions: {max_tokens: ladder, stall: directive}",
	}).Draw(t, "policy")}})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// drawLog draws from few calls and results, so that most logs hold a loop.
func drawLog(t *rapid.T) (log []entry) {
	types := []event.Type{event.Tool, event.Tool, event.Tool, event.Tool, event.Tool, event.Call, event.Call, event.User, event.Message, event.Compact, event.Wait, event.End}
	gaps := []time.Duration{0, time.Second, time.Second, 1234567 * time.Microsecond, 6 * time.Minute, 2 * time.Hour}
	at, seq, variety := epoch, int64(0), rapid.IntRange(0, 4).Draw(t, "variety")
	for i := range rapid.IntRange(10, 60).Draw(t, "entries") {
		at = at.Add(rapid.SampledFrom(gaps).Draw(t, "gap"))
		switch kind := rapid.IntRange(0, 19).Draw(t, "kind"); kind {
		case 17:
			log = append(log, entry{at: at, control: records.Control{Kind: records.Tick}})
		case 18, 19:
			action := rapid.SampledFrom([]event.Action{event.Resume, event.Resume, event.Pause, event.Directive, event.Kill}).Draw(t, "action")
			log = append(log, entry{at: at, control: records.Control{Kind: records.OperatorCommand, ID: fmt.Sprint(i), Action: action, Message: "m"}})
		default:
			seq++
			pick := rapid.IntRange(0, variety).Draw(t, "call")
			log = append(log, entry{at: at, event: &event.Event{
				Seq: seq, Time: at, Type: rapid.SampledFrom(types).Draw(t, "type"), Tool: fmt.Sprint("t", pick%2), CallID: fmt.Sprint(pick % 3),
				Args: fmt.Appendf(nil, `{"q":%d}`, pick), Result: fmt.Appendf(nil, "%q", prose(pick, 12)), InputTokens: int64(100 * kind),
				Labels: map[string]string{fmt.Sprint(pick): "v"}, Task: "task",
			}})
		}
	}
	return log
}

func asJSON(values ...any) string {
	text, _ := json.Marshal(values)
	return string(text)
}

func TestASnapshotChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, plain, copied := drawSettings(t), New(event.Ref{Agent: "a", Run: "r"}), New(event.Ref{Agent: "a", Run: "r"})
		for _, e := range drawLog(t) {
			snapshot, err := copied.AppendBinary(nil)
			if copied = new(Run); err != nil || copied.UnmarshalBinary(snapshot) != nil {
				t.Fatal("no round trip", err)
			}
			want := asJSON(e.apply(plain, g), plain.Summary(), plain.Deadline(), plain.Inheritable())
			if got := asJSON(e.apply(copied, g), copied.Summary(), copied.Deadline(), copied.Inheritable()); got != want {
				t.Fatalf("from a snapshot\n%s\nwithout\n%s", got, want)
			}
		}
	})
}

func TestPackingChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, plain, packed := drawSettings(t), New(event.Ref{Agent: "a", Run: "r"}), New(event.Ref{Agent: "a", Run: "r"})
		other := New(event.Ref{Agent: "b", Run: "other"})
		for _, e := range drawLog(t) {
			e.apply(other, g)
		}
		otherData, otherShared := other.Pack(nil, nil)
		// What a run has handed out stays as it is, whatever is unpacked in its place.
		var handedOut []any
		var spelled []string
		var kept *records.Summary
		defer func() {
			for i, value := range handedOut {
				if asJSON(value) != spelled[i] {
					t.Fatalf("%s\nbecame\n%s", spelled[i], asJSON(value))
				}
			}
		}()
		for _, e := range drawLog(t) {
			data, shared := packed.Pack(nil, kept)
			packed.Unpack(otherData, otherShared)
			packed.Unpack(data, shared)
			if len(handedOut)%4 == 0 {
				kept = new(packed.Summary())
			}
			outcome := e.apply(packed, g)
			for _, value := range []any{outcome, packed.Summary(), packed.Inheritable()} {
				handedOut, spelled = append(handedOut, value), append(spelled, asJSON(value))
			}
			if got, want := asJSON(outcome), asJSON(e.apply(plain, g)); got != want {
				t.Fatalf("once packed\n%s\nnever packed\n%s", got, want)
			}
			got, _ := packed.AppendBinary(nil)
			if want, _ := plain.AppendBinary(nil); !bytes.Equal(got, want) {
				t.Fatal("the snapshots differ")
			}
		}
	})
}

func TestContentThatARunIgnoresChangesNothing(t *testing.T) {
	ignored := 0
	rapid.Check(t, func(t *rapid.T) {
		g, plain, emptied := drawSettings(t), New(event.Ref{}), New(event.Ref{})
		for _, e := range drawLog(t) {
			want := asJSON(e.apply(plain, g), plain.Summary())
			if e.event != nil && emptied.IgnoresContent(e.event, g) {
				e.event = new(*e.event)
				e.event.Args, e.event.Result, ignored = nil, nil, ignored+1
			}
			if got := asJSON(e.apply(emptied, g), emptied.Summary()); got != want {
				t.Fatalf("without the content\n%s\nwith it\n%s", got, want)
			}
		}
	})
	if ignored == 0 {
		t.Error("no content was ignored")
	}
}

func TestResendsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, plain, resent, log := drawSettings(t), New(event.Ref{}), New(event.Ref{}), drawLog(t)
		for i, e := range log {
			if want, got := e.apply(plain, g), e.apply(resent, g); !reflect.DeepEqual(got.Commands, want.Commands) {
				t.Fatalf("with resends %+v, without %+v", got.Commands, want.Commands)
			}
			if old := log[rapid.IntRange(0, i).Draw(t, "resend")]; old.event != nil {
				if out := resent.Apply(old.event, e.at.Add(time.Minute), g); !out.Resend || len(out.Commands) > 0 {
					t.Fatalf("a resend led to %+v", out)
				}
			}
		}
		if got, want := asJSON(resent.Summary()), asJSON(plain.Summary()); got != want {
			t.Fatalf("with resends\n%s\nwithout\n%s", got, want)
		}
	})
}

func TestCommandsKeepTheProtocol(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, r := drawSettings(t), New(event.Ref{})
		var n int64
		var standing event.Action
		for _, e := range drawLog(t) {
			out := e.apply(r, g)
			for _, c := range out.Commands {
				if n++; c.N != n || c.Reason == "" || c.Message == "" || standing == event.Kill && c.Action != event.Resume {
					t.Fatalf("command %d, under %q, is %+v", n, standing, c)
				}
				if c.Action == event.Resume {
					standing = ""
				} else if c.Action != event.Directive && !c.Shadow {
					standing = c.Action
				}
			}
			if out.Verdict.Shadow || standing != "" && e.event != nil && out.Verdict.Action != standing {
				t.Fatalf("under %q the verdict is %+v", standing, out.Verdict)
			}
			if deadline := r.Deadline(); !deadline.IsZero() && !deadline.After(e.at) {
				t.Fatalf("after an entry at %v the deadline is %v", e.at, deadline)
			}
		}
	})
}

func TestStateStaysUnder64KiB(t *testing.T) {
	g, r := compiled(t, records.Settings{Policy: records.PolicySource{YAML: "caps: {steps: 0}\nactions: {velocity: off}"}}), New(event.Ref{Agent: "a", Run: "r"})
	long := strings.Repeat("x", 4000)
	for i := range 100_000 {
		e := &event.Event{Type: event.Tool, Tool: "read", CallID: fmt.Sprint(i), Args: fmt.Appendf(nil, "%q", prose(-i, 1)), Result: fmt.Appendf(nil, "%q", prose(i, 12))}
		if i%500 == 0 {
			e.Type, e.Tool, e.Task, e.Version, e.Labels = event.Call, long, long, long, map[string]string{prose(i, 3): long}
		}
		if out := r.Apply(e, epoch, g); len(out.Commands) > 0 {
			t.Fatalf("fresh work got %+v", out.Commands)
		}
	}
	snapshot, err := r.AppendBinary(nil)
	if err != nil || r.Size() > 64<<10 || len(snapshot) > 64<<10 {
		t.Fatalf("%d bytes in memory, %d as a snapshot; error %v", r.Size(), len(snapshot), err)
	}
	t.Log(r.Size(), "bytes in memory,", len(snapshot), "as a snapshot")
}

// BenchmarkApply exempts the tool from the signals, to measure what the judge adds to them.
func BenchmarkApply(b *testing.B) {
	g, r := compiled(b, records.Settings{Policy: records.PolicySource{YAML: "caps: {steps: 0, tokens: 0}\ntools: {read: {trait: exempt}}"}}), New(event.Ref{Agent: "a", Run: "r"})
	e := &event.Event{Tool: "read", CallID: "c", Time: epoch, InputTokens: 100, Task: "t", Model: "m", Labels: map[string]string{"tier": "gold"}}
	b.ReportAllocs()
	for b.Loop() {
		e.Seq++
		e.Type = [...]event.Type{event.Tool, event.Call}[e.Seq%2]
		r.Apply(e, epoch.Add(time.Duration(e.Seq)), g)
	}
}
