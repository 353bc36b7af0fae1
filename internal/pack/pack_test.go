package pack

import (
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"
)

type Item struct {
	Name   string
	Hash   uint32
	Sketch [12]byte
	Flag   *bool
}

type Mixed struct {
	Item
	Count  int64
	Small  int8
	Large  uint64
	Share  float64
	Flags  [9]bool
	Cells  [][]uint64
	Hashes []uint32
	Bytes  []byte
	Names  []string
	Items  []Item
	ByName map[string]Item
	Other  *Item
}

func TestWhatIsPackedComesBack(t *testing.T) {
	type timed struct {
		Mixed
		At, Elsewhere, Never time.Time
	}
	codec := For[timed]()
	rapid.Check(t, func(t *rapid.T) {
		want := timed{Mixed: rapid.Make[Mixed]().Draw(t, "value"), At: time.UnixMicro(rapid.Int64Range(0, 1<<55).Draw(t, "time")).UTC()}
		want.Elsewhere = want.At.Add(-time.Minute).In(time.FixedZone("", -5*3600))
		want.Names = append(want.Names, want.Name, "", want.Name)
		got := timed{Mixed: rapid.Make[Mixed]().Draw(t, "replaced"), Never: time.Now()}
		if rest := codec.Read(append(codec.Append([]byte("<"), &want), '>')[1:], &got); string(rest) != ">" {
			t.Fatalf("%q is left", rest)
		}
		spell := func(value timed) string {
			text, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
			if err != nil {
				t.Fatal(err)
			}
			return string(text)
		}
		if spell(got) != spell(want) {
			t.Fatalf("got\n%s\nwant\n%s", spell(got), spell(want))
		}
	})
}

func TestZerosRepeatsAndTaggedFieldsTakeNoRoom(t *testing.T) {
	type sparse struct {
		Mixed
		Shared *Item `pack:"-"`
	}
	const name = "a name of some length"
	value := sparse{Mixed{Names: []string{name, name, name}}, &Item{Name: "left out"}}
	if packed := For[sparse]().Append(nil, &value); len(packed) > len(name)+8 {
		t.Errorf("packed as %q", packed)
	}
}
