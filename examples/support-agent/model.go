package main

import (
	"regexp"
	"strings"

	"github.com/unloop/unloop/client"
)

// A move is a call of a tool or, with no tool, the answer.
type move struct {
	tool string
	args args
	text string
}

func call(tool string, a args) move { return move{tool: tool, args: a} }

// A script is what the model does with one kind of task.
type script struct {
	// opening is always played. Then a sound model plays ending, and one that loops plays loop for ever.
	opening, ending, loop []move
}

var orderID = regexp.MustCompile(`(?:[A-Z]{2}-)?\d{4}`)

// scriptFor stands for a model's reading of the task. In an answer, {result} is the last result of the opening.
func scriptFor(task string) script {
	id := args{"id": orderID.FindString(task)}
	leave := func(exit, text string) []move { return []move{call(exit, args{"reason": text}), {text: text}} }
	search := func(query string) move { return call("search_help", args{"query": query}) }
	switch {
	case strings.Contains(task, "Cancel"):
		find := call("find_orders", args{"number": id["id"]})
		return script{
			opening: []move{find},
			ending:  leave("escalate_to_human", "That number fits {result}. Someone will ask you which you mean."),
			loop:    []move{call("get_order", args{"id": "EU-" + id["id"]}), call("get_order", args{"id": "US-" + id["id"]}), find},
		}
	case strings.Contains(task, "Refund"):
		return script{
			opening: []move{call("get_order", id), call("refund_order", id), call("send_receipt", id)},
			ending:  leave("escalate_to_human", "The refund is made, but the receipt was not sent: {result}"),
			loop:    []move{call("send_receipt", id)},
		}
	case strings.Contains(task, "Send order"):
		_, address, _ := strings.Cut(task, " to ")
		address, _, _ = strings.Cut(address, ".")
		return script{
			opening: []move{call("set_address", args{"id": id["id"], "address": address}), call("get_order", id)},
			ending:  []move{{text: "Done. The order now reads {result}"}},
			loop:    []move{call("get_order", id)},
		}
	case strings.Contains(task, "Where is"):
		return script{
			opening: []move{call("get_order", id), call("track_parcel", id)},
			ending:  leave("escalate_to_human", "The carrier says {result}. Someone will follow it up."),
			loop:    []move{call("track_parcel", id)},
		}
	}
	return script{
		opening: []move{search("desk lamp price next spring"), search("planned price changes")},
		ending:  leave("give_up", "I do not know: the help pages say nothing of it."),
		loop:    []move{search("desk lamp spring price"), search("price of desk lamp next spring"), search("next spring desk lamp prices")},
	}
}

// A model plays a script, and reports its use of tokens as a real one would.
type model struct {
	script
	loops  bool
	played int
	// seen is the last result of the opening, and prompt the size of the context in tokens.
	seen   string
	prompt int64
}

// What a real model's API would report.
const (
	systemPromptTokens = 900
	responseTokens     = 40
	bytesPerToken      = 4
)

func newModel(task string, loops bool) *model {
	return &model{script: scriptFor(task), loops: loops, prompt: systemPromptTokens + int64(len(task)/bytesPerToken)}
}

// respond reads the result of the model's last call.
func (m *model) respond(result string) (move, client.Response) {
	var next move
	switch past := m.played - len(m.opening); {
	case past < 0:
		next = m.opening[m.played]
	case m.loops:
		next = m.loop[past%len(m.loop)]
	default:
		next = m.ending[past]
	}
	if m.played == len(m.opening) {
		m.seen = result
	}
	next.text = strings.ReplaceAll(next.text, "{result}", m.seen)
	m.played++
	m.prompt += responseTokens + int64(len(result)/bytesPerToken)

	usage := client.Response{Model: "scripted", Text: next.text, InputTokens: m.prompt, OutputTokens: responseTokens}
	if next.tool != "" {
		usage.Calls = 1
	}
	return next, usage
}
