package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// section reads one block of the settings. It collects faults instead of
// stopping at them, and learns the block's vocabulary from what it is asked for,
// so that each name is written once and everything else is unknown.
type section struct {
	name     string // as messages call it
	label    string
	at       hcl.Range
	body     *hclsyntax.Body
	src      []byte // the whole file
	problems *[]Problem

	settings, blocks []string // the names asked for
	refused          []string // names that are known, but never suggested
	wanted           []want
}

// want is a missing part, which is reported unless a misspelling explains it.
type want struct {
	names   []string
	message string
}

const maxProblems = 50

// full reports whether there are more faults than are shown, so that reading on would only cost time.
func (s *section) full() bool { return len(*s.problems) > maxProblems }

func (s *section) report(at hcl.Range, message string) {
	if !s.full() {
		*s.problems = append(*s.problems, Problem{Line: at.Start.Line, Column: at.Start.Column, Message: shorten(message)})
	}
}

// reject reports a fault in a setting's value, or in the block if the setting is absent.
func (s *section) reject(name, message string) {
	at := s.at
	if attr := s.body.Attributes[name]; attr != nil {
		at = attr.Expr.Range()
	}
	s.report(at, name+": "+message)
}

// refuse reports a setting that people will try and that has no place here. It does not read the value.
func (s *section) refuse(name, message string) {
	if s.has(name) {
		s.refused = append(s.refused, name)
		s.reject(name, message)
	}
}

func (s *section) has(name string) bool { return s.body.Attributes[name] != nil }

// expr returns a setting's expression, or nil.
func (s *section) expr(name string) hclsyntax.Expression {
	s.settings = append(s.settings, name)
	if attr := s.body.Attributes[name]; attr != nil {
		return attr.Expr
	}
	return nil
}

// source returns the value of a setting that is present, as it is written.
func (s *section) source(name string) string {
	attr := s.body.Attributes[name]
	return strings.TrimSpace(string(s.src[attr.EqualsRange.End.Byte:attr.SrcRange.End.Byte]))
}

// require reports a missing setting, with an example of its value.
func (s *section) require(name, example string) {
	if !s.has(name) {
		s.wanted = append(s.wanted, want{[]string{name}, fmt.Sprintf("%s needs %s, as in %s = %s", s.name, name, name, example)})
	}
}

// requireOne reports unless exactly one of the settings is given.
func (s *section) requireOne(names ...string) {
	switch given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !s.has(name) }); len(given) {
	case 0:
		s.wanted = append(s.wanted, want{names, fmt.Sprintf("%s needs %s", s.name, oneOf(names))})
	case 1:
	default:
		s.report(s.at, fmt.Sprintf("%s has %s; keep one of them", s.name, strings.Join(given, " and ")))
	}
}

// requireBlock reports a missing block.
func (s *section) requireBlock(name, example string) {
	if !slices.ContainsFunc(s.body.Blocks, func(b *hclsyntax.Block) bool { return b.Type == name }) {
		s.wanted = append(s.wanted, want{[]string{name}, fmt.Sprintf("%s has no %s block; add %s", s.name, name, example)})
	}
}

// each reads every block of a type. They take one label if exampleLabel is not empty.
func (s *section) each(name, exampleLabel string, read func(*section)) {
	s.blocks = append(s.blocks, name)
	for _, block := range s.body.Blocks {
		if block.Type != name || s.full() {
			continue
		}
		child := &section{name: name, at: block.TypeRange, body: block.Body, src: s.src, problems: s.problems}
		switch {
		case exampleLabel == "" && len(block.Labels) > 0:
			s.report(block.LabelRanges[0], fmt.Sprintf("%s takes no label; write %s { … }", name, name))
		case exampleLabel != "" && len(block.Labels) != 1:
			s.report(block.TypeRange, fmt.Sprintf("%s takes one label, as in %s %q { … }", name, name, exampleLabel))
			child.label = exampleLabel
		case exampleLabel != "":
			child.label = block.Labels[0]
			child.name = fmt.Sprintf("%s %q", name, child.label)
		}
		read(child)
		child.finish()
	}
}

// single reads a block that may appear once.
func (s *section) single(name, exampleLabel string, read func(*section)) {
	firstLine := 0
	s.each(name, exampleLabel, func(child *section) {
		if firstLine > 0 {
			s.report(child.at, fmt.Sprintf("%s already has a %s block on line %d; merge the two", s.name, name, firstLine))
		} else {
			firstLine = child.at.Start.Line
		}
		read(child)
	})
}

// withDefaults is single for a block whose absence means its defaults.
func (s *section) withDefaults(name string, read func(*section)) {
	read(&section{name: name, at: s.at, body: &hclsyntax.Body{}, problems: s.problems})
	s.single(name, "", read)
}

// finish reports the names that nobody asked for, and what is missing.
func (s *section) finish() {
	known := slices.Concat(s.settings, s.blocks)
	var meant []string
	inFileOrder := func(a, b *hclsyntax.Attribute) int { return a.NameRange.Start.Byte - b.NameRange.Start.Byte }
	for _, attr := range slices.SortedFunc(maps.Values(s.body.Attributes), inFileOrder) {
		name := attr.Name
		switch {
		case slices.Contains(s.settings, name), slices.Contains(s.refused, name), s.full():
			continue
		case slices.Contains(s.blocks, name):
			s.report(attr.NameRange, fmt.Sprintf("%s is a block; write it without the =", name))
		default:
			s.report(attr.NameRange, fmt.Sprintf("unknown setting %q in %s; %s", name, s.name, suggest(name, known)))
		}
		meant = append(meant, nearest(name, known))
	}
	for _, block := range s.body.Blocks {
		switch name := block.Type; {
		case slices.Contains(s.blocks, name), s.full():
			continue
		case slices.Contains(s.settings, name):
			s.report(block.TypeRange, fmt.Sprintf("%s is not a block; write %s = …", name, name))
		default:
			s.report(block.TypeRange, fmt.Sprintf("unknown block %q in %s; %s", name, s.name, suggest(name, known)))
		}
		meant = append(meant, nearest(block.Type, known))
	}
	for _, w := range s.wanted {
		if !slices.ContainsFunc(w.names, func(name string) bool { return slices.Contains(meant, name) }) {
			s.report(s.at, w.message)
		}
	}
}
