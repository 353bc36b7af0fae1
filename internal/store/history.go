package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// History calls visit for a run's entries at positions from `from` to just short of `before`.
// expected, the likely number of them, saves reading far past the end.
func (s *Store) History(ctx context.Context, key Key, from, before uint64, expected int, visit func(Entry) error) error {
	// The two kinds are read apart and merged, because the server finds a literal subject by its index,
	// and a wildcard by going through every message.
	control, err := s.nextControl(ctx, key, from)
	controlsBefore := func(position uint64) error {
		for err == nil && control != nil && control.Position < position {
			if err = visit(*control); err == nil {
				control, err = s.nextControl(ctx, key, control.Position+1)
			}
		}
		return err
	}
	if err := s.steps(ctx, key, from, before, expected, func(step Entry) error {
		if err := controlsBefore(step.Position); err != nil {
			return err
		}
		return visit(step)
	}); err != nil {
		return err
	}
	return controlsBefore(before)
}

func (s *Store) nextControl(ctx context.Context, key Key, from uint64) (*Entry, error) {
	msg, err := s.nextFromLeader(ctx, s.events, s.subject("log", s.inPartition(key), string(Control)), from)
	if msg == nil {
		return nil, err
	}
	return new(s.entry(msg.Subject, msg.Position, msg.Time.UTC(), msg.Data)), nil
}

// steps is History for what the agent published.
func (s *Store) steps(ctx context.Context, key Key, from, before uint64, expected int, visit func(Entry) error) error {
	filter := s.subject("log", s.inPartition(key), string(Step))
	for batch := min(expected+2, pullBatch); from < before; batch = min(4*batch, pullBatch) {
		entries, err := s.directBatch(ctx, filter, from, batch)
		if err != nil {
			return fmt.Errorf("read %s: %w", filter, err)
		}
		if len(entries) == 0 {
			// The answer may have come from a follower that is behind. The leader has the last word.
			msg, err := s.nextFromLeader(ctx, s.events, filter, from)
			if msg == nil {
				return err
			}
			entries = append(entries, s.entry(msg.Subject, msg.Position, msg.Time.UTC(), msg.Data))
		}
		for _, e := range entries {
			if e.Position >= before {
				return nil
			}
			if err := visit(e); err != nil {
				return err
			}
			from = e.Position + 1
		}
	}
	return nil
}

// directBatch reads up to batch entries from any node that has the stream. It stops at an entry
// whose own headers leave doubt about the server's, which History then gets from the leader.
func (s *Store) directBatch(ctx context.Context, filter string, from uint64, batch int) ([]Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	inbox := make(chan *nats.Msg, batch+1)
	subscription, err := s.conn.ChanSubscribe(s.conn.NewInbox(), inbox)
	if err != nil {
		return nil, err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	request := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%s,"batch":%d,"max_bytes":%d}`, from, encode(filter), batch, 4<<20)
	if err := s.conn.PublishRequest("$JS.API.DIRECT.GET."+s.Config.Name("events"), subscription.Subject, request); err != nil {
		return nil, err
	}
	var entries []Entry
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case msg := <-inbox:
			subject, position := msg.Header.Get(jetstream.SubjectHeader), number(msg.Header.Get(jetstream.SequenceHeader))
			at, err := time.Parse(time.RFC3339Nano, msg.Header.Get(jetstream.TimeStampHeaer))
			if err != nil || position < from || subject != filter || hasRepeats(msg.Header) {
				return entries, nil // The end of the batch, or an entry for the leader.
			}
			entries = append(entries, s.entry(subject, position, at.UTC(), msg.Data))
			from = position + 1
		}
	}
}

func hasRepeats(header nats.Header) bool {
	for _, values := range header {
		if len(values) > 1 {
			return true
		}
	}
	return false
}

type storedMessage struct {
	Subject  string    `json:"subject"`
	Position uint64    `json:"seq"`
	Time     time.Time `json:"time"`
	Data     []byte    `json:"data"`
}

// nextFromLeader returns the first message that matches at or after a position, or nil.
func (s *Store) nextFromLeader(ctx context.Context, in jetstream.Stream, filter string, from uint64) (*storedMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%s}`, from, encode(filter))
	reply, err := s.conn.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET."+in.CachedInfo().Config.Name, request)
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message *storedMessage      `json:"message"`
	}
	if err == nil {
		err = decode(reply.Data, &answer)
	}
	if err == nil && answer.Error != nil && !errors.Is(answer.Error, jetstream.ErrMsgNotFound) {
		err = answer.Error
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", filter, err)
	}
	return answer.Message, nil
}

// HasEntry reports whether a partition has an entry between two positions, both left out.
func (s *Store) HasEntry(ctx context.Context, partition int, after, before uint64) (bool, error) {
	msg, err := s.nextFromLeader(ctx, s.events, s.partitionFilter(partition), after+1)
	return msg != nil && msg.Position < before, err
}
