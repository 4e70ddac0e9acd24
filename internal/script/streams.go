package script

import (
	"path"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// stream is the text of a pipe or a file, and the number of lines before it where it is written.
type stream struct {
	text string
	base int
}

func (j *judge) print(more stream) {
	if j.out.text == "" {
		j.out.base = more.base
	}
	if j.spend(len(j.out.text)/16 + len(more.text)) {
		j.out.text += more.text
	}
}

func (j *judge) say(text string) { j.print(stream{text + "\n", j.line - 1}) }

func (j *judge) capture(body func()) stream {
	defer func(outer stream) { j.out = outer }(j.out)
	j.out = stream{}
	body()
	return j.out
}

func (j *judge) redirected(redirects []*syntax.Redirect, s state, body func() outcome) (o outcome) {
	if len(redirects) == 0 {
		return body()
	}
	defer func(in stream) { j.in = in }(j.in)
	file, appends := "", false
	for _, r := range redirects {
		switch word := j.text(r.Word, s); r.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			j.in = j.heredoc(r, s)
		case syntax.WordHdoc:
			j.in = stream{word, j.base + int(r.Pos().Line()) - 1}
		case syntax.RdrIn:
			j.in = j.read(word)
		case syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll, syntax.DplOut:
			if r.N == nil || r.N.Value == "1" {
				file, appends = word, r.Op == syntax.AppOut || r.Op == syntax.AppAll
			}
		}
	}
	if file == "" {
		return body()
	}
	j.write(file, j.capture(func() { o = body() }), appends)
	if plainDisk.MatchString(file) && !instanceStore.MatchString(file) {
		j.report("a redirection", file, Forced, s)
	}
	return o
}

func (j *judge) heredoc(r *syntax.Redirect, s state) stream {
	if r.Hdoc == nil {
		return stream{}
	}
	text := r.Hdoc.Lit()
	if delimiter := r.Word.Lit(); delimiter != "" && !strings.Contains(delimiter, `\`) {
		text = (&expansion{judge: j, state: s}).parts(r.Hdoc.Parts, escapedHere)
	}
	return stream{text, j.base + int(r.Hdoc.Pos().Line()) - 1}
}

// Files go by their base names, as the working directory and PATH are not followed.
func (j *judge) write(file string, content stream, appends bool) {
	name := path.Base(file)
	old, had := j.files[name]
	if strings.HasPrefix(file, "/dev/") || !j.spend(len(old.text)) {
		return
	}
	if !had {
		j.written = append(j.written, name)
	} else if appends {
		content = stream{old.text + content.text, old.base}
	}
	j.files[name] = content
}

var mountTable = regexp.MustCompile(`^/etc/(fstab|mtab)$|^/proc/.*mount`)

// read returns a file. One that the script did not write is named in the text, for a shell that is fed it.
func (j *judge) read(file string) stream {
	content, written := j.files[path.Base(file)]
	switch {
	case mountTable.MatchString(file):
		return stream{text: loose}
	case written:
		return content
	}
	return stream{text: contentOf + file}
}

const contentOf = Hole + "File"

var (
	scriptName = regexp.MustCompile(`\.(ba)?sh$|^rc\.local$`)
	unitLine   = regexp.MustCompile(`^\s*(ExecStart|ExecStartPre|ExecStartPost|ExecCondition|ConditionPathExists)=[-+@]*(.*)`)
)

// runLeftovers judges the units and scripts that are written but not seen to run,
// as systemd, cron or the image may run them. Units go first, as they run scripts.
func (j *judge) runLeftovers(s state) {
	for _, name := range j.written {
		if unit := j.files[name]; strings.HasSuffix(name, ".service") {
			j.child(stream{unitScript(unit.text), unit.base}, nil, s)
		}
	}
	for i := 0; i < len(j.written); i++ {
		name := j.written[i]
		if file := j.files[name]; !j.ran[name] && (strings.HasPrefix(file.text, "#!") || scriptName.MatchString(name)) {
			j.child(file, nil, s)
		}
	}
}

// unitScript turns a systemd unit into a script with the same lines.
func unitScript(unit string) string {
	lines := strings.Split(unit, "\n")
	continued := false
	for i, line := range lines {
		switch m := unitLine.FindStringSubmatch(line); {
		case continued:
		case m == nil:
			lines[i] = ""
		case m[1] == "ConditionPathExists":
			lines[i] = "test " + strings.Replace("-e "+m[2], "-e !", "! -e ", 1) + " || exit"
		case m[1] == "ExecCondition":
			lines[i] = m[2] + " || exit"
		default:
			lines[i] = strings.ReplaceAll(m[2], "$$", "$")
		}
		continued = strings.HasSuffix(lines[i], `\`)
	}
	return strings.Join(lines, "\n")
}
