package memory

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

const limit = 20 << 10

func hashes(r *rand.Rand, n int) []uint64 {
	made := make([]uint64, n)
	for i := range made {
		made[i] = r.Uint64()
	}
	return made
}

func known(s *Set, hashes []uint64) (n int) {
	for _, hash := range hashes {
		if s.Has(hash) {
			n++
		}
	}
	return n
}

func TestASetKeepsTheLatestAndStaysHonest(t *testing.T) {
	for _, batch := range []int{1, 40, 3000, 50_000} {
		r, s := rand.New(rand.NewPCG(1, uint64(batch))), new(Set)
		var added []uint64
		for len(added) < 100_000 {
			more := hashes(r, batch)
			s.Add(more, limit)
			added = append(added, more...)
		}
		if latest := added[len(added)-3000:]; batch <= 3000 && known(s, latest) != len(latest) {
			t.Errorf("batches of %d: knows %d of the latest %d", batch, known(s, latest), len(latest))
		}
		if wrong := known(s, hashes(r, 10_000)); wrong > 300 || s.Size() > limit {
			t.Errorf("batches of %d: claims %d of 10,000 strangers, in %d bytes", batch, wrong, s.Size())
		}
	}
}

func TestOrderAndASnapshotChangeNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	var plain, copied Set
	for range 200 {
		more := hashes(r, r.IntN(1<<r.IntN(13)))
		plain.Add(more, limit)
		slices.Reverse(more)
		copied.Add(more, limit)
		snapshot := copied.Append(nil)
		if !bytes.Equal(snapshot, plain.Append(nil)) {
			t.Fatal("the sets differ")
		}
		var err error
		if copied, _, err = Parse(snapshot); err != nil {
			t.Fatal(err)
		}
		if _, _, err := Parse(snapshot[:len(snapshot)-1]); err == nil {
			t.Fatal("read a snapshot that is cut short")
		}
	}
}
