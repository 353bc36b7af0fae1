package policy

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/unloop/unloop/signals"
)

// checker holds a YAML tree against a Go type. The YAML library's own errors name Go types, and no field.
type checker struct {
	file   string
	errs   []error
	nodes  int
	blamed []string
}

const maxErrors = 20

func (c *checker) fail(at *yaml.Node, path, format string, args ...any) {
	if len(c.errs) == maxErrors {
		return
	}
	if path = strings.TrimPrefix(path, "."); path != "" {
		path += ": "
	}
	c.errs = append(c.errs, fmt.Errorf("%s:%d: %s%s", c.file, at.Line, path, fmt.Sprintf(format, args...)))
}

func (c *checker) err() error { return errors.Join(c.errs...) }

func (c *checker) check(node *yaml.Node, t reflect.Type, path string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	_, isText := reflect.New(t).Interface().(encoding.TextUnmarshaler)
	switch kind := t.Kind(); {
	case isText || kind != reflect.Struct && kind != reflect.Map && kind != reflect.Slice:
		if err := checkValue(node, t); err != nil {
			c.fail(node, path, "%v", err)
		}
	case isNull(node):
	case kind == reflect.Slice && node.Kind != yaml.SequenceNode:
		c.fail(node, path, "want a list, such as [a, b]")
	case kind == reflect.Slice:
		for i, item := range node.Content {
			c.check(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i))
		}
	case node.Kind != yaml.MappingNode:
		c.fail(node, path, "want a section of \"name: value\" lines, got %s", describe(node))
	default:
		c.checkMembers(node, t, path)
	}
}

func (c *checker) checkMembers(node *yaml.Node, t reflect.Type, parent string) {
	lines, known := map[string]int{}, fields(t)
	for key, value := range members(node) {
		path := parent + "." + key.Value
		switch first, twice := lines[key.Value]; {
		case twice:
			c.fail(key, path, "already set on line %d", first)
		case t.Kind() == reflect.Map:
			if err := checkKey(key, t.Key()); err != nil {
				c.fail(key, path, "%v", err)
			}
			c.check(value, t.Elem(), path)
		case t == reflect.TypeFor[signals.Config]() && key.Value == "tools":
			c.fail(key, path, "tools stands beside signals, not under it")
		case known[key.Value] == reflect.TypeFor[*Brake]() && isNull(value):
			c.fail(key, path, "write \"brake: {}\" for the default brake, or leave the line out for none")
		case known[key.Value] == nil:
			c.fail(key, path, "unknown field; %s", suggest(key.Value, slices.Sorted(maps.Keys(known))))
		default:
			c.check(value, known[key.Value], path)
		}
		lines[key.Value] = key.Line
	}
}

// fields returns a struct's fields by their YAML names.
func fields(t reflect.Type) map[string]reflect.Type {
	known := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return known
	}
	for field := range t.Fields() {
		if name, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); option == "inline" {
			maps.Copy(known, fields(field.Type))
		} else if name != "" && name != "-" {
			known[name] = field.Type
		}
	}
	return known
}

var leadingZeros = regexp.MustCompile(`^0+([0-9])`)

func checkValue(node *yaml.Node, t reflect.Type) error {
	isDuration := t == reflect.TypeFor[time.Duration]()
	if isDuration && node.Value == "0" {
		node.Tag, node.Value = "!!str", "0s"
	}
	value := reflect.New(t)
	if v := value.Elem(); (v.CanInt() || v.CanFloat()) && !isDuration && node.Style == 0 {
		// YAML would read 010 as 8.
		node.Value = leadingZeros.ReplaceAllString(node.Value, "$1")
	}
	err := node.Decode(value.Interface())
	v, want := value.Elem(), "text"
	valid := err == nil && node.Kind == yaml.ScalarNode && !isNull(node)
	switch {
	case isDuration:
		want, valid = "a duration with its unit, such as 90s, 10m or 48h", valid && v.Int() >= 0
	case v.CanInt():
		var exact float64
		want = "a whole number, 0 or more"
		valid = valid && node.Decode(&exact) == nil && exact >= 0 && exact == float64(v.Int())
	case v.CanFloat():
		want, valid = "a number, 0 or more", valid && v.Float() >= 0 && !math.IsInf(v.Float(), 0)
	case v.Kind() == reflect.Bool:
		want = "true or false"
	case err != nil && node.Kind == yaml.ScalarNode:
		return err
	}
	if !valid {
		return fmt.Errorf("want %s, got %s", want, describe(node))
	}
	if own, ok := v.Interface().(interface{ validate() error }); ok {
		return own.validate()
	}
	return nil
}

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a section"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "nothing"
	}
	return fmt.Sprintf("%.40q", node.Value)
}
