package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/api/wire"
	"github.com/unloop/unloop/internal/auth"
	"github.com/unloop/unloop/internal/model"
	"github.com/unloop/unloop/internal/redact"
)

const (
	// keptOfFault is how much of a bad event is searched for its names, and redacted to be kept.
	keptOfFault = 64 << 10
	// maxRejections is the most set-aside events that one request looks through.
	maxRejections = 10_000
)

// setAside keeps what can be redacted of each bad event. Text that is not JSON has no fields to redact by, and is dropped.
func (s *Server) setAside(r *http.Request, faults []fault, redactor *redact.Redactor) {
	if len(faults) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), workTimeout)
	defer cancel()
	caller := auth.From(ctx)
	for _, f := range faults {
		text := salvage(f.text, keptOfFault)
		owner := claimedBy(text).owner(caller)
		kept := redactor.JSON(text)
		cause := f.err
		// An invalid event's error quotes the start of the value, cut too short for a pattern to find.
		if _, again := event.Decode(kept); errors.Is(cause, event.ErrInvalid) && errors.Is(again, event.ErrInvalid) && len(kept) > 0 {
			cause = again
		}
		s.detector.Reject(ctx, owner, r.Pattern, kept, redactedError{cause, redactor.Text(cause.Error())})
	}
}

// redactedError has the kind of its cause, and none of its secrets.
type redactedError struct {
	cause error
	text  string
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }

// claim is what a bad event says about whose it is, which lets a purge find it.
type claim struct{ event.Event }

func claimedBy(text []byte) claim {
	var members map[string]jsontext.Value
	_ = json.Unmarshal(text, &members, tolerant)
	var c claim
	for name, value := range members {
		// Each member is read alone, so that one bad field does not hide the others.
		if slices.Contains([]string{"agent", "run", "labels"}, strings.ToLower(name)) {
			read := c.Event
			if read.UnmarshalJSON(fmt.Appendf(nil, `{%q:%s}`, name, value)) == nil {
				c.Event = read
			}
		}
	}
	return c
}

// owner is the run that the event names, as far as the sender may speak for it.
func (c claim) owner(sender auth.Caller) event.Ref {
	agent := cmp.Or(c.Agent, sender.OnlyAgent(), event.DefaultAgent)
	if !sender.Allows(agent) || c.Agent == "" && c.Run == "" {
		return event.Ref{Agent: sender.OnlyAgent()}
	}
	return event.Ref{Agent: agent, Run: c.Run}
}

func (s *Server) listRejections(w http.ResponseWriter, r *http.Request) error {
	q, err := readQuery(r, "agent", "limit")
	if err != nil {
		return err
	}
	agent, limit := q.Get("agent"), q.count("limit", defaultLimit, maxRejections)
	if err := cmp.Or(q.err, permitFilter(r, agent)); err != nil {
		return err
	}
	caller, search := auth.From(r.Context()), limit
	if agent != "" || !caller.AllowsAll() {
		search = maxRejections
	}
	ctx, cancel := bounded(r)
	defer cancel()
	all, err := s.detector.Rejections(ctx, search)
	if err != nil {
		return err
	}
	shown := []model.Rejection{}
	for _, rejection := range all {
		if len(shown) < limit && caller.Allows(rejection.Agent) && (agent == "" || agent == rejection.Agent) {
			shown = append(shown, rejection)
		}
	}
	return reply(w, wire.Rejections{Rejections: shown})
}
