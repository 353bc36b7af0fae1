package signals

import (
	"cmp"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/unloop/unloop/event"
)

// Profile is what one agent's runs have shown of its harness. The zero value is empty, and its JSON is stored.
//
// It holds hashes, and the names of tools and JSON keys, but no text of any argument or result. Until three runs
// have shown a part it has only a 16-bit fingerprint of it. A part that runs stop showing is forgotten.
type Profile struct {
	// Runs counts the runs that were observed.
	Runs int64 `json:"runs,omitzero"`
	// Tools are in order of last use. The empty name stands for all tools.
	Tools []ToolParts `json:"tools,omitempty"`
	// Outputs are those of the latest runs that a machine started.
	Outputs []Output `json:"outputs,omitempty"`
}

// Observation is what one run adds to its agent's profile. It has only parts that several of the run's calls showed.
type Observation struct {
	// Run tells runs apart, so that a run counts once however often it is observed.
	Run uint32 `json:"run"`
	// First is true for a run's first observation.
	First  bool        `json:"first,omitzero"`
	Tools  []ToolParts `json:"tools,omitempty"`
	Output *Output     `json:"output,omitzero"`
}

// ToolParts are the parts that the harness adds to one tool's steps.
type ToolParts struct {
	Tool  string `json:"tool,omitzero"`
	Parts []Part `json:"parts,omitempty"`
	// Undecided, in an Observation, are the fingerprints of words that a run had too few steps to tell from noise.
	Undecided []uint16 `json:"undecided,omitempty"`
}

// Part is a piece of a call or a result, or else a tool's Trait.
type Part struct {
	ID uint32 `json:"id"`
	// Kind is a PartKind or a Trait.
	Kind PartKind `json:"kind"`
	// Name is the JSON key, if there is one.
	Name string `json:"name,omitzero"`
	// Support rises with each run that shows the part and falls with each that does not. Run is the latest of them.
	Support int    `json:"support,omitzero"`
	Run     uint32 `json:"run,omitzero"`
}

// FrozenProfile is a profile as a run is given it. It is never changed, so runs may share one. Its JSON is stored.
type FrozenProfile struct {
	Tools   map[string]frozenTool `json:"tools,omitempty"`
	Outputs []Output              `json:"outputs,omitempty"`
}

type frozenTool struct {
	Ignore []uint32 `json:"ignore,omitempty"`
	Trait  Trait    `json:"trait,omitzero"`
}

const (
	// A part is in use from three runs that show it, and stays so while a third of the runs do.
	supportPerRun, supportInUse, maxSupport = 2, 6, 10

	maxProfileTools, maxProfileParts, maxOutputs = 32, 32, 16
	// maxFrozenParts keeps what goes into each run's log and snapshot small.
	maxFrozenParts = 96
	// A long run is observed after these steps too, since it may never report its end.
	earlyObservation, laterObservation = 8, 64
)

// UseProfile gives the run its agent's profile, before its first event. The profile may be nil.
func (s *State) UseProfile(p *FrozenProfile) { s.run.Profile = p }

// Profile returns what UseProfile was given.
func (s *State) Profile() *FrozenProfile { return s.run.Profile }

// observation returns nil if the run has nothing to teach.
func (s *State) observation(e *event.Event) *Observation {
	run := &s.run
	o := &Observation{Run: uint32(xxh3.HashString(e.Run)), First: !run.Observed}
	if e.Type == event.End {
		o.Output = run.output()
	}
	for i := range run.Harness {
		// A scope whose calls were all one, as in a loop, is no evidence for a part or against it.
		scope := &run.Harness[i]
		if scope.Calls == 0 || scope.Succeeded < 2 || i == 0 && len(run.Harness) < 3 || i > 0 && scope.Tool == "" {
			continue
		}
		tool := ToolParts{Tool: scope.Tool}
		run.eachLearned(i, func(p *part) { tool.Parts = append(tool.Parts, Part{ID: p.ID, Kind: p.Kind, Name: p.Name}) })
		for _, p := range scope.Results {
			if p.Kind == NoisyWord && p.Changes < 2 && p.Holds < 2 {
				tool.Undecided = append(tool.Undecided, uint16(p.ID))
			}
		}
		for t, trait := range learnedTraits {
			// A tool whose result never varies may be in an outage, and only a failure would show that.
			if scope.Did[t] == scope.Succeeded {
				tool.Parts = append(tool.Parts, Part{Kind: PartKind(trait)})
			}
		}
		o.Tools = append(o.Tools, tool)
	}
	if o.Tools == nil && o.Output == nil {
		return nil
	}
	run.Observed = true
	return o
}

