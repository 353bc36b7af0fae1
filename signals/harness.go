package signals

import (
	"slices"
)

// PartKind says what a part of a call or a result is, once it is known to be the harness's.
type PartKind string

// The kinds of part. The values are stored.
const (
	Wrapping      PartKind = "wrapping"       // a phrase that every result has
	NoisyNumber   PartKind = "noisy_number"   // a number in every result that changes whatever the call
	NoisyWord     PartKind = "noisy_word"     // a short phrase in every result, one of whose words changes whatever the call
	FixedArgument PartKind = "fixed_argument" // an argument that is the same in every call
	NoisyArgument PartKind = "noisy_argument" // a remark or an id that every call has, and that keeps changing
)

// sample is one part of one call or result.
type sample struct {
	id    uint32
	value int32
	// rest stands for the call without this part.
	rest uint32
	kind PartKind
	// name is the JSON key, if there is one, and rank how likely the part is to be the harness's.
	name []byte
	rank uint8
	// size is the length of a phrase with a noisy word.
	size uint8
}

// part follows a phrase, a number or an argument that every call or result so far has had.
type part struct {
	Kind  PartKind `json:"kind"`
	Name  string   `json:"name,omitzero"`
	ID    uint32   `json:"id"`
	Value int32    `json:"value,omitzero"`
	Rest  uint32   `json:"rest,omitzero"`
	// Changes counts the changes of value from one call to another, and Holds the times that it stayed.
	Changes uint8 `json:"changes,omitzero"`
	Holds   uint8 `json:"holds,omitzero"`
	Rose    bool  `json:"rose,omitzero"`
	Fell    bool  `json:"fell,omitzero"`
}

// scope is what the steps of one tool have had in common. The first scope of a run is that of all tools.
type scope struct {
	Tool    string `json:"tool,omitzero"`
	Args    []part `json:"args,omitempty"`
	Results []part `json:"results,omitempty"`
	// Steps counts the steps, and Succeeded those whose results were learned from.
	Steps     uint8 `json:"steps,omitzero"`
	Succeeded uint8 `json:"succeeded,omitzero"`
	// Call is the latest step's. Calls counts how often it has changed, and Gists the later results that were new.
	Call  uint32 `json:"call,omitzero"`
	Calls uint8  `json:"calls,omitzero"`
	Gists uint8  `json:"gists,omitzero"`
	// Did counts the steps that showed each of learnedTraits.
	Did [len(learnedTraits)]uint8 `json:"did,omitzero"`
}

var learnedTraits = [...]Trait{Reads, Writes, Polls}

const (
	maxScopes      = 8
	maxArgParts    = 10
	maxResultParts = 30
	maxNameBytes   = 32
)

func increment(n *uint8, when bool) {
	if when && *n < 255 {
		*n++
	}
}

// recallHarness collects what to leave out of a step of this tool, from the profile and from the run itself.
func (r *reader) recallHarness(tool string) {
	if p := r.run.Profile; p != nil {
		own := p.Tools[tool]
		r.skip, r.learnedTrait = append(append(r.skip, p.Tools[""].Ignore...), own.Ignore...), own.Trait
	}
	settled := 0
	for i := range r.run.Harness {
		if s := &r.run.Harness[i]; i == 0 || s.Tool == tool {
			r.run.eachLearned(i, func(p *part) { r.skip = append(r.skip, p.ID) })
			for j := range s.Results {
				r.constant = append(r.constant, s.Results[j].ID)
			}
			settled += when(s.Succeeded > 0, 1)
		}
	}
	r.settled = settled == 2
}

// eachLearned visits the parts that a scope has shown to be the harness's.
//
// A phrase is wrapping only if the rest of the results varied, so what is all of a constant result never is: an outage still loops.
// A number is noise only if it changed from one call to another, so one that moves while a single job is polled never is.
func (run *run) eachLearned(index int, visit func(*part)) {
	s, tools := &run.Harness[index], 1
	if index == 0 {
		if tools = len(run.Harness) - 1; tools < 2 {
			return
		}
	}
	// Of two free texts in one tool's calls, either may be the one that matters.
	texts := 0
	for i := range s.Args {
		texts += when(s.Args[i].Kind == NoisyArgument && s.Args[i].Changes > 0, 1)
	}
	for i := range s.Args {
		p := &s.Args[i]
		if p.Kind == FixedArgument && s.Calls > 0 || p.Kind == NoisyArgument && (tools >= 3 || texts == 1) && p.Changes >= 2+uint8(when(tools < 2, 1)) && p.Changes/2 >= p.Holds {
			visit(p)
		}
	}
	noisyWords := 0
	for i := range s.Results {
		noisyWords += when(run.isNoisyWord(&s.Results[i]), 1)
	}
	varied := s.Calls > 0 && s.Gists > 0
	for i := range s.Results {
		p := &s.Results[i]
		counts, anyCall := p.Changes >= 3 && p.Rose != p.Fell, p.Changes >= 2 && tools > 1 || p.Changes >= 4 && s.Gists >= 4
		if p.Kind == Wrapping && varied || noisyWords <= 2 && run.isNoisyWord(p) || p.Kind == NoisyNumber && (p.Holds == 0 && counts || p.Holds <= p.Changes/4 && anyCall) {
			visit(p)
		}
	}
}

