package engine

import (
	"github.com/unloop/unloop/internal/judge"
	"github.com/unloop/unloop/internal/pack"
	"github.com/unloop/unloop/stream"
)

// A packed run takes a third of the memory, and its next event has to unpack it. A replica leaves
// unpackedRuns unpacked, less one for each live run that it has, and each partition at least minUnpacked.
const unpackedRuns, minUnpacked = 8 << 10, 16

// cacheBytesPerUnpacked lowers that for a small cache, since a run stays listed as unpacked after it has been evicted.
const cacheBytesPerUnpacked = 32 << 10

// unpacked is a run that is ready for use.
type unpacked struct {
	state *judge.Run `pack:"-"`
	// record is the next to be stored, but for Summary and Deadline, which are as last stored.
	record stream.Record
	// savedBefore is a position past which the checkpoint must not go while the run is in runSet.unsaved.
	savedBefore uint64
	// saved is the position of the stored record.
	saved uint64
	// profilePinned is true once the run's profile is noted apart from its record.
	profilePinned bool
	// listed is true once the run is in packing.unpacked.
	listed bool
}

// packed is the same with no pointers for the garbage collector to follow, but to what others hold anyway.
type packed struct {
	// head has a length that the allocator seldom rounds up, which saves about 150 bytes. The bytes go on in tail.
	head   []byte
	tail   string
	shared judge.Shared
}

const headUnit = 256

var unpackedCodec = pack.For[unpacked]()

// packing is a partition's choice of runs to pack, and the memory that it uses again.
type packing struct {
	// unpacked lists the runs that are not packed, oldest first.
	unpacked []*run
	spare    *unpacked
	buffer   []byte
}

// size is that of the packed form once the run has had one, since it will be packed again soon.
func (r *run) size() int32 {
	if r.packed.head != nil {
		return int32(runOverhead + len(r.packed.head) + len(r.packed.tail))
	}
	return int32(runOverhead + r.state.Size())
}

// unpack makes a run ready for use, and packs those that were made ready longest ago.
func (p *partition) unpack(r *run) {
	if r.unpacked != nil && r.listed {
		return
	}
	list := &p.runs.packing.unpacked
	limit := max(min(minUnpacked, p.maxUnpacked), p.maxUnpacked/max(1, int(p.ownedCount.Load()))-len(p.live.runs))
	// Two for one brings the list down when the limit falls.
	for range min(2, len(*list)+1-limit, len(*list)) {
		oldest := (*list)[0]
		if (*list)[0], *list = nil, (*list)[1:]; p.runs.inUse(oldest.key) {
			*list = append(*list, oldest)
		} else {
			p.pack(oldest)
		}
	}
	if r.unpacked == nil {
		p.runs.packing.unpack(r)
	}
	r.listed, *list = true, append(*list, r)
}

func (p *partition) pack(r *run) {
	k, u := &p.runs.packing, r.unpacked
	k.buffer, r.packed.shared = u.state.Pack(k.buffer[:0], u.record.Summary)
	k.buffer = unpackedCodec.Append(k.buffer, u)
	if size := len(k.buffer) / headUnit * headUnit; r.packed.head == nil || size != len(r.packed.head) {
		r.packed.head = make([]byte, size)
	}
	r.packed.tail = string(k.buffer[copy(r.packed.head, k.buffer):])
	p.updateCost(r)
	// The record's slices may be on their way to the store, and must not be written to again.
	*u = unpacked{state: u.state}
	r.unpacked, k.spare = nil, u
}

// unpack leaves the run its head, as room for the next time.
func (k *packing) unpack(r *run) {
	u := k.spare
	if k.spare = nil; u == nil {
		u = &unpacked{state: new(judge.Run)}
	}
	state := u.state
	k.buffer = append(append(k.buffer[:0], r.packed.head...), r.packed.tail...)
	unpackedCodec.Read(state.Unpack(k.buffer, r.packed.shared), u)
	u.state, u.record.Key, u.record.Summary = state, r.key, r.packed.shared.Summary
	r.unpacked, r.packed = u, packed{head: r.packed.head}
}