// Merge adds an observation of one of the agent's runs. It keeps none of the observation's memory but its Output.
func (p *Profile) Merge(o *Observation) {
	if o.First {
		p.Runs++
	}
	if o.Output != nil {
		p.Outputs = append(slices.Clone(last(p.Outputs, maxOutputs-1)), *o.Output)
	}
	for _, seen := range o.Tools {
		tool := ToolParts{Tool: seen.Tool}
		if i := slices.IndexFunc(p.Tools, func(t ToolParts) bool { return t.Tool == seen.Tool }); i >= 0 {
			tool = p.Tools[i]
			p.Tools = slices.Delete(p.Tools, i, i+1)
		}
		tool.merge(seen.Parts, seen.Undecided, o.Run)
		p.Tools = append(last(p.Tools, maxProfileTools-1), tool)
	}
}

func (t *ToolParts) merge(seen []Part, undecided []uint16, run uint32) {
	same := func(a Part) func(Part) bool {
		return func(b Part) bool { return uint16(a.ID) == uint16(b.ID) && a.Kind == b.Kind }
	}
	for _, p := range seen {
		if !slices.ContainsFunc(t.Parts, same(p)) {
			t.Parts = append(t.Parts, Part{ID: p.ID, Kind: p.Kind, Run: ^run})
		}
	}
	for i := range t.Parts {
		p := &t.Parts[i]
		switch j := slices.IndexFunc(seen, same(*p)); {
		case j < 0 && p.Kind == NoisyWord && slices.Contains(undecided, uint16(p.ID)):
			continue
		case p.Run == run:
		case j < 0:
			p.Support--
		default:
			p.ID, p.Name, p.Support = seen[j].ID, seen[j].Name, min(p.Support+supportPerRun, maxSupport)
		}
		if p.Run = run; p.Support < supportInUse {
			p.ID, p.Name = uint32(uint16(p.ID)), ""
		}
	}
	slices.SortStableFunc(t.Parts, func(a, b Part) int { return cmp.Compare(b.Support, a.Support) })
	t.Parts = slices.DeleteFunc(t.Parts[:min(len(t.Parts), maxProfileParts)], func(p Part) bool { return p.Support <= 0 })
}

// Freeze returns what a run that starts now should be given, or nil if nothing has been learned.
func (p *Profile) Freeze() *FrozenProfile {
	f, room := &FrozenProfile{Tools: map[string]frozenTool{}, Outputs: p.Outputs}, maxFrozenParts
	for _, tool := range p.Describe() {
		frozen := frozenTool{Ignore: tool.ids[:min(len(tool.ids), room)], Trait: tool.Trait}
		// Equal profiles are stored once, so the order must not depend on the parts' support.
		slices.Sort(frozen.Ignore)
		f.Tools[tool.Tool], room = frozen, room-len(frozen.Ignore)
	}
	if len(f.Tools)+len(f.Outputs) == 0 {
		return nil
	}
	return f
}

// ToolSummary tells an operator what has been learned of one tool, or of all if Tool is empty.
type ToolSummary struct {
	Tool  string `json:"tool"`
	Trait Trait  `json:"trait,omitzero"`
	// Ignored counts the parts that are left out, by kind, and Names lists the JSON keys among them.
	Ignored map[PartKind]int      `json:"ignored"`
	Names   map[PartKind][]string `json:"names"`

	ids []uint32
}

// Describe returns what is in use, in order of tool.
func (p *Profile) Describe() (tools []ToolSummary) {
	for _, tool := range p.Tools {
		s := ToolSummary{Tool: tool.Tool, Ignored: map[PartKind]int{}, Names: map[PartKind][]string{}}
		for _, part := range tool.Parts {
			switch trait := Trait(part.Kind); {
			case part.Support < supportInUse:
			case slices.Contains(learnedTraits[:], trait):
				s.Trait = cmp.Or(s.Trait, trait)
			default:
				s.Ignored[part.Kind]++
				if s.ids = append(s.ids, part.ID); part.Name != "" && !slices.Contains(s.Names[part.Kind], part.Name) {
					s.Names[part.Kind] = append(s.Names[part.Kind], part.Name)
				}
			}
		}
		if s.Trait != "" || s.ids != nil {
			tools = append(tools, s)
		}
	}
	slices.SortFunc(tools, func(a, b ToolSummary) int { return cmp.Compare(a.Tool, b.Tool) })
	return tools
}
