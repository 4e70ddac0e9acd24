package tfvars

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
)

// splice puts text in the place of a range of bytes.
type splice struct {
	span
	text string
}

func insertion(at int, text string) []splice { return []splice{{span{at, at}, text}} }

// apply returns the document that results from splices. Deletions may overlap.
func (d *document) apply(splices []splice) (*document, error) {
	if len(splices) == 0 {
		return d, nil
	}
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	out, at := make([]byte, 0, len(d.src)), 0
	for _, s := range splices {
		out = append(out, d.src[at:max(at, s.start)]...)
		out = append(out, s.text...)
		at = max(at, s.end)
	}
	return parse(d.path, append(out, d.src[at:]...))
}

// setAMI writes the new variable. An empty AMI takes it out of the file, which
// undoes the edit that first added it.
func (d *document) setAMI(path, ami string) (*document, error) {
	n, missing, err := d.find(path)
	switch {
	case err != nil:
		return nil, err
	case len(missing) > 0 && ami == "", len(missing) == 0 && n.text == ami:
		return d, nil
	case ami != "":
		return d.apply(d.put(n, missing, literal{text: ami}))
	}
	parent := d.root
	if dot := strings.LastIndexByte(path, '.'); dot >= 0 {
		if parent, _, err = d.find(path[:dot]); err != nil {
			return nil, err
		}
	}
	return d.apply(d.remove(parent, func(e entry) bool { return e.value == n }))
}

// setPins writes the old variable, touching only the entries that differ.
func (d *document) setPins(path string, pins map[string]string) (*document, error) {
	n, missing, err := d.find(path)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 || n.kind == nullKind {
		return d.apply(d.put(n, missing, literal{isMap: true, fields: sortedFields(pins)}))
	}

	l, added := d.layoutAt(n.start), maps.Clone(pins)
	splices := d.remove(n, func(e entry) bool { _, pinned := pins[e.key]; return !pinned })
	for _, e := range n.entries {
		if ami, pinned := pins[e.key]; pinned && ami != e.value.text {
			splices = append(splices, splice{e.value.span, l.quote(ami)})
		}
		delete(added, e.key)
	}
	// Adding comes second, because where it goes depends on what is left.
	if d, err = d.apply(splices); err != nil || len(added) == 0 {
		return d, err
	}
	if n, _, err = d.find(path); err != nil {
		return nil, err
	}
	return d.apply(d.add(n, sortedFields(added)))
}

func sortedFields(pins map[string]string) []field {
	fields := make([]field, 0, len(pins))
	for _, key := range slices.Sorted(maps.Keys(pins)) {
		fields = append(fields, field{key, literal{text: pins[key]}})
	}
	return fields
}

// put writes v at the place that find returned.
func (d *document) put(n *node, missing []string, v literal) []splice {
	v = v.under(missing)
	if n.kind == mapKind {
		return d.add(n, v.fields)
	}
	return []splice{{n.span, d.layoutAt(n.start).value(v, d.indentAt(n.start))}}
}

// add appends fields to a map.
func (d *document) add(n *node, fields []field) []splice {
	if n == d.root && !d.json {
		return d.addVariables(fields)
	}
	l, closing := d.layoutAt(n.start), n.end-1
	if skip(d.src, n.start+1, blanks) == closing {
		return []splice{{n.span, l.value(literal{isMap: true, fields: fields}, d.indentAt(n.start))}}
	}
	if len(n.entries) == 0 { // only comments
		if !d.startsLine(closing) {
			return insertion(closing, strings.Join(l.entries(fields, d.indentAt(n.start)), ", ")+" ")
		}
		return d.addLines(n, l, fields, d.indentAt(closing)+l.step, "")
	}

	last := n.entries[len(n.entries)-1]
	indent, gap := d.indentAt(last.start), string(d.src[skipBack(d.src, last.start, blanks):last.start])
	if d.json {
		return insertion(last.end, ","+gap+strings.Join(l.entries(fields, indent), ","+gap))
	}
	if d.src[skip(d.src, last.keyEnd, spaces)] == ':' {
		l.assign = ": "
	}
	if !d.startsLine(closing) {
		return insertion(last.end, ", "+strings.Join(l.entries(fields, indent), ", "))
	}
	if last.start < lineEnd(d.src, n.start) {
		indent += l.step
	}
	comma := ""
	if _, found := d.commaAfter(last); found {
		comma = ","
	}
	return d.addLines(n, l, fields, indent, comma)
}

