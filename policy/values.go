package policy

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/unloop/unloop/event"
)

// A type with a validate method has it called on each of its values in a file.
type (
	formatVersion int
	presetName    string
	pattern       string
)

func (v formatVersion) validate() error {
	if v != 1 {
		return fmt.Errorf("this build reads version 1, not %d", v)
	}
	return nil
}

func (p presetName) validate() error { return oneOf(string(p), Presets()...) }

func (m Mode) validate() error { return oneOf(m, Observe, Steer, Enforce) }

func (a Action) validate() error { return oneOf(a, Off, Directive, Ladder, Pause, Kill) }

func (t topic) validate() error { return oneOf(t, slices.Sorted(maps.Keys(directives))...) }

func (s Share) validate() error {
	if s > 1 {
		return fmt.Errorf("want a share from 0 to 1, got %v", s)
	}
	return nil
}

func (p pattern) validate() error {
	compiled, err := regexp.Compile(string(p))
	if err == nil && compiled.MatchString("") {
		return errors.New("this pattern matches empty text, and so matches everywhere")
	}
	return err
}

const maxTemplateBytes = 2000

var placeholder = regexp.MustCompile(`\{\w+\}`)

func (t template) validate() error {
	if strings.TrimSpace(string(t)) == "" || len(t) > maxTemplateBytes {
		return fmt.Errorf("a directive is 1 to %d bytes of text", maxTemplateBytes)
	}
	for _, name := range placeholder.FindAllString(string(t), -1) {
		if err := oneOf(name, placeholders...); err != nil {
			return err
		}
	}
	return nil
}

func checkKey(key *yaml.Node, t reflect.Type) error {
	if err := checkValue(key, t); err != nil || t != reflect.TypeFor[event.Reason]() {
		return err
	}
	rules := slices.DeleteFunc(event.Reasons(), func(r event.Reason) bool { return r == event.Operator })
	return oneOf(event.Reason(key.Value), rules...)
}

func oneOf[T ~string](value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("unknown value %.40q; %s", value, suggest(value, allowed))
}

// suggest names the one choice that a slip of case, a dash or a letter explains, or else all of them.
func suggest[T ~string](value T, choices []T) string {
	typed := strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(string(value)))
	names := make([]string, len(choices))
	for i, choice := range choices {
		if names[i] = string(choice); oneSlipApart(typed, names[i]) {
			return "did you mean " + names[i] + "?"
		}
	}
	return "want one of " + strings.Join(names, ", ")
}

func oneSlipApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
