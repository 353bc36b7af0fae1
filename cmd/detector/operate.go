package main

type operateCommands struct {
	Runs   runsCmd   `cmd:"" help:"List and show runs; kill, pause, resume or steer one."`
	Fleet  fleetCmd  `cmd:"" help:"Show modes and budgets; switch agents off and on; apply and release brakes."`
	Gate   gateCmd   `cmd:"" help:"Judge a deploy by its loop rate; the exit status gives the verdict."`
	Policy policyCmd `cmd:"" help:"Check, apply, show and roll back the policy."`
	Audit  auditCmd  `cmd:"" help:"Show or follow commands and changes: who or which rule, why, and whether it arrived."`
	Purge  purgeCmd  `cmd:"" help:"Erase a run, or all runs with a label."`
	Token  tokenCmd  `cmd:"" help:"Make a token for the HTTP API."`
}
