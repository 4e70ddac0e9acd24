package script

import (
	"errors"
	"io"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/syntax"
)

// wrappers run the rest of their arguments, after the options that take a value and some operands.
var wrappers = map[string]struct {
	valued   string
	operands int
}{
	"sudo": {"-u -g -C -D --user --group", 0}, "doas": {"-u", 0}, "env": {"-u -C", 0}, "nice": {"-n", 0}, "ionice": {"-c -n", 0},
	"nohup": {}, "setsid": {}, "stdbuf": {}, "time": {}, "busybox": {}, "exec": {}, "command": {}, "lvm": {},
	"timeout": {"-s -k --signal", 1}, "flock": {"-w", 1}, "chroot": {"", 1}, "systemd-run": {"-u -p", 0}, "sshpass": {"-p -f", 0},
	"xargs": {"-I -n -P -d -L -a", 0}, "cloud-init-per": {"", 2},
	"ssh": {"-b -c -D -E -e -F -i -J -L -l -m -O -o -p -R -S -W", 1},
}

// unwrap returns the command in a wrapper's arguments, and the variables that are set for it.
func unwrap(name string, args []string) (command, settings []string) {
	valued, skip := among(wrappers[name].valued), wrappers[name].operands
	for i := 0; i < len(args); i++ {
		switch variable, _, sets := strings.Cut(args[i], "="); {
		case valued(args[i]):
			i++
		case strings.HasPrefix(args[i], "-"):
		case skip > 0:
			skip--
		case sets && name != "ssh" && syntax.ValidName(variable):
			settings = append(settings, args[i])
		default:
			return args[i:], settings
		}
	}
	return nil, settings
}

// wrapper follows the programs that run other programs.
func (j *judge) wrapper(name string, args []string, s state) (o outcome, ok bool) {
	here := func(text string) stream { return stream{text, j.line - 1} }
	_, wraps := wrappers[name]
	switch words := operands(args); {
	case name == "command" && flag(args[:min(1, len(args))], "-v -V") != "":
		j.say(strings.Join(words, " "))
		return s.split(usually), true
	case name == "su", name == "runuser", name == "flock" && option(args, "-c") != "":
		if command := option(args, "-c -lc --command"); command != "" {
			return j.child(here(command), nil, s), true
		}
		if i := slices.Index(args, "--"); i >= 0 {
			return j.run(args[i+1:], s), true
		}
		return j.fed(nil, s), true
	case wraps:
		command, settings := unwrap(name, args)
		for _, setting := range settings {
			variable, value, _ := strings.Cut(setting, "=")
			s = j.set(s, variable, value)
		}
		switch {
		case len(command) == 0 && (name == "ssh" || name == "sudo"):
			return j.fed(nil, s), true
		case name == "ssh":
			// Options in a variable that is not known leave the host among the words.
			for len(command) > 1 && (!known(command[0]) && !strings.Contains(command[0], " ") || strings.Contains(command[0], "@") && !strings.Contains(command[0], " ")) {
				command = command[1:]
			}
			return j.child(here(strings.Join(command, " ")), nil, s), true
		case name == "xargs":
			return j.xargs(command, option(args, "-I"), s), true
		}
		if o = j.run(command, s); name == "exec" && len(command) > 0 {
			j.escape("exit", o)
			return outcome{}, true
		}
		return o, true
	case isShell(name):
		words = slices.DeleteFunc(words, among("pipefail errexit nounset"))
		if len(words) > 0 && flag(args, "-c") != "" {
			return j.child(here(words[0]), words[min(2, len(words)):], s), true
		}
		if len(words) == 0 || flag(args[:slices.Index(args, words[0])], "-s") != "" {
			return j.fed(words, s), true
		}
		return j.runFile(words[0], words[1:], s), true
	case foreign.MatchString(name):
		text := here(strings.Join(words, " "))
		if len(words) == 0 {
			text = j.in
		} else if !strings.ContainsAny(words[0], " (") && path.Ext(words[0]) != "" {
			text = j.script(words[0])
		}
		j.skim(text, s)
		j.say(Hole)
		return s.split(unclear), true
	case name == "aws" && slices.Contains(args, "send-command"):
		j.child(here(j.sentCommands(option(args, "--parameters"))), nil, s)
		return s.split(usually), true
	}
	return outcome{}, false
}

