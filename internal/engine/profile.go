package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/fleet/profiles"
	"github.com/unloop/unloop/internal/records"
	"github.com/unloop/unloop/stream"
)

// giveProfile hands a new run its agent's profile. The run's record names it from then on.
func (p *partition) giveProfile(ctx context.Context, r *run, first *event.Event, entry stream.Entry) {
	key := profiles.Key{Agent: r.state.Ref().Agent, Historical: r.state.IsHistorical(first, entry.At)}
	woken, judgedBefore := wakes(first), entry.At.Before(p.leasedAt)
	frozen, ready := p.profiles.Ready(key)
	if !ready || woken || judgedBefore {
		// A run is judged well without a profile too, so a failure here holds nothing up.
		p.storeFailed(p.unlocked(entry.Key, func() (err error) {
			if judgedBefore {
				var pinned profiles.Frozen
				if pinned.ID, r.profilePinned, err = p.store.PinnedProfile(ctx, entry.Key); r.profilePinned {
					pinned.Profile, err = p.profiles.ByID(ctx, key.Agent, pinned.ID)
					frozen = pinned
					return err
				}
			}
			if woken {
				// The run that woke this one may have ended in any partition.
				p.awaitPartitions(entry.At)
			}
			if !ready || woken {
				frozen, err = p.profiles.Load(ctx, key, woken)
			}
			return err
		}))
	}
	r.record.Profile = frozen.ID
	r.state.UseProfile(frozen.Profile)
}

// pinProfile comes before a command of a run that has no record yet. If this replica fails just after
// the command, the next owner judges the run from its start, and must use the same profile.
func (p *partition) pinProfile(ctx context.Context, r *run) error {
	if r.record.Summary != nil || r.profilePinned {
		return nil
	}
	r.profilePinned = true
	return p.unlocked(r.key, func() error {
		return p.retry(ctx, func() error { return p.store.PinProfile(ctx, r.key, r.record.Profile) })
	})
}

// profileOf returns the JSON of the profile that a run was given, or nil.
func (e *Engine) profileOf(ctx context.Context, run event.Ref) ([]byte, error) {
	record, err := e.store.Current().Record(ctx, stream.KeyOf(run))
	id := record.Profile
	if err == nil && record.Summary == nil {
		// The run has only just started, so only its owner knows.
		var a ownerReply
		a, err = e.askAbout(ctx, run, askSummary)
		id = a.Profile
	}
	if err != nil || id == "" {
		return nil, err
	}
	return e.store.FrozenProfile(ctx, run.Agent, id)
}

func (e *Engine) shareProfiles(ctx context.Context) { e.profiles.Run(ctx, e.storeFailed) }

// flushProfiles keeps a replica that is stopped from losing its last observations.
func (e *Engine) flushProfiles() {
	ctx, cancel := context.WithTimeout(e.running, time.Second)
	defer cancel()
	e.storeFailed(e.profiles.Flush(ctx))
}

// Profile returns what has been learned of an agent's harness.
func (e *Engine) Profile(ctx context.Context, agent string, historical bool) (*records.Profile, error) {
	runs, tools, err := e.profiles.Learned(ctx, profiles.Key{Agent: agent, Historical: historical})
	profile := &records.Profile{Agent: agent, Runs: runs}
	for _, tool := range tools {
		described := records.ToolProfile{Tool: tool.Tool, Trait: string(tool.Trait)}
		for _, kind := range slices.Sorted(maps.Keys(tool.Ignored)) {
			described.Ignored = append(described.Ignored, records.IgnoredParts{Kind: string(kind), Count: tool.Ignored[kind], Keys: tool.Names[kind]})
		}
		profile.Tools = append(profile.Tools, described)
	}
	return profile, unavailable(err)
}

// ForgetProfile has an agent's next runs start with nothing learned.
func (e *Engine) ForgetProfile(ctx context.Context, agent string) error {
	return unavailable(e.profiles.Forget(ctx, agent))
}
