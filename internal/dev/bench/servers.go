package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/cli"
	"github.com/unloop/unloop/internal/dev/process"
	"github.com/unloop/unloop/internal/server"
	"github.com/unloop/unloop/stream"
)

// roomy keeps the event stream from being trimmed during a measurement.
const roomy = 16 << 30

// baselineCmd is the detector's NATS, streams and consumers, with a handler that only answers "continue" where asked.
type baselineCmd struct {
	Data       string
	Partitions int
	// Idle leaves the consumers out, which makes a NATS server for detectors to share.
	Idle bool
}

func (c *baselineCmd) Run(ctx context.Context) error {
	go cli.LimitMemory(ctx, server.MemoryLimit)
	server := must(stream.StartServer(stream.ServerConfig{Listen: "127.0.0.1:0", Dir: c.Data}))
	defer server.Stop()
	s := must(stream.Open(ctx, must(nats.Connect("", server.InProcess())), stream.Config{MaxBytes: roomy, Partitions: c.Partitions}))
	for number := 0; number < s.Current().Partitions && !c.Idle; number++ {
		go func() {
			for entry := range s.Current().Follow(ctx, number, 0) {
				if bytes.HasPrefix(entry.Data, []byte(gated)) {
					s.SendVerdict(entry.Key, &event.Verdict{Command: event.Command{Action: event.Continue}})
				}
			}
		}()
	}
	announce("", server.URL())
	<-ctx.Done()
	return nil
}

// detectorCmd is `detector serve` under the profiler.
type detectorCmd struct {
	Data, Profile string
	NATS          string `name:"nats"`
}

func (c *detectorCmd) Run(ctx context.Context) error {
	go cli.LimitMemory(ctx, server.MemoryLimit)
	running := must(server.Start(ctx, server.Options{
		NATS: c.NATS, HTTP: "127.0.0.1:0", Embedded: stream.ServerConfig{Listen: "127.0.0.1:0", Dir: c.Data}, Streams: stream.Config{MaxBytes: roomy},
	}))
	defer running.Stop()
	check(pprof.StartCPUProfile(must(os.Create(c.Profile))))
	defer pprof.StopCPUProfile()
	announce(running.HTTPURL, running.NATSURL)
	<-ctx.Done()
	runtime.GC()
	return pprof.WriteHeapProfile(must(os.Create(c.Profile + ".heap")))
}

func announce(httpURL, natsURL string) {
	log := cli.Logger(zerolog.InfoLevel)
	log.Info().Str("http", httpURL).Str("nats", natsURL).Msg("ready")
}

// start runs a server on a new data folder, which stop removes.
func (b *benchCmd) start(program string, args ...string) (server *process.Server, stop func()) {
	data := must(os.MkdirTemp(b.dir, "data"))
	server = must(process.Start(exec.Command(program, append(args, "--data", data)...), io.Discard))
	return server, func() {
		if b.Profile != "" {
			_ = server.Terminate()
		}
		server.Kill()
		check(os.RemoveAll(data))
	}
}

func (b *benchCmd) startBaseline(flags ...string) (*process.Server, func()) {
	return b.start(must(os.Executable()), append([]string{"baseline"}, flags...)...)
}

func (b *benchCmd) startDetector(flags ...string) (*process.Server, func()) {
	if b.Profile != "" && (len(flags) == 0 || len(flags) == 2 && flags[0] == "--nats") {
		return b.start(must(os.Executable()), append([]string{"detector", "--profile", b.Profile}, flags...)...)
	}
	return b.start(b.detector, append(flags, "--nats-listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--max-bytes", "16GiB")...)
}
