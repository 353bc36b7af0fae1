package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unloop/unloop/internal/store"
	"github.com/unloop/unloop/stream"
)

// clusterPatience is how long a cluster may take to elect its leaders.
const clusterPatience = 30 * time.Second

func (s *Service) openStore(ctx context.Context, o Options) (*store.Store, error) {
	conn, err := s.connect(o)
	if err != nil {
		return nil, err
	}
	o.Streams.Prefix = o.Credentials.Prefix
	for started := time.Now(); ; {
		stored, err := store.Open(ctx, conn, o.Streams)
		if err == nil || !passing(err) || time.Since(started) > clusterPatience || !store.Sleep(ctx, 250*time.Millisecond) {
			return stored, err
		}
		o.Log.Warn().Err(err).Msg("JetStream is not ready; trying again")
	}
}

// passing picks the errors of a cluster that is starting, or of two replicas making the streams at once.
func passing(err error) bool {
	const noPeersYet jetstream.ErrorCode = 10005
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.Code == http.StatusServiceUnavailable && !errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) ||
			api.ErrorCode == noPeersYet || api.ErrorCode == jetstream.JSErrCodeStreamNameInUse || api.ErrorCode == jetstream.JSErrCodeStreamNotFound
	}
	return errors.Is(err, context.DeadlineExceeded)
}

func (s *Service) connect(o Options) (*nats.Conn, error) {
	options := []nats.Option{
		nats.Name("unloop detector"), nats.NoCallbacksAfterClientClose(),
		// A connection that has gone quiet is given up within seconds, for another node.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		// What could not be sent is tried again from the checkpoint, and not kept to arrive late.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { o.Log.Warn().Err(err).Msg("lost NATS; reconnecting") }),
		nats.ReconnectHandler(func(c *nats.Conn) { o.Log.Info().Str("nats", c.ConnectedAddr()).Msg("reconnected to NATS") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { o.Log.Warn().Err(err).Msg("NATS error") }),
		nats.ClosedHandler(func(c *nats.Conn) { s.failed <- fmt.Errorf("NATS closed the connection for good: %w", c.LastError()) }),
	}
	if o.NATS == "" {
		o.Embedded.User, o.Embedded.Password, o.Embedded.Token, o.Embedded.Log = o.Credentials.User, o.Credentials.Password, o.Credentials.Token, o.Log
		server, err := stream.StartServer(o.Embedded)
		if err != nil {
			return nil, err
		}
		s.onStop(server.Stop)
		o.NATS, s.NATSURL, options = server.URL(), server.URL(), append(options, server.InProcess())
	}
	conn, err := o.Credentials.Connect(o.NATS, options...)
	if err != nil {
		return nil, err
	}
	s.onStop(conn.Close)
	if s.NATSURL == "" {
		s.NATSURL = "nats://" + conn.ConnectedAddr()
	}
	return conn, nil
}
