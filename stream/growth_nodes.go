package stream

// A NATS node that has been away catches up on changes to streams in an order of its own. So it may meet the new
// event streams while the old ones still have the agents' subjects, and refuse them for overlapping.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// offlineTimeout is how long a growth waits for a node that it needs.
const offlineTimeout = 5 * time.Minute

var errNodeAway = errors.New("a NATS node is down or behind")

func (l *Layout) mayAwaitNodes() bool { return time.Since(l.Requested) < offlineTimeout }

// lacksNodes reports whether a stream may yet be placed. NATS words a missing node in several ways.
func lacksNodes(refusal *jetstream.APIError) bool {
	return refusal.ErrorCode == jetstream.ErrorCode(server.JSClusterNoPeersErrF) && !strings.Contains(refusal.Description, "insufficient storage")
}

// awaitCopies returns once each of the next event streams is on all its nodes. If a node refused to make one, NATS might delete it everywhere.
func (s *Store) awaitCopies(ctx context.Context, layout *Layout) error {
	for shard := 0; shard < layout.Next.Shards; {
		name := s.Config.logName(layout.Next.Generation + shard)
		handle, err := s.js.Stream(ctx, name)
		if err != nil {
			return fmt.Errorf("look up stream %s: %w", name, err)
		}
		var peers []*jetstream.PeerInfo
		if cluster := handle.CachedInfo().Cluster; cluster != nil {
			peers = cluster.Replicas
		}
		switch away := slices.IndexFunc(peers, func(p *jetstream.PeerInfo) bool { return !p.Current || p.Offline || p.Active == 0 }); {
		case away < 0:
			shard++
		case !layout.mayAwaitNodes():
			return fmt.Errorf("%w: %s, which is to have a copy of %s", errNodeAway, peers[away].Name, name)
		case !Sleep(ctx, settleTime):
			return ctx.Err()
		}
	}
	return nil
}

// RestoreSubjects gives a shard its agents' subjects again, if it has come to be led by a node that refused them.
func (s *Store) RestoreSubjects(ctx context.Context) error {
	layout, _ := s.Layout()
	if layout.Next != nil || layout.Current.Generation == 0 {
		return nil
	}
	return eachShard(layout.Current, func(shard int) error {
		handle, err := s.js.Stream(ctx, s.Config.logName(layout.Current.Generation+shard))
		if err != nil {
			return err
		}
		config := handle.CachedInfo().Config
		subjects := s.Config.logConfig(layout.Current, shard, reserveOf(config) == 0).Subjects
		if slices.Equal(config.Subjects, subjects) {
			return nil
		}
		// A growth that began meanwhile has changed the subjects on purpose.
		if now, err := s.readLayout(ctx); err != nil || now.version != layout.version {
			return err
		}
		config.Subjects = subjects
		_, err = s.js.UpdateStream(ctx, config)
		return err
	})
}
