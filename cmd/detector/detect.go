package main

type detectCommands struct {
	Serve  serveCmd  `cmd:"" default:"withargs" help:"Run the detector. This is the default."`
	Replay replayCmd `cmd:"" help:"Judge recorded runs, with no server."`
}
