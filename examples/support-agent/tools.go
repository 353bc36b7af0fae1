package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/unloop/unloop/client"
)

type args = map[string]string

// A tool returns what the model is to read. Its error means that the agent must stop.
type tool func(context.Context, args) (string, error)

// loadTools puts the shop's tools under the detector or, given a recording, stand-ins for them.
func loadTools(recordingPath string) (map[string]tool, error) {
	var recording *client.Recording
	if recordingPath != "" {
		var err error
		if recording, err = client.LoadRecording(recordingPath, client.Redaction{}); err != nil {
			return nil, err
		}
	}
	tools := map[string]tool{}
	for name, live := range newShop().tools() {
		wrapped := client.Wrap(name, func(ctx context.Context, a args) (any, error) {
			if recording == nil {
				return live(a)
			}
			encoded, _ := json.Marshal(a)
			return recording.Tool(name)(ctx, encoded)
		})
		tools[name] = func(ctx context.Context, a args) (string, error) {
			result, err := wrapped(ctx, a)
			return result.String(), err
		}
	}
	for _, exit := range []client.Exit{client.GiveUp(), client.EscalateToHuman()} {
		tools[exit.Name] = func(ctx context.Context, a args) (string, error) { return exit.Call(ctx, a["reason"]) }
	}
	return tools, nil
}

type order struct {
	ID      string `json:"id"`
	Item    string `json:"item"`
	Address string `json:"address"`
	Status  string `json:"status"`
}

// A shop stands for the live system.
type shop []*order

func newShop() shop {
	return shop{
		{"EU-1042", "desk lamp", "3 Mill Lane", "paid"},
		{"US-1042", "kettle", "80 Lake Street", "paid"},
		{"EU-2210", "rug", "14 Station Road", "paid"},
	}
}

func (s shop) tools() map[string]func(args) (any, error) {
	return map[string]func(args) (any, error){
		"search_help":  func(args) (any, error) { return []string{}, nil },
		"find_orders":  s.find,
		"get_order":    s.with(func(*order, args) {}),
		"refund_order": s.with(func(o *order, _ args) { o.Status = "refunded" }),
		"set_address":  s.with(func(o *order, a args) { o.Address = a["address"] }),
		"send_receipt": func(args) (any, error) { return nil, errors.New("the mail server refused the sender's address") },
		"track_parcel": func(args) (any, error) { return nil, errors.New("the carrier cannot be reached from here") },
	}
}

func (s shop) find(a args) (any, error) {
	ids := []string{}
	for _, o := range s {
		if strings.Contains(o.ID, a["number"]) {
			ids = append(ids, o.ID)
		}
	}
	return ids, nil
}

// with makes a tool that changes one order and returns it.
func (s shop) with(change func(*order, args)) func(args) (any, error) {
	return func(a args) (any, error) {
		for _, o := range s {
			if o.ID == a["id"] {
				change(o, a)
				return *o, nil
			}
		}
		return nil, fmt.Errorf("there is no order %s", a["id"])
	}
}
