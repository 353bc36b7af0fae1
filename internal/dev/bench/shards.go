package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/prometheus/procfs"

	"github.com/unloop/unloop/internal/dev/process"
	"github.com/unloop/unloop/internal/dev/testbed"
)

// nodeCmd is one node of a NATS cluster.
type nodeCmd struct{ Data, Config string }

func (c *nodeCmd) Run(ctx context.Context) error {
	options := must(server.ProcessConfigFile(c.Config))
	options.StoreDir, options.NoSigs = c.Data, true
	node := must(server.NewServer(options))
	node.Start()
	node.ReadyForConnections(time.Minute)
	announce("", node.ClientURL())
	<-ctx.Done()
	return nil
}

// installation is a NATS cluster with detectors.
type installation struct {
	nodes, replicas []*process.Server
	stops           []func()
}

// startInstallation has as many replicas as shards, and connects them to the nodes in turn.
func (b *benchCmd) startInstallation(nodes, shards, copies int) (in installation) {
	routes := process.FreeAddresses(nodes)
	for i, route := range routes {
		file := filepath.Join(b.dir, fmt.Sprint("node", i, ".conf"))
		config := fmt.Sprintf("server_name: node%d\nlisten: \"127.0.0.1:-1\"\njetstream {max_file_store: 100GB}\ncluster {name: bench, listen: %q, routes: [\"nats://%s\"]}\n",
			i, route, strings.Join(routes, `", "nats://`))
		check(os.WriteFile(file, []byte(config+testbed.ShardMapping), 0o600))
		node, stop := b.start(must(os.Executable()), "node", "--config", file)
		in.nodes, in.stops = append(in.nodes, node), append(in.stops, stop)
	}
	for i := range shards {
		replica, stop := b.startDetector("--nats", in.nodes[i%nodes].NATS, "--shards", fmt.Sprint(shards), "--stream-replicas", fmt.Sprint(copies))
		in.replicas, in.stops = append(in.replicas, replica), append(in.stops, stop)
	}
	time.Sleep(2 * time.Second) // The partitions are shared out.
	return in
}

func (in installation) stop() {
	for _, stop := range slices.Backward(in.stops) {
		stop()
	}
}

func cpuTimes(servers []*process.Server) (times []time.Duration) {
	for _, s := range servers {
		times = append(times, time.Duration(must(must(procfs.NewProc(s.Pid())).Stat()).CPUTime()*float64(time.Second)))
	}
	return times
}

// work is the CPU time that an installation spends on one event.
type work struct {
	all, nodes, replicas, busiestNode, busiestReplica time.Duration
	// heap is the largest of a replica, and rebuilds the runs that were rebuilt, as after a takeover.
	heap, rebuilds float64
}

func (in installation) measure(messages []message) (w work) {
	servers := slices.Concat(in.nodes, in.replicas)
	before := cpuTimes(servers)
	flood(in.nodes, floodWindow, countGated(messages), slices.Values(messages))
	for i, after := range cpuTimes(servers) {
		each := (after - before[i]) / time.Duration(len(messages))
		if w.all += each; i < len(in.nodes) {
			w.nodes, w.busiestNode = w.nodes+each, max(w.busiestNode, each)
		} else {
			w.replicas, w.busiestReplica = w.replicas+each, max(w.busiestReplica, each)
		}
	}
	for _, replica := range in.replicas {
		w.heap = max(w.heap, must(testbed.Metric(replica.HTTP, "go_gc_heap_live_bytes")))
		w.rebuilds += must(testbed.Metric(replica.HTTP, "unloop_rebuilds_total"))
	}
	return w
}

// shards sends the same events to installations of several sizes.
func (b *benchCmd) shards() {
	messages := newWriter().adaptersMix(10000, 2000)
	var single work
	for _, size := range []struct{ nodes, shards, copies int }{{4, 1, 1}, {4, 2, 1}, {4, 4, 1}, {3, 3, 3}} {
		var rounds []work
		for range b.Rounds {
			in := b.startInstallation(size.nodes, size.shards, size.copies)
			rounds = append(rounds, in.measure(messages))
			in.stop()
		}
		slices.SortFunc(rounds, func(a, b work) int { return int(a.all - b.all) })
		w := rounds[(len(rounds)-1)/2]
		name := fmt.Sprintf("CPU for an event: shards and replicas %d, nodes %d, copies %d", size.shards, size.nodes, size.copies)
		measured := fmt.Sprintf("%s: nodes %s, the busiest %s; replicas %s, the busiest %s; its heap %s",
			micros(w.all), micros(w.nodes), micros(w.busiestNode), micros(w.replicas), micros(w.busiestReplica), mebibytes(w.heap))
		if size.shards == 1 {
			single = w
		}
		if size.shards != 4 {
			fmt.Printf("| %s | %s | | | | |\n", name, measured)
			continue
		}
		ratio := float64(w.all) / float64(single.all)
		b.row(name, measured, micros(single.all), ratio, "at most 1.2", ratio <= 1.2)
		needless := slices.MaxFunc(rounds, func(a, b work) int { return int(a.rebuilds - b.rebuilds) }).rebuilds
		b.row("Runs rebuilt after needless takeovers under that load", fmt.Sprint(needless), "", 0, "none", needless == 0)
	}
}

func micros(d time.Duration) string { return fmt.Sprint(d.Microseconds(), " µs") }
