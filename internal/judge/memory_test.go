package judge

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/records"
)

// workingSteps are 25 steps of 1 KB, each of which brings new text.
func workingSteps(number int) (steps []*event.Event) {
	dice := rand.New(rand.NewPCG(1, uint64(number)))
	common := rand.NewZipf(dice, 1.1, 10, 20_000)
	words := func(n int) string {
		var text strings.Builder
		for i := 1; i <= n; i++ {
			word := common.Uint64()
			if fmt.Fprintf(&text, "%c%c%cte ", 'a'+word%26, 'a'+word/26%26, 'a'+word/676%26); i%12 == 0 {
				fmt.Fprintf(&text, "%d. ", dice.IntN(100_000))
			}
		}
		return text.String()
	}
	for step := 1; step <= 25; step++ {
		at := epoch.Add(time.Duration(3*step) * time.Second)
		steps = append(steps, &event.Event{
			Seq: int64(step), Time: at, Type: event.Tool, Version: "v1", CallID: fmt.Sprint("c", step), Batch: fmt.Sprint(step),
			Tool: []string{"search", "read_file", "get_order", "run_query", "fetch_page"}[step%5], Status: event.StatusOK, InputTokens: 3000, OutputTokens: 50,
			Args: fmt.Appendf(nil, `{"query":%q,"limit":20}`, words(7)), Result: fmt.Appendf(nil, "%q", words(115)),
		})
	}
	return steps
}

func runOf(steps []*event.Event, g *Settings) *Run {
	r := New(event.Ref{Agent: "bench", Run: "r"})
	for _, e := range steps {
		r.Apply(e, e.Time, g)
	}
	return r
}

func BenchmarkWorkingRun(b *testing.B) {
	g, steps := compiled(b, records.Settings{}), workingSteps(0)
	b.ReportAllocs()
	for b.Loop() {
		runOf(steps, g)
	}
}

func heapOf[T any](one func(int) T) float64 {
	var before, after runtime.MemStats
	kept := make([]T, 0, 500)
	runtime.GC()
	runtime.ReadMemStats(&before)
	for i := range cap(kept) {
		kept = append(kept, one(i))
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(kept)
	return (float64(after.HeapAlloc) - float64(before.HeapAlloc)) / float64(len(kept))
}

// BenchmarkPack times a Pack and an Unpack, and reports the heap that a run holds in each form.
func BenchmarkPack(b *testing.B) {
	g := compiled(b, records.Settings{})
	r := runOf(workingSteps(0), g)
	live, packed := heapOf(func(i int) *Run { return runOf(workingSteps(i), g) }), heapOf(func(i int) []byte {
		data, _ := runOf(workingSteps(i), g).Pack(nil, nil)
		return slices.Clone(data)
	})
	var data []byte
	b.ReportAllocs()
	for b.Loop() {
		var shared Shared
		data, shared = r.Pack(data[:0], nil)
		r.Unpack(data, shared)
	}
	b.ReportMetric(live, "live-B")
	b.ReportMetric(float64(r.Size()), "estimated-B")
	b.ReportMetric(packed, "packed-B")
}
