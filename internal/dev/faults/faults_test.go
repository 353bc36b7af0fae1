//go:build external && unix

package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unloop/unloop/internal/cli/remote"
	"github.com/unloop/unloop/internal/dev/testbed"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/stream"
)

type fault struct {
	name    string
	inflict func(*cluster, *rand.Rand)
}

func (c *cluster) anyDetector(random *rand.Rand) *detector {
	return c.detectors[random.IntN(len(c.detectors))]
}

// awhile lasts from less than a replica may be silent to well past it.
func awhile(random *rand.Rand) { time.Sleep(time.Duration(500+random.IntN(3000)) * time.Millisecond) }

var faults = []fault{
	{"kill -9", func(c *cluster, random *rand.Rand) {
		c.retire(c.anyDetector(random)).Kill()
		awhile(random)
		c.addDetector()
	}},
	{"SIGSTOP", func(c *cluster, random *rand.Rand) {
		d := c.anyDetector(random)
		d.Signal(syscall.SIGSTOP)
		time.Sleep(time.Second)
		awhile(random)
		d.Signal(syscall.SIGCONT)
	}},
	{"a rolling restart", func(c *cluster, _ *rand.Rand) {
		for _, d := range slices.Clone(c.detectors) {
			c.addDetector()
			c.terminate(d)
		}
	}},
	{"scaling up and down", func(c *cluster, random *rand.Rand) {
		c.addDetector()
		c.addDetector()
		c.awaitBalance()
		for len(c.detectors) > 1 {
			c.terminate(c.anyDetector(random))
		}
		c.awaitBalance()
		c.addDetector()
		c.addDetector()
	}},
	{"loss of the stream leader", func(c *cluster, random *rand.Rand) {
		events := c.anyStream(random, "EVENTS")
		n := c.leaderOf(events)
		n.Kill()
		c.leaderOf(events)
		awhile(random)
		c.startNode(n)
	}},
	{"a frozen NATS node", func(c *cluster, random *rand.Rand) {
		n := c.leaderOf(c.anyStream(random, []string{"EVENTS", "COMMANDS", "RUNS"}[random.IntN(3)]))
		n.Signal(syscall.SIGSTOP)
		awhile(random)
		awhile(random)
		n.Signal(syscall.SIGCONT)
		c.returned = append(c.returned, time.Now())
	}},
	{"a cut connection", func(c *cluster, random *rand.Rand) {
		d := c.anyDetector(random)
		for _, proxy := range d.proxies {
			proxy.Stop()
		}
		awhile(random)
		c.connect(d)
	}},
	{"delays", func(c *cluster, random *rand.Rand) {
		d := c.anyDetector(random)
		delay := fmt.Sprintf(`{"type":"latency","stream":%q,"attributes":{"latency":%d}}`, []string{"upstream", "downstream"}[random.IntN(2)], 20+random.IntN(2500))
		for _, proxy := range d.proxies {
			must(proxy.Toxics.AddToxicJson(strings.NewReader(delay)))
			defer proxy.Toxics.ResetToxics(c.t.Context())
		}
		awhile(random)
	}},
	{"a cache far too small", func(c *cluster, random *rand.Rand) {
		c.terminate(c.anyDetector(random))
		c.addDetector("--cache-bytes", "16KiB")
		awhile(random)
	}},
	{"a power cut of every machine", func(c *cluster, random *rand.Rand) {
		c.killDetectors()
		for i := range c.nodes {
			c.nodes[i].Kill()
		}
		awhile(random)
		for i := range c.nodes {
			c.startNode(&c.nodes[i])
		}
		c.addDetectors()
	}},
	{"growth", func(c *cluster, random *rand.Rand) { c.grow(random) }},
	{"a crash of every detector while growing", func(c *cluster, random *rand.Rand) {
		c.grow(random)
		partWay(random)
		c.killDetectors()
		c.addDetectors()
	}},
	{"loss of a NATS node while growing", func(c *cluster, random *rand.Rand) {
		c.grow(random)
		partWay(random)
		n := &c.nodes[random.IntN(len(c.nodes))]
		n.Kill()
		awhile(random)
		c.startNode(n)
	}},
	// NATS places no stream on a node that it has not heard from since it started.
	{"growth before the last node is back from a power cut", func(c *cluster, random *rand.Rand) {
		for i := range c.nodes {
			c.nodes[i].Kill()
		}
		order := random.Perm(len(c.nodes))
		for _, i := range order[1:] {
			c.startNode(&c.nodes[i])
		}
		c.grow(random)
		awhile(random)
		c.startNode(&c.nodes[order[0]])
	}},
}

// partWay lasts up to about as long as a growth.
func partWay(random *rand.Rand) { time.Sleep(time.Duration(random.IntN(2500)) * time.Millisecond) }

func (c *cluster) killDetectors() {
	killed := slices.Clone(c.detectors)
	c.massKills++
	for _, d := range killed {
		c.retire(d)
	}
	for _, d := range killed {
		d.Kill()
	}
}

// grow asks for more partitions, and for the shards of the start or more.
func (c *cluster) grow(random *rand.Rand) {
	var size records.Size
	testbed.Eventually(c.t, func() error {
		layout, err := c.layout()
		if err == nil && size.Shards == 0 {
			size.Shards = c.firstShards + random.IntN(5-c.firstShards)
			size.Partitions = (layout.Partitions/size.Shards + 1) * size.Shards
		}
		if err == nil {
			err = remote.Flags{URL: c.anyDetector(random).HTTP}.Client().Do(c.t.Context(), http.MethodPut, "/v1/layout", size, &layout)
		}
		return err
	})
	c.t.Logf("to %+v", size)
	c.wanted = size
}

// anyStream returns the name of the commands' stream, or of one shard's EVENTS or RUNS.
func (c *cluster) anyStream(random *rand.Rand, kind string) string {
	var shape stream.Shape
	testbed.Eventually(c.t, func() error {
		s, err := c.openStore()
		if err == nil {
			shape = s.Current().Shape
		}
		return err
	})
	number := map[string]int{"EVENTS": shape.Generation, "RUNS": shape.Copy}[kind]
	if number == 0 {
		return "UNLOOP_" + kind
	}
	return fmt.Sprint("UNLOOP_", kind, "_", number+random.IntN(shape.Shards))
}

// leaderOf waits until a stream has a leader.
func (c *cluster) leaderOf(name string) (leader *node) {
	c.t.Helper()
	js := must(jetstream.New(testbed.Connect(c.t, c.natsURL()), jetstream.WithDefaultTimeout(500*time.Millisecond)))
	defer js.Conn().Close()
	testbed.Eventually(c.t, func() error {
		handle, err := js.Stream(c.t.Context(), name)
		if err != nil {
			return err
		}
		for i := range c.nodes {
			if leader = &c.nodes[i]; leader.name == handle.CachedInfo().Cluster.Leader {
				return nil
			}
		}
		return fmt.Errorf("%s has no leader", name)
	})
	return leader
}
