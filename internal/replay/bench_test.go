package replay_test

import (
	"bufio"
	"crypto/sha1"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/judge"
	"github.com/unloop/unloop/internal/model"
	"github.com/unloop/unloop/internal/replay"
	"github.com/unloop/unloop/internal/simulate"
	"github.com/unloop/unloop/internal/source"
)

// BenchmarkReplay sets replay beside a plain guard, on a simulated fleet or on the unpacked
// JSON Lines that the pattern in UNLOOP_BENCH_FILES matches.
func BenchmarkReplay(b *testing.B) {
	paths, _ := filepath.Glob(os.Getenv("UNLOOP_BENCH_FILES"))
	if len(paths) == 0 {
		var lines []byte
		for e := range simulate.Generate(simulate.Options{Runs: 2000, LoopShare: 0.05}) {
			line, _ := event.Encode(e)
			lines = append(append(lines, line...), '\n')
		}
		paths = []string{filepath.Join(b.TempDir(), "fleet.jsonl")}
		if err := os.WriteFile(paths[0], lines, 0o600); err != nil {
			b.Fatal(err)
		}
	}
	b.Run("replay", func(b *testing.B) {
		regime, _ := judge.Compile(&model.Settings{})
		for b.Loop() {
			for _, err := range replay.New(regime).All(b.Context(), source.Files(paths, io.Discard)) {
				if err != nil {
					b.Fatal(err)
				}
			}
		}
	})
	b.Run("guard", func(b *testing.B) {
		for b.Loop() {
			for _, path := range paths {
				plainGuard(b, path)
			}
		}
	})
}

// plainGuard counts alike calls in one goroutine, and ignores results.
func plainGuard(b *testing.B, path string) {
	file, err := os.Open(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	type call struct {
		run  string
		hash [sha1.Size]byte
	}
	seen, lines := map[call]int{}, bufio.NewScanner(file)
	lines.Buffer(make([]byte, 64<<10), 2*event.MaxBytes)
	for lines.Scan() {
		var e struct {
			Run, Type, Tool string
			Args            json.RawMessage
		}
		if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
			b.Fatal(err)
		}
		if e.Type == "tool" {
			seen[call{e.Run, sha1.Sum(append([]byte(e.Tool), e.Args...))}]++
		}
	}
}
