package stream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/unloop/unloop/event"
)

// attempt is a run of a task.
type attempt struct {
	Run string `json:"run"`
	// At is when it named the task, in Unix nanoseconds. Version 1 stored a position here, which comes before any such time.
	At int64 `json:"position"`
}

// Partitions that work through a backlog note attempts out of order, and before they judge them. So beside the
// last few, those are kept that came close before the last.
const (
	attemptsKept, maxAttemptsKept = 8, 256
	attemptsKeptFor               = 10 * time.Second
)

func taskName(agent, task string) string {
	sum := sha256.Sum256([]byte(task))
	return "task." + event.Token(agent) + "." + hex.EncodeToString(sum[:])
}

// Attempts says where a run stands among its task's attempts.
type Attempts struct {
	// Previous is the run that took up the task last before it, if any.
	Previous *event.Ref
	// Overtaken is the time of the last attempt that came after the run and was noted before it, or zero.
	Overtaken int64
}

// NoteAttempt records that a run took up a task at a stored time, unless that has been done.
func (g *Generation) NoteAttempt(ctx context.Context, run event.Ref, task string, at time.Time) (found Attempts, err error) {
	name, own := taskName(run.Agent, task), attempt{run.Run, at.UnixNano()}
	place := g.stateOf(name)
	// Most tasks are new, and then this one write is all.
	if err = g.replaceState(ctx, place, Encode([]attempt{own}), 0); !errors.Is(err, ErrConflict) {
		return found, err
	}
	// Without the lock, a burst of attempts would spend its time on conflicts.
	lock := &g.taskLocks[hashOf(name)%uint32(len(g.taskLocks))]
	lock.Lock()
	defer lock.Unlock()
	_, err = g.changeState(ctx, place, func(old []byte) []byte {
		var attempts []attempt
		_ = Decode(old, &attempts) // There may be none.
		noted := slices.Contains(attempts, own)
		attempts = slices.DeleteFunc(attempts, func(a attempt) bool { return a.Run == run.Run })
		i, _ := slices.BinarySearchFunc(attempts, own, func(a, b attempt) int { return cmp.Compare(a.At, b.At) })
		if found = (Attempts{}); i > 0 {
			found.Previous = &event.Ref{Agent: run.Agent, Run: attempts[i-1].Run}
		}
		if i < len(attempts) {
			found.Overtaken = attempts[len(attempts)-1].At
		}
		if noted {
			return nil
		}
		return Encode(latestAttempts(slices.Insert(attempts, i, own)))
	})
	return found, err
}

func latestAttempts(attempts []attempt) []attempt {
	oldest := attempts[len(attempts)-1].At - int64(attemptsKeptFor)
	for len(attempts) > maxAttemptsKept || len(attempts) > attemptsKept && attempts[0].At < oldest {
		attempts = attempts[1:]
	}
	return attempts
}

// ClearTask forgets a task's attempts, so that the next starts with a clean slate.
func (g *Generation) ClearTask(ctx context.Context, agent, task string) error {
	_, err := g.publish(ctx, g.stateOf(taskName(agent, task)).subject, []byte("[]"))
	return err
}
