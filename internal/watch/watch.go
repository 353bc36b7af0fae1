// Package watch looks at the fleet as a whole: it exports metrics, compares deploys, finds incidents,
// applies the brake and the daily budgets, and decides what people are told.
package watch

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/fleet"
	"github.com/unloop/unloop/internal/model"
	"github.com/unloop/unloop/internal/notify"
)

// Flags are the flags of serve that belong here.
type Flags struct {
	notify.Flags `embed:""`
	MetricAgents int `default:"100" help:"The most agents that get metric series of their own. The rest share agent=\"_other\"."`
}

// Options are what a Watch works with.
type Options struct {
	// Detector is not called before Run or Deploy is.
	Detector model.Detector
	// Leader reports whether this replica is the one that acts for the fleet.
	Leader   func() bool
	Memo     notify.Store
	View     *fleet.View
	Registry prometheus.Registerer
	Log      zerolog.Logger
	Notify   Flags
}

// Watch is safe for concurrent use.
type Watch struct {
	Options
}

// New registers the metrics.
func New(o Options) *Watch { return &Watch{Options: o} }

// Stored counts a summary.
func (w *Watch) Stored(before, after *model.Summary) {}

// Commanded counts a command.
func (w *Watch) Commanded(c event.Command) {}

// Run works until ctx ends.
func (w *Watch) Run(ctx context.Context) {}
