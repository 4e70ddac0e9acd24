package adopt

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// span is a range of bytes in a file.
type span struct{ start, end int }

func spanOf(r hcl.Range) span { return span{r.Start.Byte, r.End.Byte} }

// splice puts text in the place of a span.
type splice struct {
	span
	text string
}

// spliced returns a part of src with the splices made. They must not overlap.
func spliced(src []byte, part span, splices []splice) string {
	splices = slices.Clone(splices)
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var out strings.Builder
	at := part.start
	for _, s := range splices {
		out.Write(src[at:s.start])
		out.WriteString(s.text)
		at = s.end
	}
	out.Write(src[at:part.end])
	return out.String()
}

// editor collects edits against the files as they were read, so that every
// other byte stays as it is. A module that is called twice is edited twice in
// the same way, so an edit that is asked for again counts once.
type editor struct {
	edits []edit
}

type edit struct {
	file *file
	splice
}

func (e *editor) clone() *editor { return &editor{slices.Clone(e.edits)} }

func (e *editor) replace(f *file, at span, text string) {
	if next := (edit{f, splice{at, f.withLineEnds(text)}}); !slices.Contains(e.edits, next) {
		e.edits = append(e.edits, next)
	}
}

func (e *editor) insert(f *file, at int, text string) { e.replace(f, span{at, at}, text) }

// set gives an attribute a value, whether the block has it already or not.
func (e *editor) set(b block, name, value string) {
	if old := b.attr(name); old != nil {
		e.replace(b.file, spanOf(old.Range()), value)
	} else {
		e.addInside(b, name+" = "+value+"\n")
	}
}

// addInside ends a block with a paragraph of its own, which leaves the
// alignment of the lines above as it is.
func (e *editor) addInside(b block, text string) {
	f, open, end := b.file, b.OpenBraceRange.End.Byte, b.CloseBraceRange.Start.Byte
	outer := f.indentAt(b.TypeRange.Start.Byte)
	inner := outer + "  "
	body := string(f.src[open:end])
	if items := b.itemStarts(); len(items) > 0 && items[0].Line > b.OpenBraceRange.Start.Line {
		inner = f.indentAt(items[0].Byte)
	}
	text = indented(formatted(text), inner)
	if strings.TrimSpace(body) != "" {
		text = "\n" + text
	}
	if start := f.lineStart(end); start > open && isBlank(f.src[start:end]) {
		e.insert(f, start, text)
		return
	}
	// The block is on one line, where HCL allows a single attribute.
	if trimmed := strings.TrimLeft(body, " \t"); trimmed != "" {
		e.replace(f, span{open, end - len(trimmed)}, "\n"+inner)
		open += len(strings.TrimRight(body, " \t"))
	}
	e.insert(f, open, "\n")
	e.insert(f, open, text)
	e.replace(f, span{open, end}, outer)
}

// addAfter puts top-level blocks below a top-level block.
func (e *editor) addAfter(b block, text string) {
	end := b.file.lineEnd(b.CloseBraceRange.End.Byte)
	if bytes.Contains(b.file.src[b.CloseBraceRange.End.Byte:end], []byte("/*")) {
		end = b.CloseBraceRange.End.Byte // the line may end inside the comment
	}
	e.insert(b.file, end, "\n\n"+strings.TrimRight(formatted(text), "\n"))
}

// addAtEnd puts top-level blocks at the end of a file, which may be new.
func (e *editor) addAtEnd(f *file, text string) {
	if len(f.src) > 0 && !bytes.HasSuffix(f.src, []byte("\n")) {
		e.insert(f, len(f.src), "\n")
	}
	e.insert(f, len(f.src), "\n"+formatted(text))
}

// removeParagraph deletes a span with its lines, and the blank line that set it apart.
func (e *editor) removeParagraph(f *file, at span) {
	at = f.wholeLines(at)
	if at.start > 0 && f.src[at.start-1] == '\n' {
		if above := f.lineStart(at.start - 1); isBlank(f.src[above:at.start]) {
			at.start = above
		}
	}
	e.replace(f, at, "")
}

// contents returns the new text of each edited file.
func (e *editor) contents() map[*file][]byte {
	splices := map[*file][]splice{}
	for _, edit := range e.edits {
		splices[edit.file] = append(splices[edit.file], edit.splice)
	}
	contents := map[*file][]byte{}
	for f, own := range splices {
		text := spliced(f.src, span{0, len(f.src)}, own)
		if len(f.src) == 0 {
			text = strings.TrimLeft(text, "\n")
		}
		contents[f] = []byte(text)
	}
	return contents
}

func (b block) itemStarts() []hcl.Pos {
	var starts []hcl.Pos
	for _, a := range b.Body.Attributes {
		starts = append(starts, a.SrcRange.Start)
	}
	for _, inner := range b.Body.Blocks {
		starts = append(starts, inner.TypeRange.Start)
	}
	slices.SortFunc(starts, func(a, b hcl.Pos) int { return a.Byte - b.Byte })
	return starts
}

func (f *file) withLineEnds(text string) string {
	if end := f.lineEnd(0); end < len(f.src) && f.src[end] == '\r' {
		return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", "\r\n")
	}
	return text
}

func (f *file) lineStart(at int) int { return bytes.LastIndexByte(f.src[:at], '\n') + 1 }

// lineEnd returns the position before the line's LF or CRLF.
func (f *file) lineEnd(at int) int {
	if n := bytes.IndexAny(f.src[at:], "\r\n"); n >= 0 {
		return at + n
	}
	return len(f.src)
}

func (f *file) nextLine(at int) int {
	if n := bytes.IndexByte(f.src[at:], '\n'); n >= 0 {
		return at + n + 1
	}
	return len(f.src)
}

func (f *file) indentAt(at int) string {
	line := f.src[f.lineStart(at):at]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

// wholeLines widens a span to its lines, if nothing else is on them.
func (f *file) wholeLines(at span) span {
	lines := span{f.lineStart(at.start), f.nextLine(at.end)}
	if isBlank(f.src[lines.start:at.start]) && isBlank(f.src[at.end:lines.end]) {
		return lines
	}
	return at
}

func isBlank(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 }

func indented(text, indent string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			out.WriteString(indent)
		}
		out.WriteString(line)
	}
	return out.String()
}