// isNoisyWord asks that every tool's results have the phrase, since a record's short fields change too, and they are its content.
func (run *run) isNoisyWord(p *part) bool {
	return p.Kind == NoisyWord && p.Changes >= 2 && p.Holds <= p.Changes/2 && hasPart(run.Harness[0].Results, p.ID)
}

// neverVaried is true for a tool that has given one result to all its calls. However long that is, it tells nothing.
func (run *run) neverVaried(tool string) bool {
	return slices.ContainsFunc(run.Harness, func(s scope) bool { return s.Tool == tool && s.Succeeded > 0 && s.Gists == 0 })
}

// learnHarness adds a step to the scopes of all tools and of its own.
func (r *reader) learnHarness(s *step) {
	h := &r.run.Harness
	if len(*h) == 0 {
		*h = append(*h, scope{})
	}
	// The tool used longest ago stands first, and is the first to be forgotten.
	own := scope{Tool: s.Tool}
	if i := slices.IndexFunc((*h)[1:], func(old scope) bool { return old.Tool == s.Tool }); i >= 0 {
		own = (*h)[i+1]
		*h = slices.Delete(*h, i+1, i+2)
	} else if len(*h) == maxScopes {
		*h = slices.Delete(*h, 1, 2)
	}
	for i, did := range [...]bool{r.novelty > 50 && !r.result.brief(), r.acknowledged, s.is(paused)} {
		increment(&own.Did[i], did && !s.is(failed))
	}
	own.add(r, s)
	*h = append(*h, own)
	(*h)[0].add(r, s)
}

func (c *scope) add(r *reader, s *step) {
	a, otherCall := &r.result, c.Steps > 0 && s.Call != c.Call
	if r.event.Args != nil {
		if c.Steps == 0 {
			c.Args = firstParts(r.argParts, maxArgParts)
		} else {
			informative := r.novelty > 50 && !s.is(failed)
			c.Args = intersect(c.Args, r.argParts, func(p *part, now sample) bool {
				// An argument is no noise if it alone has changed, and the result is informative.
				matters := informative && p.Kind == NoisyArgument && now.value != p.Value && now.rest == p.Rest && p.Changes < 8
				p.follow(now)
				return !matters
			})
		}
	}
	increment(&c.Steps, true)
	increment(&c.Calls, otherCall)
	// A failure often comes without the wrapping.
	if c.Call = s.Call; !a.known || s.is(failed) {
		return
	}
	if c.Succeeded == 0 {
		c.Results = firstParts(r.resultParts, maxResultParts)
	} else {
		manyTools := c.Tool == "" && len(r.run.Harness) > 2
		c.Results = intersect(c.Results, r.resultParts, func(p *part, now sample) bool {
			// A word that is all that one tool's result has to tell is no noise.
			if p.Kind != NoisyWord || manyTools || a.newPhrases+a.newNumbers > int(now.size) {
				p.follow(now)
			}
			return true
		})
	}
	increment(&c.Gists, c.Succeeded > 0 && r.results == 0)
	increment(&c.Succeeded, true)
}

func (p *part) follow(now sample) {
	increment(&p.Changes, now.value != p.Value && now.rest != p.Rest)
	increment(&p.Holds, now.value == p.Value)
	p.Rose, p.Fell, p.Value = p.Rose || now.value > p.Value, p.Fell || now.value < p.Value, now.value
	if p.Kind != Wrapping && p.Kind != FixedArgument {
		p.Rest = now.rest
	}
}

func hasPart(parts []part, id uint32) bool {
	for i := range parts {
		if parts[i].ID == id {
			return true
		}
	}
	return false
}

// findSample returns the samples with this id as one. Their values are summed, so that the order of JSON keys is lost.
func findSample(samples []sample, id uint32) (found sample, ok bool) {
	for i := range samples {
		if samples[i].id == id {
			value := found.value + samples[i].value
			found, ok = samples[i], true
			found.value = value
		}
	}
	return found, ok
}

// firstParts returns the samples that are most likely to be the harness's.
func firstParts(samples []sample, limit int) []part {
	// Plain numbers sort much faster than samples: the highest rank first, and then by id.
	order := make([]uint64, 0, 128)
	for i := range samples {
		order = append(order, uint64(^samples[i].rank)<<32|uint64(samples[i].id))
	}
	slices.Sort(order)
	parts := make([]part, 0, min(len(samples), limit))
	for i := 0; i < len(order) && len(parts) < limit; i++ {
		if id := uint32(order[i]); !hasPart(parts, id) {
			s, _ := findSample(samples, id)
			parts = append(parts, part{ID: id, Value: s.value, Rest: s.rest, Kind: s.kind, Name: truncate(string(s.name), maxNameBytes)})
		}
	}
	return parts
}

// intersect keeps the parts that the samples have too, and that update keeps.
func intersect(parts []part, samples []sample, update func(*part, sample) bool) []part {
	kept := parts[:0]
	for i := range parts {
		if now, ok := findSample(samples, parts[i].ID); ok && update(&parts[i], now) {
			kept = append(kept, parts[i])
		}
	}
	if 2*len(kept) < cap(kept) {
		return slices.Clone(kept)
	}
	return kept
}
