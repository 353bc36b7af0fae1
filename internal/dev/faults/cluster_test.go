//go:build external && unix

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/unloop/unloop/internal/cli/remote"
	"github.com/unloop/unloop/internal/dev/process"
	"github.com/unloop/unloop/internal/dev/testbed"
	"github.com/unloop/unloop/internal/records"
)

// cluster is three NATS nodes and some detectors, each of which reaches each node through a proxy of its own.
type cluster struct {
	t         *testing.T
	dir       string
	log       *os.File
	nodes     [3]node
	detectors []*detector
	// firstShards is what the detectors' flags say.
	firstShards int
	// wanted is the size of the last growth.
	wanted records.Size
	// counted holds the run counters of the detectors that are gone, as last scraped.
	counted map[string]float64
	// massKills counts the times that all were killed at once. Each went on counting while the others were scraped.
	massKills int
	// returned are the times at which a NATS node came back from a freeze or a crash.
	returned []time.Time
}

type node struct {
	*process.Server
	name, address, config string
}

type detector struct {
	*process.Server
	proxies []*toxiproxy.Proxy
}

var runCounters = []string{"unloop_runs_total", "unloop_looped_runs_total"}

func newCluster(t *testing.T, shards int) *cluster {
	c := &cluster{t: t, firstShards: shards, dir: t.TempDir(), counted: map[string]float64{}}
	c.log = must(os.Create(filepath.Join(t.ArtifactDir(), "processes.log")))
	t.Cleanup(func() { c.log.Close() })
	addresses := process.FreeAddresses(6)
	routes := `"nats://` + strings.Join(addresses[3:], `", "nats://`) + `"`
	for i := range c.nodes {
		n := &c.nodes[i]
		n.name, n.address, n.config = fmt.Sprint("node", i), addresses[i], filepath.Join(c.dir, fmt.Sprint(i, ".conf"))
		config := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream {store_dir: %q, max_file_store: 8GB}\ncluster {name: faults, listen: %q, routes: [%s], no_advertise: true}\n%s",
			n.name, n.address, filepath.Join(c.dir, n.name), addresses[3+i], routes, testbed.ShardMapping)
		if err := os.WriteFile(n.config, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		c.startNode(n)
	}
	c.addDetectors()
	return c
}

func (c *cluster) addDetectors() {
	for range 3 {
		c.addDetector()
	}
}

func (c *cluster) start(command *exec.Cmd) *process.Server {
	server, err := process.Start(command, c.log)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(server.Kill)
	return server
}

func (c *cluster) startNode(n *node) {
	command := exec.Command(must(os.Executable()))
	command.Env = append(os.Environ(), natsConfigVariable+"="+n.config)
	again := n.Server != nil
	if n.Server = c.start(command); again {
		c.returned = append(c.returned, time.Now())
	}
}

func (c *cluster) natsURL() string {
	return "nats://" + c.nodes[0].address + ",nats://" + c.nodes[1].address + ",nats://" + c.nodes[2].address
}

func (c *cluster) addDetector(flags ...string) *detector {
	d, urls := new(detector), []string{}
	for i, address := range process.FreeAddresses(len(c.nodes)) {
		proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), address, address, c.nodes[i].address)
		d.proxies, urls = append(d.proxies, proxy), append(urls, "nats://"+address)
		c.t.Cleanup(proxy.Stop)
	}
	c.connect(d)
	d.Server = c.start(exec.Command(detectorPath, append(flags,
		"--nats", strings.Join(urls, ","), "--http", "127.0.0.1:0", "--stream-replicas", "3", "--max-bytes", "512MiB",
		"--shards", fmt.Sprint(c.firstShards))...))
	c.detectors = append(c.detectors, d)
	return d
}

func (c *cluster) connect(d *detector) {
	for _, proxy := range d.proxies {
		if err := proxy.Start(); err != nil {
			c.t.Fatal(err)
		}
	}
}

// retire notes what a detector has counted, before it is ended.
func (c *cluster) retire(d *detector) *detector {
	for _, name := range runCounters {
		c.counted[name] += must(testbed.Metric(d.HTTP, name))
	}
	c.detectors = slices.DeleteFunc(c.detectors, func(other *detector) bool { return other == d })
	return d
}

func (c *cluster) terminate(d *detector) {
	if err := c.retire(d).Terminate(); err != nil {
		c.t.Errorf("SIGTERM: %v", err)
	}
}

func (c *cluster) layout() (layout records.Layout, err error) {
	err = remote.Flags{URL: c.detectors[0].HTTP}.Client().Get(c.t.Context(), "/v1/layout", &layout)
	return layout, err
}

// awaitBalance waits until the detectors hold every partition, in even shares.
func (c *cluster) awaitBalance() {
	c.t.Helper()
	testbed.Eventually(c.t, func() error {
		var shares []float64
		var sum float64
		layout, err := c.layout()
		if err != nil || layout.GrowingTo != nil {
			return cmp.Or(err, errors.New("still growing"))
		}
		if c.wanted.Shards != 0 && layout.Size != c.wanted {
			return fmt.Errorf("the layout is %+v, want %+v", layout, c.wanted)
		}
		for _, d := range c.detectors {
			owned, err := testbed.Metric(d.HTTP, "unloop_partitions_owned")
			if err != nil {
				return err
			}
			shares, sum = append(shares, owned), sum+owned
		}
		if int(sum) != layout.Partitions || slices.Max(shares)-slices.Min(shares) > 1 {
			return fmt.Errorf("the partitions are shared as %v", shares)
		}
		return nil
	})
}
