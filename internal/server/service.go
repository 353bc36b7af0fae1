// Package server puts one detector together: NATS, the engine, alerts, the HTTP API and the console.
package server

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/unloop/unloop/alerts"
	"github.com/unloop/unloop/internal/cli"
	"github.com/unloop/unloop/internal/engine"
	"github.com/unloop/unloop/internal/fleet"
	"github.com/unloop/unloop/internal/records"
	redaction "github.com/unloop/unloop/internal/redact/stored"
	"github.com/unloop/unloop/internal/server/api"
	"github.com/unloop/unloop/internal/server/console"
	"github.com/unloop/unloop/stream"
)

// Options configure a Service.
type Options struct {
	// NATS is the URL of an existing server. Without it, Embedded is started.
	NATS        string
	Credentials cli.NATSFlags
	Embedded    stream.ServerConfig
	Streams     stream.Config

	Policy engine.PolicyFlags
	// ConfirmPolicy applies Policy even if it would stop many live runs.
	ConfirmPolicy bool
	CacheBytes    int64
	Alerts        alerts.Flags

	// HTTP is the host:port to listen on, and Tokens the file of bearer tokens, if any.
	HTTP, Tokens string
	// TLSCert and TLSKey name PEM files, for HTTP and the embedded NATS.
	TLSCert, TLSKey string
	RedactKey       string
	PublicMetrics   bool

	Log zerolog.Logger
	// Clock, if set, converts wall time to the time that runs' timers go by.
	Clock func(wall time.Time) time.Time
}

// Service is a running detector.
type Service struct {
	// HTTPURL and NATSURL say where it can be reached. NATSURL holds no credentials.
	HTTPURL, NATSURL string
	Detector         records.Detector
	// Metrics holds what /metrics serves.
	Metrics prometheus.Collector
	// InProcess connects a NATS client to the embedded server, if there is one, whatever TLS that asks of others.
	InProcess nats.Option
	// Failed receives an error that the service cannot get over.
	Failed <-chan error

	failed chan error
	// stops are called last first.
	stops []func()
}

// Start returns once the service is ready.
func Start(ctx context.Context, o Options) (*Service, error) {
	s := &Service{failed: make(chan error, 2)}
	s.Failed = s.failed
	if err := s.start(ctx, o); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Stop hands the partitions over, finishes the requests under way and closes everything.
func (s *Service) Stop() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
	s.stops = nil
}

func (s *Service) onStop(stop func()) { s.stops = append(s.stops, stop) }

func (s *Service) start(ctx context.Context, o Options) error {
	listener, err := listen(o)
	if err != nil {
		return err
	}
	s.onStop(func() { _ = listener.Close() })
	s.HTTPURL, o.Embedded.TLS = listener.url(), listener.tls
	stored, err := stream.Connect(ctx, s.streamOptions(o))
	if err != nil {
		return err
	}
	s.onStop(stored.Close)
	s.NATSURL, s.InProcess = stored.URL(), stored.InProcess()
	if o.Clock != nil {
		stored.Clock = o.Clock
	}

	keys := redaction.Keys{Given: o.RedactKey}
	if keys.Secret, keys.Created, err = stored.InstallationSecret(ctx); err != nil {
		return err
	}

	registry := prometheus.NewRegistry()
	s.Metrics = registry
	liveHeap := collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:`)})
	registry.MustRegister(collectors.NewGoCollector(liveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	runs, err := fleet.Join(fleet.Options{Store: stored, RedactKeys: keys})
	if err != nil {
		return err
	}
	s.onStop(runs.Close)
	var detector *engine.Engine
	leader := func() bool { return detector.Leader() }
	enforcer := &fleet.Enforcer{Leader: leader, Fleet: runs, Log: o.Log}
	monitor := alerts.New(alerts.Options{
		Leader: leader, Policy: enforcer.Policy, Store: stored, Fleet: runs, Registry: registry, Log: o.Log, Flags: o.Alerts,
	})
	checkPolicy := checkStartupPolicy
	if o.ConfirmPolicy {
		checkPolicy = nil
	}
	detector, err = engine.Start(ctx, engine.Options{
		Store: stored, Policy: o.Policy, CheckPolicy: checkPolicy, CacheBytes: o.CacheBytes, Registry: registry, Log: o.Log,
		Observer: &observer{Monitor: monitor, store: stored}, RedactKeys: keys,
	})
	if err != nil {
		return err
	}
	s.onStop(detector.Stop)
	s.Detector, monitor.Detector, enforcer.Detector = detector, detector, detector

	s.serveHTTP(listener, api.Options{
		Detector: detector, Totals: detector, Fleet: runs, Alerts: monitor, Tokens: listener.tokens, RedactKeys: keys,
		Traces: stored, Conversations: stored, Registry: registry,
		Metrics: metricsHandler(detector, registry), PublicMetrics: o.PublicMetrics, Log: o.Log,
	})
	for detector.Ready() != nil {
		if !stream.Sleep(ctx, 5*time.Millisecond) {
			return fmt.Errorf("stopped while not ready: %w", detector.Ready())
		}
	}
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	var watched sync.WaitGroup
	watched.Go(func() { monitor.Run(watching) })
	watched.Go(func() { enforcer.Run(watching) })
	s.onStop(func() { stopWatching(); watched.Wait() })
	return nil
}

func (s *Service) streamOptions(o Options) stream.Options {
	login := o.Credentials
	o.Streams.Prefix, o.Embedded.User, o.Embedded.Password, o.Embedded.Token = login.Prefix, login.User, login.Password, login.Token
	if o.NATS == "" {
		// The embedded server is reached without a socket, and so without TLS, whatever it asks of others.
		login.CA, login.Cert, login.Key = "", "", ""
	}
	return stream.Options{URL: o.NATS, Embedded: o.Embedded, Streams: o.Streams, Dial: login.Connect, Closed: func(err error) { s.failed <- err }, Log: o.Log}
}

func (s *Service) serveHTTP(listener listener, options api.Options) {
	handler := api.New(options)
	console.Mount(handler, options)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	// OTLP over gRPC shares the port.
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	// The library logs each failed handshake, as of a probe that only connects.
	server.ErrorLog = log.New(options.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: time.Minute}), "", 0)
	serve := server.Serve
	if listener.tls != nil {
		server.TLSConfig, serve = listener.tls.Clone(), func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	go func() {
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.failed <- fmt.Errorf("serve HTTP: %w", err)
		}
	}()
	s.onStop(func() {
		// The partitions go last, since requests under way may be waiting for them.
		handler.Close()
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	})
}

// metricsHandler has runs counted that were judged a moment ago.
func metricsHandler(detector *engine.Engine, registry *prometheus.Registry) http.Handler {
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 250*time.Millisecond)
		defer cancel()
		detector.Flush(ctx)
		metrics.ServeHTTP(w, r)
	})
}

// MemoryLimit is how much memory a detector takes before it collects garbage, given how much is live.
func MemoryLimit(live int64) int64 { return live*3/2 + 192<<20 }
