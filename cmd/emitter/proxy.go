package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/cli"
	"github.com/unloop/unloop/internal/cli/remote"
	"github.com/unloop/unloop/internal/ingest/proxy"
)

type proxyCmd struct {
	Upstream    string `required:"" placeholder:"URL" help:"The model provider. Each request's path is appended to it."`
	Listen      string `default:"127.0.0.1:8845" help:"Address that agents use as their base URL."`
	AdminListen string `placeholder:"ADDRESS" help:"Address for /metrics, /healthz and /readyz. Default: none."`
	remote.Flags
	Agent        string            `help:"Agent of requests with no Unloop-Agent header. Default: the coding CLI's name, or default."`
	AgentVersion string            `help:"Version of requests with no Unloop-Version header."`
	Label        map[string]string `placeholder:"KEY=VALUE" help:"Label for every run."`
	Deadline     time.Duration     `default:"1s" help:"Longest wait for the detector, after which requests are forwarded without it."`
	Grace        time.Duration     `default:"30s" help:"Time that open responses have to finish at shutdown."`
	proxyFlags
}

// proxyFlags are those that `emitter run --proxy` has too.
type proxyFlags struct {
	PauseWait time.Duration `group:"The proxy" default:"5m" help:"How long a paused run's request waits for a resume before it is refused."`
	MaxSteps  int64         `group:"The proxy" help:"Cap on a run's tool calls. Default: none while the detector answers, and otherwise the policy's cap or 1000."`
	MaxTokens int64         `group:"The proxy" help:"Cap on a run's tokens. Default: none while the detector answers, and otherwise the policy's cap or 50 million."`
	redactFlags
}

// start returns a proxy with the given options and those of the flags.
func (f proxyFlags) start(detector remote.Flags, o proxy.Options) (p *proxy.Proxy, err error) {
	switch {
	case len(o.Agent) > event.MaxNameBytes:
		return nil, fmt.Errorf("--agent: a name is at most %d bytes", event.MaxNameBytes)
	case f.MaxSteps < 0 || f.MaxTokens < 0 || o.Deadline < 0:
		return nil, errors.New("--max-steps, --max-tokens and --deadline cannot be negative")
	}
	if _, err := detector.TLSConfig(); err != nil {
		return nil, err
	}
	if o.Redactor, err = f.redactor(); err != nil {
		return nil, err
	}
	o.Detector, o.PauseWait, o.MaxSteps, o.MaxTokens = detector.Client(), f.PauseWait, f.MaxSteps, f.MaxTokens
	// The key that is kept on a machine would not do: a replica on another could read no checkpoint.
	o.Secret = f.RedactKey
	return proxy.New(o), nil
}

func (c *proxyCmd) Run(ctx context.Context) error {
	upstream, err := proxy.ParseUpstream(c.Upstream)
	if err != nil {
		return fmt.Errorf("--upstream: %w", err)
	}
	log := cli.Logger(zerolog.InfoLevel)
	p, err := c.start(c.Flags, proxy.Options{Agent: c.Agent, Version: c.AgentVersion, Labels: c.Label, Deadline: c.Deadline, Log: log})
	if err != nil {
		return err
	}
	defer p.Close()
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	ready := log.Info().Str("http", "http://"+listener.Addr().String()).Str("upstream", upstream.Host)
	if c.AdminListen != "" {
		admin, err := net.Listen("tcp", c.AdminListen)
		if err != nil {
			return fmt.Errorf("--admin-listen: %w", err)
		}
		server := &http.Server{Handler: p.Admin(), ReadHeaderTimeout: 10 * time.Second}
		go func() { _ = server.Serve(admin) }()
		defer server.Close()
		ready.Str("admin", "http://"+admin.Addr().String())
	}
	go cli.LimitMemory(ctx, func(live int64) int64 { return max(160<<20, live*7/6) })
	ready.Msg("ready")
	return p.Serve(ctx, listener, upstream, c.Grace)
}
