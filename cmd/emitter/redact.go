package main

import "github.com/unloop/unloop/internal/redact"

// redactFlags need the variable "secrets" set where they are embedded.
type redactFlags struct {
	RedactField   []string `group:"Redaction" placeholder:"NAME" help:"Hide this field of arguments and results."`
	RedactPattern []string `group:"Redaction" placeholder:"REGEXP" sep:"none" help:"Hide what this matches."`
	RedactSecrets bool     `group:"Redaction" default:"${secrets}" negatable:"" help:"Hide built-in credential names and key shapes. Default: ${secrets}."`
	RedactKey     string   `group:"Redaction" help:"Key of the placeholders."`
}

func (f redactFlags) redactor() (*redact.Redactor, error) {
	return redact.New(redact.Options{Fields: f.RedactField, Patterns: f.RedactPattern, Secrets: f.RedactSecrets, Key: []byte(f.RedactKey)})
}
