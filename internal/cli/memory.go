package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// LimitMemory has a server collect garbage when its memory reaches the limit for what is live, until ctx ends.
// Go alone would collect a small heap so often that it shows in the slowest answers, and let a large one double.
// GOMEMLIMIT, which is only a ceiling, still holds, and GOGC turns this off.
func LimitMemory(ctx context.Context, limit func(live int64) int64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(800)
	ceiling := debug.SetMemoryLimit(-1)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-tick {
		metrics.Read(live)
		debug.SetMemoryLimit(min(ceiling, limit(int64(live[0].Value.Uint64()+live[1].Value.Uint64()))))
	}
}
