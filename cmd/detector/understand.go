package main

type understandCommands struct {
	Export exportCmd `cmd:"" help:"Write a run as a file, for replay and for the SDKs' recorded tools."`
}
