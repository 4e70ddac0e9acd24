package script

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// apart separates the words of an array, or of a value that is not quoted.
const apart = "\x1f"

var (
	escapedBare   = regexp.MustCompile(`\\(.)`)
	escapedQuoted = regexp.MustCompile("\\\\([$`\"\\\\])")
	escapedHere   = regexp.MustCompile("\\\\([$`\\\\])")
	controls      = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\\`, `\`, `\'`, "'")
)

// expansion turns words into text. The parser's own package for this knows no
// unknown values, and has no bounds.
type expansion struct {
	*judge
	state   state
	split   bool
	outcome outcome // of the last command substitution
}

func (j *judge) text(word *syntax.Word, s state) string {
	return strings.ReplaceAll((&expansion{judge: j, state: s}).word(word), apart, " ")
}

func (j *judge) fields(words []*syntax.Word, s state) (all []string) {
	for _, word := range words {
		text := (&expansion{judge: j, state: s, split: true}).word(word)
		if text == "" && word != nil && len(word.Parts) > 0 {
			switch word.Parts[0].(type) {
			case *syntax.DblQuoted, *syntax.SglQuoted:
				all = append(all, "")
			}
		}
		all = append(all, strings.FieldsFunc(text, func(r rune) bool { return string(r) == apart })...)
	}
	return all
}

func (e *expansion) word(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	return e.parts(word.Parts, escapedBare)
}

func (e *expansion) parts(parts []syntax.WordPart, escaped *regexp.Regexp) string {
	var all strings.Builder
	for _, part := range parts {
		text, expanded := Hole, false
		switch p := part.(type) {
		case *syntax.Lit:
			if text = p.Value; strings.Contains(text, `\`) {
				text = escaped.ReplaceAllString(text, "$1")
			}
		case *syntax.SglQuoted:
			if text = p.Value; p.Dollar {
				text = controls.Replace(text)
			}
		case *syntax.DblQuoted:
			text = e.parts(p.Parts, escapedQuoted)
		case *syntax.ParamExp:
			text, expanded = e.parameter(p), true
		case *syntax.CmdSubst:
			text, expanded = e.substitute(p.Stmts, p.Pos()), true
		case *syntax.ProcSubst:
			e.files[Hole] = stream{text: e.substitute(p.Stmts, p.Pos())}
		case *syntax.ArithmExp:
			text = loose // a counter, most likely
		}
		if !e.spend(stepWork + len(text)) {
			return Hole
		}
		if expanded && e.split && escaped == escapedBare {
			text = strings.Join(strings.Fields(text), apart)
		}
		all.WriteString(text)
	}
	return all.String()
}

func (e *expansion) substitute(stmts []*syntax.Stmt, at syntax.Pos) string {
	out := e.capture(func() {
		e.outcome = e.subshell(e.state, func() outcome { return e.condition(e.state, stmts...) })
	})
	text := strings.TrimRight(out.text, "\n")
	if text == kindOf(text) {
		return unknown(text, strconv.Itoa(int(at.Offset())))
	}
	return text
}

func (e *expansion) parameter(p *syntax.ParamExp) string {
	if p.Param == nil || p.Excl {
		return Hole
	}
	value := e.get(e.state, p.Param.Value)
	changed := unknown(kindOf(value), p.Param.Value+"_changed")
	if index, ok := p.Index.(*syntax.Word); p.Index != nil && (!ok || index.Lit() != "@" && index.Lit() != "*") {
		return changed
	}
	if p.Length || p.Slice != nil || p.Repl != nil {
		return changed
	}
	if p.Exp == nil {
		return value
	}
	switch p.Exp.Op {
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
		return cmp.Or(value, e.word(p.Exp.Word))
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		return value
	}
	return changed
}

// Quote makes one word of a text, for any shell.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// File is a command that writes a file, to put before a text that runs it.
func File(path, content string) string {
	return "cat <<< " + Quote(content) + " > " + Quote(path) + "\n"
}
