package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/judge"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/stream"
)

// What a replica can ask a partition's owner.
const (
	askJudged      = "reach"  // answer once everything before Position, or else before Before, is judged
	askSummary     = "report" // a run's summary and budget
	askInheritable = "legacy" // what a run passes on, once its entries before Before are judged
	askCounted     = "count"  // answer once the daily totals are up to date
	askPurge       = "purge"  // forget a run and erase its state
)

// ownerTimeout is how long a request about a run waits before the run's stored summary has to do.
const ownerTimeout = time.Second

// askAgainAfter makes up for an askJudged request that was lost with an owner that left. A partition is waiting for the answer.
const askAgainAfter = 200 * time.Millisecond

type ownerRequest struct {
	Topic    string     `json:"topic"`
	Key      stream.Key `json:"key,omitzero"`
	Position uint64     `json:"position,omitzero"`
	// Before is a stored time, in Unix nanoseconds.
	Before int64 `json:"before,omitzero"`
	// Timeout is how long the asker will wait, in nanoseconds.
	Timeout int64 `json:"patience"`
}

// ownerReply has no Summary or Inheritable for an unknown run.
type ownerReply struct {
	Summary     *records.Summary   `json:"summary,omitzero"`
	Budget      event.Budget       `json:"budget,omitzero"`
	Inheritable *judge.Inheritable `json:"legacy,omitzero"`
	Profile     string             `json:"profile,omitzero"`
	Position    uint64             `json:"position,omitzero"`
	Erased      int                `json:"erased,omitzero"`
	Error       string             `json:"error,omitzero"`
	// Moved says that the error came of the partition being given up.
	Moved bool `json:"moved,omitzero"`
}

func requestTopic(g *stream.Generation, partition int) string {
	return "partition." + g.PartitionKey(strconv.Itoa(partition))
}

// ask puts a request to a partition's owner, waiting for there to be one until ctx's deadline.
func (e *Engine) ask(ctx context.Context, g *stream.Generation, number int, q ownerRequest) (ownerReply, error) {
	for {
		a, err := e.askOnce(ctx, g, number, q)
		if err == nil && a.Error != "" {
			err = errors.New(a.Error)
		}
		if err == nil || q.Topic != askJudged && !a.Moved && !errors.Is(err, stream.ErrNoOwner) {
			return a, err
		}
		if e.store.Current() != g || !stream.Sleep(ctx, 20*time.Millisecond) {
			return a, fmt.Errorf("partition %d does not answer: %w", number, err)
		}
	}
}

func (e *Engine) askOnce(ctx context.Context, g *stream.Generation, number int, q ownerRequest) (a ownerReply, err error) {
	if q.Topic == askJudged {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, askAgainAfter)
		defer cancel()
	}
	deadline, _ := ctx.Deadline()
	q.Timeout = int64(time.Until(deadline))
	p := e.ownedIn(g, number)
	if p == nil {
		err = e.store.Ask(ctx, requestTopic(g, number), q, &a)
		return a, err
	}
	// The partition may be stuck behind NATS, and the caller must not be.
	answers := make(chan ownerReply, 1)
	go func() { answers <- p.answer(p.working, q) }()
	select {
	case a = <-answers:
		return a, nil
	case <-ctx.Done():
		return a, ctx.Err()
	}
}

// askAbout asks about a run, and makes do with its stored summary while the owner does not answer.
func (e *Engine) askAbout(ctx context.Context, ref event.Ref, topic string) (ownerReply, error) {
	return e.askOwnerOf(ctx, ownerRequest{Topic: topic, Key: stream.KeyOf(ref)}, ownerTimeout)
}

func (e *Engine) askOwnerOf(ctx context.Context, q ownerRequest, timeout time.Duration) (ownerReply, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	current := e.store.Current()
	if a, err := e.ask(limited, current, current.Partition(q.Key), q); err == nil {
		return a, nil
	}
	record, err := e.store.Current().Record(ctx, q.Key)
	if err != nil || record.Summary == nil {
		return ownerReply{}, err
	}
	return describe(judge.Restore(*record.Summary), q.Topic, e.settings.current.Load()), nil
}

func describe(state *judge.Run, topic string, compiled *judge.Settings) ownerReply {
	if topic == askInheritable {
		return ownerReply{Inheritable: state.Inheritable()}
	}
	summary := state.Summary()
	return ownerReply{Summary: &summary, Budget: state.Budget(compiled)}
}

func (p *partition) answer(ctx context.Context, q ownerRequest) (a ownerReply) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(q.Timeout))
	defer cancel()
	var err error
	switch q.Topic {
	case askJudged:
		if q.Position != 0 {
			err = p.awaitPosition(ctx, q.Position)
		} else {
			err = p.awaitJudged(ctx, q.Before, "")
		}
	case askCounted:
		err = p.awaitCounted(ctx)
	case askPurge:
		err = p.onWriter(ctx, func() (err error) {
			a, err = p.purge(ctx, q.Key)
			return err
		})
	case askSummary, askInheritable:
		if q.Before != 0 {
			// A run that does not get there in time is taken as it stands.
			waiting, cancel := context.WithTimeout(ctx, time.Duration(q.Timeout)-ownerTimeout)
			defer cancel()
			_ = p.awaitJudged(waiting, q.Before, q.Key)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		var r *run
		if r, err = p.load(ctx, q.Key); err == nil && !r.isNew() {
			a = describe(r.state, q.Topic, p.inForce)
			a.Profile = r.record.Profile
		}
	default:
		err = fmt.Errorf("this replica does not know the request %q", q.Topic)
	}
	if err != nil {
		a.Error, a.Moved = err.Error(), p.working.Err() != nil
	}
	return a
}
