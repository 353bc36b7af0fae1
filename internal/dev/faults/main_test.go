//go:build unix

package faults

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/unloop/unloop/internal/dev/process"
)

// natsConfigVariable makes the test binary a NATS node.
const natsConfigVariable = "FAULTS_NATS_CONFIG"

var detectorPath string

func TestMain(m *testing.M) {
	if file := os.Getenv(natsConfigVariable); file != "" {
		node := must(server.NewServer(must(server.ProcessConfigFile(file))))
		node.ConfigureLogger()
		node.Start()
		node.ReadyForConnections(time.Minute)
		fmt.Fprintln(os.Stderr, `{"message":"ready"}`)
		node.WaitForShutdown()
		return
	}
	flag.StringVar(&detectorPath, "detector", "", "a detector to test, such as a release, in place of one built from this tree")
	if flag.Parse(); detectorPath == "" {
		dir := must(os.MkdirTemp("", "faults"))
		defer os.RemoveAll(dir)
		detectorPath = must(process.BuildDetector(dir))
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