// addLines adds fields above a closing brace that starts its line.
func (d *document) addLines(n *node, l layout, fields []field, indent, comma string) []splice {
	var text strings.Builder
	for _, line := range l.entries(fields, indent) {
		text.WriteString(indent + line + comma + l.eol)
	}
	return insertion(skipBack(d.src, n.end-1, spaces), text.String())
}

// addVariables appends to an HCL file.
func (d *document) addVariables(fields []field) []splice {
	l := d.layoutAt(len(d.src))
	var text strings.Builder
	if body := bytes.TrimPrefix(d.src, []byte(bom)); len(body) > 0 && !bytes.HasSuffix(body, []byte("\n")) {
		text.WriteString(l.eol)
	}
	for _, f := range fields {
		text.WriteString(f.key + l.assign + l.value(f.value, "") + l.eol)
	}
	return insertion(len(d.src), text.String())
}

// commaAfter finds the comma that ends an HCL entry.
func (d *document) commaAfter(e entry) (at int, found bool) {
	at = d.skipInline(e.end)
	return at, at < len(d.src) && d.src[at] == ','
}

// skipInline passes over spaces and /* comments */.
func (d *document) skipInline(at int) int {
	for {
		at = skip(d.src, at, spaces)
		if !bytes.HasPrefix(d.src[at:], []byte("/*")) {
			return at
		}
		at += bytes.Index(d.src[at+2:], []byte("*/")) + len("/**/")
	}
}

// remove takes entries out of a map. A map in which nothing is left becomes {}.
func (d *document) remove(n *node, gone func(entry) bool) []splice {
	lastKept := len(n.entries) - 1
	for lastKept >= 0 && gone(n.entries[lastKept]) {
		lastKept--
	}
	var cuts []splice
	for i, e := range n.entries {
		switch {
		case !gone(e):
		case !d.json:
			cuts = append(cuts, splice{span: d.extent(e)})
		case i < lastKept:
			cuts = append(cuts, splice{span: span{e.start, n.entries[i+1].start}})
		case i > 0:
			cuts = append(cuts, splice{span: span{n.entries[i-1].end, e.end}})
		default:
			cuts = append(cuts, splice{span: e.span})
		}
	}
	switch {
	case len(cuts) == 0, n == d.root && !d.json:
	case lastKept < 0 && d.leavesBlank(n, cuts):
		return []splice{{n.span, "{}"}}
	case lastKept >= 0 && !d.json:
		// Leave no trailing comma in a map that had none.
		_, trailing := d.commaAfter(n.entries[len(n.entries)-1])
		if at, found := d.commaAfter(n.entries[lastKept]); found && !trailing && lastKept < len(n.entries)-1 {
			cuts = append(cuts, splice{span: span{at, at + 1}})
		}
	}
	return cuts
}

// extent returns what goes with an HCL entry: its comma, and if it has its line
// to itself, that line with the remark at its end.
func (d *document) extent(e entry) span {
	before := skipBack(d.src, e.start, spaces)
	cut := span{before, e.end}
	if at, found := d.commaAfter(e); found {
		cut.end = at + 1
	}
	after := d.skipInline(cut.end)
	if d.startsLine(e.start) && (after == len(d.src) || strings.IndexByte("\r\n#/", d.src[after]) >= 0) {
		return span{before, min(len(d.src), lineEnd(d.src, after)+1)}
	}
	return cut
}

// leavesBlank reports whether cuts, in order, leave only white space between a map's braces.
func (d *document) leavesBlank(n *node, cuts []splice) bool {
	at := n.start + 1
	for _, cut := range cuts {
		if skip(d.src, at, blanks) < cut.start {
			return false
		}
		at = cut.end
	}
	return skip(d.src, at, blanks) == n.end-1
}
