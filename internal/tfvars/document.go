package tfvars

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/rotatord/rotatord/internal/safehcl"
)

const (
	maxSize = 16 << 20
	bom     = "\uFEFF"
)

// document is a variable file of either syntax, reduced to what an edit needs:
// its maps, its strings, and where each of them is.
type document struct {
	path string
	src  []byte
	json bool
	root *node // a map of the variables
}

type kind int

const (
	otherKind kind = iota // a list, a number or an expression
	nullKind
	stringKind
	mapKind
)

// span is a range of bytes, without its end.
type span struct{ start, end int }

type node struct {
	span
	kind    kind
	text    string  // of a string
	entries []entry // of a map, in file order
}

// entry reaches from its key to the end of its value, parentheses included.
type entry struct {
	span
	key      string
	computed bool // the key is an expression, so key is unknown
	keyEnd   int
	value    *node
}

func isJSON(path string) bool { return strings.HasSuffix(path, ".json") }

func parse(path string, src []byte) (*document, error) {
	d := &document{path: path, src: src, json: isJSON(path)}
	if len(src) > maxSize {
		return nil, fmt.Errorf("%s is larger than %d MB; move the AMI variables to a file of their own", path, maxSize>>20)
	}
	if bytes.HasPrefix(src, []byte("\xff\xfe")) || bytes.HasPrefix(src, []byte("\xfe\xff")) || bytes.IndexByte(src[:min(2, len(src))], 0) >= 0 {
		return nil, d.errorf(0, "the file is UTF-16, which Terraform cannot read; save it as UTF-8")
	}
	if !d.json && bytes.HasPrefix(bytes.TrimLeft(src, bom+blanks), []byte("{")) {
		return nil, d.errorf(0, "this looks like JSON, which Terraform reads only from a file whose name ends in .json; rename it, in the settings too")
	}
	var err error
	if d.json {
		d.root, err = d.parseJSON()
	} else {
		d.root, err = d.parseHCL()
	}
	return d, err
}

// find follows a path as far as the file has it. It returns the last value
// reached and the keys that are missing below it.
func (d *document) find(path string) (n *node, missing []string, err error) {
	n = d.root
	keys := strings.Split(path, ".")
	for i, key := range keys {
		if n.kind == nullKind {
			return n, keys[i:], nil
		}
		if n.kind != mapKind {
			return nil, nil, d.errorf(n.start, "%s must be a map written out in braces, to hold %s", strings.Join(keys[:i], "."), path)
		}
		var found *node
		for _, e := range n.entries {
			switch {
			case e.computed:
				return nil, nil, d.computedKey(e)
			case e.key == key && found != nil:
				return nil, nil, d.errorf(e.start, "%s is set twice; remove one", strings.Join(keys[:i+1], "."))
			case e.key == key:
				found = e.value
			}
		}
		if found == nil {
			return n, keys[i:], nil
		}
		n = found
	}
	return n, nil, nil
}

// ami reads the new variable.
func (d *document) ami(path string) (string, error) {
	n, missing, err := d.find(path)
	switch {
	case err != nil || len(missing) > 0 || n.kind == nullKind:
		return "", err
	case n.kind == mapKind:
		return "", d.errorf(n.start, "%s is a map, not an AMI id; name one of its entries in the settings, as in \"%s.KEY\"", path, path)
	case n.kind != stringKind:
		return "", d.notLiteral(n, path)
	}
	return n.text, nil
}

// pins reads the old variable.
func (d *document) pins(path string) (map[string]string, error) {
	n, missing, err := d.find(path)
	switch {
	case err != nil || len(missing) > 0 || n.kind == nullKind:
		return nil, err
	case n.kind != mapKind:
		return nil, d.errorf(n.start, "%s must be a map from members' keys to AMI ids, written out in braces; start with {}", path)
	case len(n.entries) == 0:
		return nil, nil
	}
	pins := make(map[string]string, len(n.entries))
	for _, e := range n.entries {
		if e.computed {
			return nil, d.computedKey(e)
		}
		if _, twice := pins[e.key]; twice {
			return nil, d.errorf(e.start, "%s[%q] is set twice; remove one", path, e.key)
		}
		if e.value.kind != stringKind {
			return nil, d.notLiteral(e.value, fmt.Sprintf("%s[%q]", path, e.key))
		}
		pins[e.key] = e.value.text
	}
	return pins, nil
}

func (d *document) notLiteral(n *node, name string) error {
	return d.errorf(n.start, "%s is not a literal string; write the AMI id in double quotes", name)
}

func (d *document) computedKey(e entry) error {
	return d.errorf(e.start, "this key is not a literal; write it out in double quotes")
}

// rejected names the first fault, as the others are mostly its echoes.
func (d *document) rejected(diags hcl.Diagnostics) error {
	at := cmp.Or(diags[0].Subject, &hcl.Range{}).Start.Byte
	return d.errorf(min(at, len(d.src)), "%s", safehcl.Describe(diags[0]))
}

func (d *document) errorf(at int, format string, args ...any) error {
	pos := safehcl.Position(d.src, at)
	return fmt.Errorf("%s:%d:%d: %s", d.path, pos.Line, pos.Column, fmt.Sprintf(format, args...))
}
