// Package otlp receives traces over OTLP/HTTP.
package otlp

import (
	"net/http"

	"github.com/unloop/unloop/event"
)

// Refusal is an error from accept that chooses the HTTP status. Any other error is a 503,
// on which exporters send again.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Handler serves POST /v1/traces.
func Handler(accept func(r *http.Request, events []*event.Event) error) http.Handler {
	return http.NotFoundHandler()
}
