package diagnose

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/judge"
	"github.com/unloop/unloop/internal/model"
	"github.com/unloop/unloop/internal/replay"
	"github.com/unloop/unloop/internal/simulate"
	"github.com/unloop/unloop/internal/source"
)

func reportOn(t *testing.T, policy string, events iter.Seq[*event.Event]) *Report {
	t.Helper()
	regime, err := judge.Compile(&model.Settings{Policy: model.PolicySource{YAML: policy}})
	if err != nil {
		t.Fatal(err)
	}
	var fleet Fleet
	replayer := replay.New(regime)
	for e := range events {
		fleet.Add(new(replayer.Apply(source.Item{Event: e})))
	}
	return fleet.Report()
}

func TestAPlantedCauseComesFirst(t *testing.T) {
	for i, loop := range simulate.Causes() {
		t.Run(string(loop), func(t *testing.T) {
			t.Parallel()
			// The tool's name says nothing of what it does.
			plant := &simulate.Plant{Loop: loop, Tool: "zq7", Label: "claim_type", Value: "flood"}
			report := reportOn(t, "", simulate.Generate(simulate.Options{Seed: uint64(i), Runs: 5000, LoopShare: 1.0 / 200, Plant: plant}))
			if len(report.Groups) == 0 {
				t.Fatal("no run was stuck")
			}
			first := report.Groups[0]
			if string(first.Cause) != string(loop) || first.Runs < 20 || !slices.Contains(first.Tools, "zq7") ||
				len(first.Shared) != 1 || first.Shared[0].Name() != "claim_type=flood" || report.Spread != OneTool {
				t.Error(report.Text(3))
			}
		})
	}
}

// A live run is stopped a few steps into its loop, so there is far less to go on than in a recording.
func TestTheCauseShowsByTheTimeOfTheKill(t *testing.T) {
	regime, _ := judge.Compile(&model.Settings{})
	options := simulate.Options{Seed: 1, Runs: 180, LoopShare: 1}
	replayer, trails, killed := replay.New(regime), map[event.Ref]*Trail{}, map[event.Ref]bool{}
	for e := range simulate.Generate(options) {
		if trails[e.Ref()] == nil {
			trails[e.Ref()] = new(Trail)
		}
		if !killed[e.Ref()] {
			result := replayer.Apply(source.Item{Event: e})
			trails[e.Ref()].Add(&result)
			killed[e.Ref()] = result.Verdict.Action == event.Kill
		}
	}
	others := map[simulate.Loop]Cause{simulate.OverBudget: OverBudget, simulate.SharedFailure: RetryingError, simulate.PastTheEnd: NoStopCondition}
	for ref, loop := range simulate.Truth(options) {
		want, known := others[loop]
		if slices.Contains(simulate.Causes(), loop) {
			want, known = Cause(loop), true
		}
		if d := trails[ref].Diagnosis(); known && (d == nil || d.Cause != want) {
			t.Errorf("%s, planted with %s: %+v", ref.Run, loop, d)
		}
	}
}

func TestAMixedFleetIsSpreadOutAndSharesNoLabel(t *testing.T) {
	report := reportOn(t, "", simulate.Generate(simulate.Options{Seed: 2, Runs: 600, LoopShare: 0.3, Version: "v1"}))
	if report.Spread != SpreadOut || len(report.Groups) < len(simulate.Causes()) {
		t.Fatal(report.Text(3))
	}
	for _, g := range report.Groups {
		if len(g.Shared) > 0 || g.Title == "" || g.Remedy == "" {
			t.Errorf("%+v", g)
		}
	}
}

// failing returns runs in which one tool keeps failing, beside as many of another version that end at once.
func failing(text string, runs int) iter.Seq[*event.Event] {
	var events []*event.Event
	for i := range runs {
		events = append(events, &event.Event{Agent: text, Run: fmt.Sprint("fine", i), Type: event.End, Version: "v1"})
		for try := range 12 {
			events = append(events, &event.Event{
				Agent: text, Run: fmt.Sprint(text, i), Type: event.Tool, Tool: text, Args: []byte(`{"id":1}`), Version: "v2", Status: event.StatusError,
				Result: fmt.Appendf(nil, `{"error":"503 from <b>upstream</b> (request %d)"}`, 1_000_000+100*i+try),
			})
		}
	}
	return slices.Values(events)
}

func TestRunsShareAnErrorAndAVersion(t *testing.T) {
	report := reportOn(t, "", failing("shell", 8))
	g := report.Groups[0]
	if g.Error != "503 from <b>upstream</b> (request #)" || g.ErrorRuns != 8 || len(g.Shared) != 1 || g.Shared[0].Name() != "version v2" || g.Wasted.Steps < 8*11 {
		t.Errorf("%+v", g)
	}
	if report.Spread != Unclear {
		t.Errorf("an agent's only tool was blamed: %s", report.Verdict)
	}
}

func TestAgentsTextStaysText(t *testing.T) {
	report := reportOn(t, "", failing("<script>\x1b[2J", 3))
	var page strings.Builder
	if err := report.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	if html := page.String(); strings.Contains(html, "<script") || strings.Contains(html, "<b>upstream") || !strings.Contains(html, "&lt;script&gt;") || !strings.Contains(html, "<rect") {
		t.Error(html)
	}
	if text := report.Text(1); strings.Contains(text, "\x1b") || !strings.Contains(text, `\x1b[2J`) {
		t.Error(text)
	}
}

func TestFisher(t *testing.T) {
	// Three or more of four cups told rightly, out of eight: 17 of the 70 ways.
	if got := fisher(3, 4, 1, 4); math.Abs(got-17.0/70) > 1e-12 {
		t.Errorf("got %v", got)
	}
}
