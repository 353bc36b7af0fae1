package main

type operateCommands struct {
	Runs   runsCmd   `cmd:"" help:"List and show runs; kill, pause, resume or steer one."`
	Fleet  fleetCmd  `cmd:"" help:"Show modes and budgets; switch an agent off; stop enforcing."`
	Gate   gateCmd   `cmd:"" help:"Judge a deploy by its loop rate, for a pipeline."`
	Policy policyCmd `cmd:"" help:"Check, apply, show and roll back the policy."`
	Audit  auditCmd  `cmd:"" help:"Show or follow commands: who gave each, why, and whether it arrived."`
	Purge  purgeCmd  `cmd:"" help:"Erase a run, or all runs with a label."`
	Token  tokenCmd  `cmd:"" help:"Make a token for the HTTP API."`
}