func (j *judge) xargs(command []string, placeholder string, s state) outcome {
	item := strings.TrimSpace(j.in.text)
	if !literalDevice.MatchString(item) {
		item = unknown(kindOf(item), "xargs")
	}
	if len(command) == 0 {
		j.print(j.in)
		return s.split(succeeds)
	}
	if placeholder == "" {
		placeholder = "{}"
	}
	whole := strings.Join(command, apart)
	if !strings.Contains(whole, placeholder) {
		whole += apart + placeholder
	}
	if !j.spend(strings.Count(whole, placeholder) * len(item)) {
		return outcome{}
	}
	return j.run(strings.Split(strings.ReplaceAll(whole, placeholder, item), apart), s)
}

// sentCommands reads the parameters of `aws ssm send-command`. JSON and the CLI's shorthand are both YAML, or nearly.
func (j *judge) sentCommands(parameters string) string {
	list, shorthand := strings.CutPrefix(parameters, "commands=")
	var doc yaml.Node
	if !j.spend(parseWork*len(list)) || yaml.Unmarshal([]byte(list), &doc) != nil || len(doc.Content) == 0 {
		return strings.Trim(list, `[]"`)
	}
	commands := doc.Content[0]
	if !shorthand {
		commands = field(commands, "commands")
	}
	if commands.Kind != yaml.SequenceNode {
		return strings.Trim(list, `"'`)
	}
	return j.commandList(commands)
}

// script returns a file that is run.
func (j *judge) script(file string) stream {
	j.note(file)
	j.ran[path.Base(file)] = true
	return j.read(file)
}

func (j *judge) runFile(file string, args []string, s state) outcome {
	return j.child(j.script(file), args, s)
}

// fed runs the standard input.
func (j *judge) fed(args []string, s state) outcome {
	in := j.in
	j.in = stream{}
	for _, name := range j.written {
		j.ran[name] = j.ran[name] || j.files[name] == in
	}
	j.spend(stepWork * len(j.written))
	return j.child(in, args, s)
}

// child runs a text in a shell of its own.
func (j *judge) child(text stream, args []string, s state) outcome {
	inner := j.set(s, errexit, "")
	if len(args) > 0 {
		inner = j.withArguments(inner, args)
	}
	return j.subshell(s, func() outcome { return j.source(text, inner) })
}

var (
	shebang      = regexp.MustCompile(`^\s*#!.*`)
	shellShebang = regexp.MustCompile(`\b(ba|da|a|k|z)?sh\b|` + Hole)
	cmdlet       = regexp.MustCompile(`(?im)^[^#'"]*(<powershell>|\b(Format-Volume|(Clear|Initialize)-Disk)\b)`)
	errTooDeep   = errors.New("nested too deep")
)

// IsForeign reports whether a script's first line names an interpreter that is no shell.
func IsForeign(text string) bool {
	first := shebang.FindString(text)
	return first != "" && !shellShebang.MatchString(first)
}

// source runs a text in this shell.
func (j *judge) source(text stream, s state) outcome {
	if file, unwritten := strings.CutPrefix(text.text, contentOf); unwritten {
		j.note(file)
		j.say(Hole)
		return s.split(unclear)
	}
	j.unread = j.unread || len(text.text) > maxText || text.text == Unread
	if !j.spend(stepWork + parseWork*len(text.text)) {
		return outcome{}
	}
	text.text = strings.ReplaceAll(strings.TrimPrefix(text.text, "\ufeff"), "\r\n", "\n")
	file, err := syntax.NewParser().Parse(shallow{strings.NewReader(text.text)}, "")
	j.unread = j.unread || errors.Is(err, errTooDeep)
	if err != nil || IsForeign(text.text) || !shebang.MatchString(text.text) && hasCmdlet(text.text) {
		j.skim(text, s)
		return s.split(unclear)
	}
	defer func(base, line int) { j.base, j.line = base, line }(j.base, j.line)
	j.base = text.base
	if flag(strings.Fields(shebang.FindString(text.text)), "-e") != "" {
		s = j.set(s, errexit, "on")
	}
	return j.list(file.Stmts, s)
}

func hasCmdlet(text string) bool {
	lower := strings.ToLower(text) // which spares most scripts the slow search
	return (strings.Contains(lower, "-disk") || strings.Contains(lower, "format-volume")) && cmdlet.MatchString(text)
}

// shallow stops the parser, whose recursion has no limit, when it comes for more
// text with a deep stack. A stack overflow cannot be recovered from.
type shallow struct{ io.Reader }

func (r shallow) Read(p []byte) (int, error) {
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errTooDeep
	}
	return r.Reader.Read(p)
}
