// Command support-agent is a small agent for the starter suite of detector eval.
// Its model is scripted, so it needs no key and no network. With SUPPORT_AGENT_LOOPS=1 that model loops.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/unloop/unloop/client"
)

// maxResponses is the agent's own last resort.
const maxResponses = 30

func main() {
	log.SetFlags(0)
	if err := work(context.Background(), os.Getenv("UNLOOP_EVAL_INPUT")); err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, task string) error {
	if task == "" {
		return errors.New("no task; run this with detector eval, or set UNLOOP_EVAL_INPUT")
	}
	tools, err := loadTools(os.Getenv("UNLOOP_EVAL_RECORDING"))
	if err != nil {
		return err
	}
	// The detector's address and the run's name come from the environment.
	// The long deadline keeps a busy CI machine from losing a verdict or the last events.
	unloop, err := client.New(client.Options{Agent: "support", Deadline: 20 * time.Second})
	if err != nil {
		return err
	}
	defer unloop.Close()

	ctx, run := unloop.Start(ctx, client.RunOptions{})
	run.User(task)
	answer, err := converse(ctx, run, newModel(task, os.Getenv("SUPPORT_AGENT_LOOPS") == "1"), tools)
	if want := os.Getenv("ANSWER_HAS"); want != "" {
		run.Grade(grade(answer, want))
	}
	fmt.Println(answer)
	return run.End(err)
}

// converse runs the model's calls until it answers.
func converse(ctx context.Context, run *client.Run, model *model, tools map[string]tool) (answer string, err error) {
	var result string
	for range maxResponses {
		next, usage := model.respond(result)
		run.Responded(usage)
		if next.tool == "" {
			return next.text, nil
		}
		if result, err = tools[next.tool](ctx, next.args); err != nil {
			return "", err
		}
	}
	return "", fmt.Errorf("no answer after %d responses", maxResponses)
}

// grade stands for your own check of the answer, such as a second model's.
func grade(answer, want string) float64 {
	if strings.Contains(answer, want) {
		return 1
	}
	return 0
}
