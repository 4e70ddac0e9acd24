package health

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
)

// Missing finds the programs of checks, gates, hooks and last_command that could not
// be started, and the files of checks and gates that could not be read.
func (p *Probes) Missing() (found []guard.Finding) {
	judge := func(what string, argv []string) {
		if len(argv) == 0 {
			return
		}
		if cause, fix := p.obstacle(argv); cause != "" {
			found = append(found, guard.Finding{Name: guard.ProgramMissing, Cause: what + " cannot run: " + cause, Fix: fix})
		}
	}
	judgeChecks := func(block string, checks []config.Check) {
		for _, check := range checks {
			what := fmt.Sprintf("%s %q", block, check.Name)
			judge(what, check.Command)
			if _, err := credentialsOf(check); err != nil {
				found = append(found, guard.Finding{Name: guard.ProgramMissing, Cause: what + " cannot run: " + err.Error(), Fix: "Correct the file or its path, and let rotatord's user read it"})
			}
		}
	}
	judgeChecks("check", p.fleet.Health.Checks)
	judgeChecks("gate", p.fleet.Health.Gates)
	for _, hook := range p.fleet.Hooks {
		judge(fmt.Sprintf("hook %q", hook.Point), hook.Command)
	}
	judge("last_command", p.fleet.Rollout.LastCommand)
	return found
}

var (
	// interpreter matches the programs whose first argument, unless it is an option, is a script.
	interpreter = regexp.MustCompile(`^((ba|da|k|z)?sh|python[\d.]*|perl|ruby)$`)
	// binary matches the start of what Linux and macOS execute without a #! line.
	binary = regexp.MustCompile(`^(7f454c46|cffaedfe|cafebabe)`)
)

// obstacle names only the program and its script, since other arguments may hold a password.
func (p *Probes) obstacle(argv []string) (cause, fix string) {
	program, err := p.lookPath(argv[0])
	switch {
	case (errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist)) && strings.Contains(argv[0], " "):
		return "there is no program named like its first item, which has spaces, and no shell splits it", "Give the program and each argument as an item of its own"
	case errors.Is(err, exec.ErrNotFound):
		return argv[0] + " is not on rotatord's PATH", "Install it, or give its path, such as ./" + argv[0] + " for a file beside the settings"
	case errors.Is(err, fs.ErrNotExist):
		return p.resolve(argv[0]) + " does not exist", "Create it, or correct the command; a relative path starts at the folder of the settings"
	case errors.Is(err, fs.ErrPermission):
		return p.resolve(argv[0]) + " may not be executed", "Make it executable for rotatord's user, with `chmod +x`"
	case err != nil:
		return fmt.Sprintf("%s %v", p.resolve(argv[0]), errors.Unwrap(err)), "Correct the command"
	}
	if len(argv) > 1 && interpreter.MatchString(filepath.Base(program)) && !strings.HasPrefix(argv[1], "-") {
		if _, err := os.Stat(p.resolve(argv[1])); errors.Is(err, fs.ErrNotExist) {
			return p.resolve(argv[1]) + " does not exist", "Create it, or correct the command; a relative path starts at the folder of the settings"
		}
	}
	return p.firstLine(program)
}

// firstLine judges what the kernel would make of an executable file.
func (p *Probes) firstLine(program string) (cause, fix string) {
	file, err := os.Open(program)
	if err != nil {
		return "", "" // a binary needs no right to read it
	}
	defer func() { _ = file.Close() }()
	line, _ := bufio.NewReader(file).ReadSlice('\n')
	shebang, isScript := strings.CutPrefix(string(line), "#!")
	words := strings.Fields(shebang)
	switch {
	case binary.MatchString(fmt.Sprintf("%.4x", line)):
		return "", ""
	case !isScript || len(words) == 0:
		return program + " does not start with a #! line", "Make #!/bin/sh, or another interpreter, its very first bytes"
	case strings.HasSuffix(shebang, "\r\n"):
		return program + " has Windows line ends, which become part of its interpreter's name", "Save it with LF line ends"
	case filepath.Base(words[0]) == "env" && len(words) == 2 && !strings.HasPrefix(words[1], "-"):
		words = words[1:]
	}
	if _, err := p.lookPath(words[0]); err != nil {
		return fmt.Sprintf("the interpreter of %s, %s, cannot be started", program, words[0]), "Install it, or correct the #! line"
	}
	return "", ""
}

func (p *Probes) lookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		name = p.resolve(name)
	}
	return exec.LookPath(name)
}

func (p *Probes) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.dir, path)
}
