package api

import (
	"net/http"

	"github.com/unloop/unloop/event"
	"github.com/unloop/unloop/internal/api/wire"
	"github.com/unloop/unloop/internal/model"
)

func (s *Server) markWrong(w http.ResponseWriter, r *http.Request) error {
	command, err := s.giveOrder(w, r, model.Control{Action: event.Resume, Wrong: true})
	if err != nil {
		return err
	}
	return reply(w, wire.WrongKill{Command: *command})
}
