package main

type detectCommands struct {
	Replay replayCmd `cmd:"" help:"Judge recorded runs, with no server."`
}
