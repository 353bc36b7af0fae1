package signals

import (
	"slices"

	"github.com/unloop/unloop/event"
)

// noProgress names any loop that has no plainer shape.
func noProgress(m *moment) *Finding {
	rut := m.rut()
	kind, more := "", ""
	switch {
	case m.step.is(paused):
		kind = "poll"
	case len(rut) > 0 && m.run.Turn.Compacted > rut[0].Seq:
		kind = "reread"
	case 3*len(rut.where(func(s *step) bool { return s.is(aloof) })) > 2*len(rut):
		kind, more = "lost_goal", ", and the model's text uses nothing from the results"
	}
	if len(rut) == 0 {
		rut = trail{*m.step}
	}
	return m.finding(event.NoProgress, kind, rut, "%d steps with %s brought nothing that the run had not seen%s.", len(rut), spell(rut.tools()), more)
}

// staleStepsLimit finds as many responses in a row without news as the policy allows.
func staleStepsLimit(m *moment) *Finding {
	limit, t := m.config.NoProgress.Steps, m.run.Trail
	if limit == 0 || m.event.Type != event.Tool || m.step == nil || m.tool.Trait == Polls {
		return nil
	}
	start, count := len(t), 0
	for i := range slices.Backward(t) {
		if t[i].is(fresh) {
			break
		}
		if start = i; !t[i].is(parallel | paused) {
			count++
		}
	}
	if count < min(limit, trailLength/2) {
		return nil
	}
	f := m.finding(event.NoProgress, "", t[start:], "%d steps in a row brought no new fact.", count)
	f.Grave, f.Evidence.Count, f.Evidence.Limit = count >= min(2*limit, trailLength), float64(count), float64(limit)
	return f
}

// textIsAloof reports whether the model said something with its call, and took up no word that it had been told and not yet used.
func (m *moment) textIsAloof() bool {
	// The text of a run that is at work is not worth reading.
	if m.event.Text == "" || m.run.Score.Now < forgotten {
		return false
	}
	t, takenUp := &m.text, false
	t.ReadPlain(m.event.Text)
	for _, w := range t.Words {
		if !w.Volatile() && !m.knowsWord(w.Hash, said) {
			m.learnWord(w.Hash, said)
			takenUp = takenUp || m.knowsWord(w.Hash, told)
		}
	}
	return !takenUp && t.Size >= sentence
}
