package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// How much garbage may gather between collections. A short replay gains more from touching less memory than from collecting less often.
const serveGarbageBytes, replayGarbageBytes = 128 << 20, 48 << 20

// paceCollector holds the garbage to a size, where Go's default is a share of the live heap. A small detector
// then collects seldom, and one with a full cache does not take twice its size. GOGC overrules it.
func paceCollector(ctx context.Context, garbageBytes uint64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for tick := time.Tick(250 * time.Millisecond); os.Getenv("GOGC") == "" && ctx.Err() == nil; <-tick {
		metrics.Read(live)
		debug.SetGCPercent(int(min(max(100*garbageBytes/(live[0].Value.Uint64()+1), 10), 800)))
	}
}
