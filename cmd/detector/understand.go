package main

type understandCommands struct{}
