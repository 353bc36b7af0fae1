package policy

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Sections are laid over each other as YAML trees and decoded once, so that no section can change another.

func mapping(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Line: 1, Content: content}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// members yields a mapping's keys and values. Any other node, or nil, has none.
func members(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node == nil || node.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

func member(node *yaml.Node, name string) *yaml.Node {
	for key, value := range members(node) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

func without(node *yaml.Node, names ...string) *yaml.Node {
	rest := mapping()
	for key, value := range members(node) {
		if !slices.Contains(names, key.Value) {
			rest.Content = append(rest.Content, key, value)
		}
	}
	return rest
}

// overlay merges mappings at every depth. Any other value replaces the one below it, unless it is null.
func overlay(layers ...*yaml.Node) *yaml.Node {
	merged, place := mapping(), map[string]int{}
	for _, layer := range layers {
		for key, value := range members(layer) {
			switch i, known := place[key.Value]; {
			case isNull(value):
			case !known:
				place[key.Value] = len(merged.Content) + 1
				merged.Content = append(merged.Content, key, value)
			case value.Kind == yaml.MappingNode:
				merged.Content[i] = overlay(merged.Content[i], value)
			default:
				merged.Content[i] = value
			}
		}
	}
	return merged
}

// nearest returns the node at a dotted path, or as far along it as the tree goes. Keys may hold dots.
func nearest(node *yaml.Node, path string) *yaml.Node {
	for key, value := range members(node) {
		if rest, ok := strings.CutPrefix(path+".", key.Value+"."); ok {
			return nearest(value, strings.TrimSuffix(rest, "."))
		}
	}
	return node
}

// canonical appends a spelling of the tree that ignores comments, style and key order.
func canonical(b []byte, node *yaml.Node) []byte {
	var parts []string
	for key, value := range members(node) {
		parts = append(parts, string(canonical(canonical(nil, key), value)))
	}
	slices.Sort(parts)
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			parts = append(parts, string(canonical(nil, item)))
		}
	}
	return append(strconv.AppendQuote(b, node.Value), "("+strings.Join(parts, ",")+")"...)
}

// Aliases can make a small file stand for a huge or endless tree.
const (
	maxNodes = 50_000
	maxDepth = 32
	maxKeys  = 2000
)

// expand copies a tree with its aliases and merge keys written out.
func (c *checker) expand(node *yaml.Node, depth int) *yaml.Node {
	if c.nodes++; c.nodes > maxNodes || depth > maxDepth || len(node.Content) > 2*maxKeys {
		if len(c.errs) == 0 {
			c.fail(node, "", "too large: the limits are %d values, %d keys in a section and %d levels, with aliases written out", maxNodes, maxKeys, maxDepth)
		}
		c.nodes = maxNodes
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: node.Line}
	}
	if node.Kind == yaml.AliasNode {
		return c.expand(node.Alias, depth+1)
	}
	copied := *node
	copied.Content = nil
	for _, child := range node.Content {
		if c.nodes > maxNodes {
			return mapping()
		}
		copied.Content = append(copied.Content, c.expand(child, depth+1))
	}
	merges := member(&copied, "<<")
	if merges == nil {
		return &copied
	}
	copied.Content = without(&copied, "<<").Content
	sources := merges.Content
	if merges.Kind != yaml.SequenceNode {
		sources = []*yaml.Node{merges}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			c.fail(source, "<<", "want a section to merge")
		}
		for key, value := range members(source) {
			if member(&copied, key.Value) == nil {
				copied.Content = append(copied.Content, key, value)
			}
		}
	}
	return &copied
}
