package main

type understandCommands struct {
	Diagnose diagnoseCmd `cmd:"" help:"Group stuck runs by what they share, and name the likely cause with its remedy."`
	Tune     tuneCmd     `cmd:"" help:"Propose caps from successful runs, and show what a cap or policy would have done."`
	Export   exportCmd   `cmd:"" help:"Write a run as a file, for replay and for the SDKs' recorded tools."`
	Eval     evalCmd     `cmd:"" help:"Run an agent on a suite of cases, and fail on a regression from the baseline."`
	Lint     lintCmd     `cmd:"" help:"Point out what invites loops in tool definitions and a system prompt."`
}
