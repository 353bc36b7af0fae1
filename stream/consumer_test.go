package stream

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// slowServer fails to make a consumer for whoever would not wait longer than for any other request.
type slowServer struct{ jetstream.JetStream }

func (s slowServer) CreateConsumer(ctx context.Context, stream string, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	if deadline, _ := ctx.Deadline(); time.Until(deadline) <= requestTimeout {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return s.JetStream.CreateConsumer(ctx, stream, config)
}

func newStore(t *testing.T) *Store {
	server, err := StartServer(ServerConfig{Listen: "127.0.0.1:0", Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	conn, err := nats.Connect(server.URL())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	s, err := Open(t.Context(), conn, Config{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAStreamThatIsSlowToMakeConsumersIsStillRead(t *testing.T) {
	s := newStore(t)
	s.js = slowServer{s.js}
	failures := 0
	for _, err := range s.Current().Follow(t.Context(), 0, 0) {
		if err == nil {
			return
		}
		if failures++; failures == 3 {
			t.Fatal(err)
		}
	}
}

// stuckServer pauses its first consumer, which then sends only heartbeats, like one on a node that is behind.
type stuckServer struct {
	jetstream.JetStream
	made int
}

func (s *stuckServer) CreateConsumer(ctx context.Context, stream string, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	if s.made++; s.made == 1 {
		config.PauseUntil = new(time.Now().Add(time.Hour))
	}
	return s.JetStream.CreateConsumer(ctx, stream, config)
}

func TestAConsumerThatStandsStillIsReplaced(t *testing.T) {
	s := newStore(t)
	s.js, s.Config.Replicas = &stuckServer{JetStream: s.js}, 3
	if err := s.Append(t.Context(), Append{Kind: Step, Key: "a.r", Data: []byte("{}")}); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for entry, err := range s.Current().Follow(ctx, s.Current().Partition("a.r"), 0) {
		if err == nil && entry.Kind == Step {
			return
		}
	}
	t.Fatal("the entry was never read")
}
