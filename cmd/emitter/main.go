// Command emitter gets agents' events to the detector.
package main

import (
	"github.com/alecthomas/kong"

	"github.com/unloop/unloop/internal/cli"
)

type grammar struct {
	Version cli.VersionCmd `cmd:"" help:"Print the version."`
}

func main() {
	cli.Main(&grammar{}, kong.Name("emitter"),
		kong.Description("Gets agents' events to Unloop: from files, coding CLIs, any process, or a simulated fleet."))
}
