package main

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/unloop/unloop/alerts"
	"github.com/unloop/unloop/internal/cli"
	"github.com/unloop/unloop/internal/engine"
	"github.com/unloop/unloop/internal/server"
	"github.com/unloop/unloop/stream"
)

type serveCmd struct {
	Demo          bool   `group:"Detection" help:"Also run a simulated fleet, to watch loops being caught. Uses a temporary folder in place of --data."`
	Preset        string `group:"Detection" placeholder:"NAME" help:"Preset to judge by: default, strict or research."`
	Policy        string `group:"Detection" placeholder:"FILE" help:"Policy to judge by. It replaces the stored one if it has changed since the last start. Without it, the stored policy stays."`
	Shadow        *bool  `group:"Detection" negatable:"" help:"Record and count every command, and deliver none. It is stored with the policy."`
	ConfirmPolicy bool   `group:"Detection" help:"Apply a changed --policy, --preset or --no-shadow even if it would stop over a twentieth of an agent's live runs."`

	HTTP          string `group:"HTTP" default:"127.0.0.1:8844" help:"Where to serve the API, the console and the metrics."`
	Tokens        string `group:"HTTP" placeholder:"FILE" help:"Bearer tokens. Needed to listen beyond loopback."`
	TLSCert       string `group:"HTTP" name:"tls-cert" placeholder:"FILE" help:"PEM certificate chain. HTTP and the embedded NATS then take only TLS. A renewed one needs no restart."`
	TLSKey        string `group:"HTTP" name:"tls-key" placeholder:"FILE" help:"PEM key of that certificate."`
	RedactKey     string `group:"HTTP" placeholder:"SECRET" help:"Key of the placeholders for redacted values, the same for every replica. Default: a random key kept in NATS."`
	PublicMetrics bool   `group:"HTTP" help:"Serve /metrics without a token."`

	NATS        string        `group:"NATS" name:"nats" placeholder:"URL" help:"Use this NATS, with JetStream, in place of the embedded one. Separate several with commas."`
	NATSListen  string        `group:"NATS" name:"nats-listen" default:"127.0.0.1:4222" help:"Where the embedded NATS listens."`
	Data        string        `group:"NATS" default:"unloop-data" help:"Where the embedded NATS keeps its files."`
	NATSConfig  string        `group:"NATS" name:"nats-config" placeholder:"FILE" help:"Configuration of the embedded NATS, for accounts, TLS or sync_interval."`
	Credentials cli.NATSFlags `group:"NATS" embed:""`

	Shards         int           `group:"Storage" placeholder:"1" help:"Streams that share the events, for a NATS cluster. An installation with fewer grows."`
	Partitions     int           `group:"Storage" placeholder:"16" help:"Partitions, and so the most replicas that can share the work. An installation with fewer grows."`
	StreamReplicas int           `group:"Storage" placeholder:"1" help:"NATS nodes that hold each stream. This and the next three stay as stored unless given."`
	Retention      time.Duration `group:"Storage" placeholder:"168h" help:"How long events are kept."`
	RunRetention   time.Duration `group:"Storage" placeholder:"720h" help:"How long commands, summaries, snapshots and standing kills are kept."`
	MaxBytes       byteSize      `group:"Storage" placeholder:"2GiB" help:"Size of the event streams together. The others take about two thirds as much again."`
	CacheBytes     byteSize      `group:"Storage" default:"900MiB" help:"Memory for runs' state."`

	Alerts   alerts.Flags  `group:"Notifications and metrics" embed:""`
	LogLevel zerolog.Level `default:"info" help:"debug, info, warn or error."`
}

// byteSize reads 512MiB, 2GB or a plain number.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	*b = byteSize(min(n, 1<<62))
	return err
}

func (c *serveCmd) Run(ctx context.Context) error {
	options, err := c.options()
	if err != nil {
		return err
	}
	if c.Demo {
		cleanUp, err := c.prepareDemo(&options)
		if err != nil {
			return err
		}
		defer cleanUp()
	}
	go cli.LimitMemory(ctx, server.MemoryLimit)
	running, err := server.Start(ctx, options)
	if err != nil {
		return err
	}
	defer running.Stop()
	options.Log.Info().Str("http", running.HTTPURL).Str("nats", running.NATSURL).Msg("ready")
	work, ctx := errgroup.WithContext(ctx)
	if c.Demo {
		work.Go(func() error { return playDemo(ctx, options, running) })
	}
	work.Go(func() error {
		select {
		case err := <-running.Failed:
			return err
		case <-ctx.Done():
			options.Log.Info().Msg("draining")
			return nil
		}
	})
	return work.Wait()
}

func (c *serveCmd) options() (server.Options, error) {
	o := server.Options{
		NATS: c.NATS, Credentials: c.Credentials,
		Embedded: stream.ServerConfig{Listen: c.NATSListen, Dir: c.Data, File: c.NATSConfig},
		Streams: stream.Config{
			Shards: c.Shards, Partitions: c.Partitions, Replicas: c.StreamReplicas,
			Retention: c.Retention, RunRetention: c.RunRetention, MaxBytes: int64(c.MaxBytes),
		},
		CacheBytes: int64(c.CacheBytes), Alerts: c.Alerts,
		HTTP: c.HTTP, Tokens: c.Tokens, TLSCert: c.TLSCert, TLSKey: c.TLSKey, RedactKey: c.RedactKey, PublicMetrics: c.PublicMetrics,
		Log: cli.Logger(c.LogLevel),
	}
	if err := c.Alerts.Validate(); err != nil {
		return o, err
	}
	settings, err := judgingFlags{Preset: c.Preset, Policy: c.Policy}.compile()
	if err != nil {
		return o, err
	}
	for _, warning := range settings.Policy.Warnings() {
		o.Log.Warn().Msg(warning)
	}
	o.Policy, o.ConfirmPolicy = engine.PolicyFlags{YAML: settings.Stored.Policy.YAML, Preset: c.Preset, Shadow: c.Shadow}, c.ConfirmPolicy
	return o, nil
}
