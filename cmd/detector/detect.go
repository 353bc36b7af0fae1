package main

type detectCommands struct{}
