package tfvars

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"

	"github.com/zclconf/go-cty/cty"

	"github.com/rotatord/rotatord/internal/safehcl"
)

func (d *document) parseJSON() (*node, error) {
	if diags := safehcl.ScreenJSON(d.src, d.path); diags.HasErrors() {
		return nil, d.rejected(diags)
	}
	body := bytes.TrimPrefix(d.src, []byte(bom))
	t := jsonTree{document: d, base: len(d.src) - len(body), decoder: json.NewDecoder(bytes.NewReader(body))}
	t.decoder.UseNumber()
	root, err := t.node()
	if err != nil || len(bytes.Trim(d.src[root.end:], blanks)) > 0 {
		return nil, t.explain(body)
	}
	if root.kind != mapKind {
		return nil, d.errorf(root.start, "a JSON variable file must be one object, with a property for each variable")
	}
	return root, nil
}

type jsonTree struct {
	*document
	decoder *json.Decoder
	base    int // where the decoder's input starts in the file
}

// explain reads the file again, since only Unmarshal knows where a fault is.
func (t *jsonTree) explain(body []byte) error {
	err := json.Unmarshal(body, new(json.RawMessage))
	at := 0
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		at = max(0, int(syntax.Offset)-1)
	}
	at = min(t.base+at, len(t.src))
	return t.errorf(at, "%s", cmp.Or(safehcl.Lookalike(t.src[at:]), "not valid JSON: "+err.Error()))
}

func (t *jsonTree) offset() int { return t.base + int(t.decoder.InputOffset()) }

func (t *jsonTree) node() (*node, error) {
	n := &node{span: span{start: skip(t.src, t.offset(), blanks+",:")}}
	token, err := t.decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case nil:
		n.kind = nullKind
	case string:
		n.kind, n.text = stringKind, cty.NormalizeString(token)
	case json.Delim:
		if token == '{' {
			n.kind = mapKind
		}
		if err := t.contents(n); err != nil {
			return nil, err
		}
	}
	n.end = t.offset()
	return n, nil
}

// contents reads an object or an array up to and including its closing bracket.
func (t *jsonTree) contents(n *node) error {
	for t.decoder.More() {
		first, err := t.node()
		if err != nil {
			return err
		}
		if n.kind != mapKind {
			continue
		}
		value, err := t.node()
		if err != nil {
			return err
		}
		n.entries = append(n.entries, entry{span: span{first.start, value.end}, key: first.text, keyEnd: first.end, value: value})
	}
	_, err := t.decoder.Token()
	return err
}
