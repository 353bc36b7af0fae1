package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

const (
	pullBatch     = 256
	pullExpiry    = 5 * time.Second
	pullHeartbeat = 400 * time.Millisecond
	// A consumer that sends neither message nor heartbeat for this long is given up.
	pullSilence = 3 * pullHeartbeat

	maxConsumerTimeout = 30 * time.Second
)

// delivery is a stored message or, with a nil Msg, word that there is none up to position.
type delivery struct {
	*nats.Msg
	position uint64
	at       time.Time
	// pending is the number of later messages that match.
	pending uint64
}

// source is a part of a stream to read.
type source struct {
	stream string
	filter string
	// after is the last position not wanted.
	after uint64
}

// follow yields a source's messages in order, each once, until ctx ends. An error is yielded
// for the record: following goes on with a new consumer.
//
// It pulls by hand because the client library takes a stored message that has a Status header
// for word from the server, which would let one event block its partition.
func (s *Store) follow(ctx context.Context, src source) iter.Seq2[delivery, error] {
	return func(yield func(delivery, error) bool) {
		for ctx.Err() == nil {
			err := s.pull(ctx, &src, func(d delivery) bool { return yield(d, nil) })
			if err == nil || ctx.Err() != nil || !yield(delivery{}, fmt.Errorf("follow %s: %w", src.filter, err)) {
				return
			}
			Sleep(ctx, 100*time.Millisecond)
		}
	}
}

// scan yields what a source holds now. It ends at the first error.
func (s *Store) scan(ctx context.Context, src source) iter.Seq2[delivery, error] {
	return func(yield func(delivery, error) bool) {
		started, wanted := time.Now(), true
		for {
			err := s.pull(ctx, &src, func(d delivery) bool {
				wanted = d.Msg == nil || yield(d, nil)
				return wanted && d.pending > 0
			})
			var next *storedMessage
			if err == nil && wanted && s.Config.Replicas > 1 {
				// The consumer may have been on a node that is behind.
				next, err = s.nextFromLeader(ctx, src.stream, src.filter, src.after+1)
			}
			if err != nil {
				yield(delivery{}, fmt.Errorf("read %s: %w", src.filter, err))
			}
			if next == nil || next.Time.After(started) || !Sleep(ctx, 20*time.Millisecond) {
				return
			}
		}
	}
}

// pull reads through one short-lived consumer, moving src.after on. It returns nil when handle says to stop.
func (s *Store) pull(ctx context.Context, src *source, handle func(delivery) bool) error {
	reconnected := s.conn.StatusChanged(nats.CONNECTED)
	defer s.conn.RemoveStatusListener(reconnected)
	consumer, err := s.createConsumer(ctx, src)
	if err != nil {
		return err
	}
	address := consumer.Stream + "." + consumer.Name
	defer func() { _ = s.conn.PublishRequest("$JS.API.CONSUMER.DELETE."+address, s.conn.NewInbox(), nil) }()
	inbox := make(chan *nats.Msg, 4*pullBatch)
	subscription, err := s.conn.ChanSubscribe(s.conn.NewInbox(), inbox)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	if consumer.NumPending == 0 && !handle(delivery{position: src.after}) {
		return nil
	}

	window := pullWindow{wide: s.widePulls}
	defer window.narrow()
	silence := time.NewTicker(pullSilence)
	defer silence.Stop()
	var received, asked uint64
	var idle idleCheck
	heard, created := true, time.Now()
	for {
		for ; asked <= pullBatch; asked += pullBatch {
			if err := s.conn.PublishRequest("$JS.API.CONSUMER.MSG.NEXT."+address, subscription.Subject, window.request(s.conn.MaxPayload())); err != nil {
				return err
			}
		}
		var msg *nats.Msg
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-reconnected:
			return errors.New("the consumer may have been lost with the connection")
		case <-silence.C:
			if !heard && len(inbox) == 0 {
				return errors.New("the consumer has gone silent")
			}
			heard = false
			continue
		case msg = <-inbox:
			heard = true
		}

		var d delivery
		var sent uint64
		switch status := msg.Header.Get("Status"); {
		case msg.Reply != "":
			d, sent = delivered(msg)
			received++
			asked--
		case status == "100":
			d.position, sent = max(src.after, number(msg.Header.Get("Nats-Last-Stream"))), number(msg.Header.Get("Nats-Last-Consumer"))
		case msg.Header.Get("Nats-Pending-Messages") != "":
			// A request that has not expired has ended at its limit of bytes.
			window.noteLimit(status == "409")
			asked -= min(asked, number(msg.Header.Get("Nats-Pending-Messages")))
			continue
		case status == "503" && received == 0 && time.Since(created) < pullSilence:
			// In a cluster, word of a new consumer takes a moment to get round.
			Sleep(ctx, 5*time.Millisecond)
			asked -= pullBatch
			continue
		default:
			return fmt.Errorf("the consumer answered %s %s", status, msg.Header.Get("Description"))
		}
		if sent != received {
			return errors.New("messages were lost on the way")
		}
		if d.Msg != nil && d.position <= src.after {
			continue
		}
		src.after = d.position
		if !handle(d) {
			return nil
		}
		if d.Msg == nil && s.isStuck(ctx, src, &idle) {
			return errors.New("the consumer is on a NATS node that is behind")
		}
	}
}

// idleCheck is when a stream's leader was last asked about an idle consumer, and the message that it then had for it, if any.
type idleCheck struct {
	at   time.Time
	owed uint64
}

// isStuck reports whether an idle consumer has long been owed a message. In a cluster it reads its own node's copy of
// the stream, and goes on sending heartbeats if that copy stands still.
func (s *Store) isStuck(ctx context.Context, src *source, last *idleCheck) bool {
	if s.Config.Replicas == 1 || time.Since(last.at) < time.Second {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, pullHeartbeat)
	defer cancel()
	next, _ := s.nextFromLeader(ctx, src.stream, src.filter, src.after+1) // Without a leader, no copy moves.
	if last.at = time.Now(); next == nil {
		return false
	}
	stuck := next.Position == last.owed
	last.owed = next.Position
	return stuck
}

func (s *Store) createConsumer(ctx context.Context, src *source) (*jetstream.ConsumerInfo, error) {
	config := jetstream.ConsumerConfig{
		Name: nuid.Next(), FilterSubject: src.filter, AckPolicy: jetstream.AckNonePolicy,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: src.after + 1,
		Replicas: 1, MemoryStorage: true, InactiveThreshold: 30 * time.Second,
	}
	// The server counts a new consumer's backlog run by run. Where that takes longer than we wait, asking again would never help.
	started, timeout := time.Now(), max(requestTimeout, time.Duration(s.consumerTimeout.Load()))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	consumer, err := s.js.CreateConsumer(ctx, src.stream, config)
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		s.consumerTimeout.Store(int64(min(2*time.Since(started), maxConsumerTimeout)))
	}
	if err != nil {
		return nil, fmt.Errorf("create a consumer: %w", err)
	}
	return consumer.CachedInfo(), nil
}

// delivered reads a message's place, and its number among those that the consumer has sent.
func delivered(msg *nats.Msg) (d delivery, sent uint64) {
	meta, err := msg.Metadata()
	if err != nil {
		return delivery{}, 0
	}
	return delivery{Msg: msg, position: meta.Sequence.Stream, at: meta.Timestamp, pending: meta.NumPending}, meta.Sequence.Consumer
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	return n
}
