// Command detector finds loops in agents' runs, live or in files.
package main

import (
	"github.com/alecthomas/kong"

	"github.com/unloop/unloop/internal/cli"
)

type grammar struct {
	Detect     detectCommands     `embed:"" group:"Detect loops"`
	Operate    operateCommands    `embed:"" group:"Operate a fleet"`
	Understand understandCommands `embed:"" group:"Find the cause, and keep it from coming back"`
	Version    cli.VersionCmd     `cmd:"" help:"Print the version."`
}

func main() {
	cli.Main(&grammar{}, kong.Name("detector"),
		kong.Description("Unloop finds LLM agents that loop, tells them how to get out, and stops them if they go on."))
}
