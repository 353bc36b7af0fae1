package main

type operateCommands struct{}
