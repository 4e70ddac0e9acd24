package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/child"
)

// limits are the timeouts of a Repo.
type limits struct {
	local, remote time.Duration // one git command
	urgent        time.Duration // replaces remote while a member is down
	turn          time.Duration // the wait for another fleet in the same checkout
	index         time.Duration // the wait for somebody's index.lock
}

var defaultLimits = limits{
	local: time.Minute, remote: 2 * time.Minute, urgent: 20 * time.Second,
	turn: 5 * time.Minute, index: 5 * time.Second,
}

// runner runs git. Its methods named with… return a changed copy.
type runner struct {
	dir     string
	timeout time.Duration
	env     []string
	input   []byte
}

func (g runner) withInput(input []byte) runner {
	g.input = input
	return g
}

func (g runner) withIndex(path string) runner {
	g.env = append(slices.Clip(g.env), "GIT_INDEX_FILE="+path)
	return g
}

// run returns the command's output without its last newline.
func (g runner) run(ctx context.Context, args ...string) (string, error) {
	out, err := g.output(ctx, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// list returns the fields of output that -z separates.
func (g runner) list(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.output(ctx, args...)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), err
}

func (g runner) output(ctx context.Context, args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	err := child.Program{
		// A file system monitor would outlive the command.
		Argv: append([]string{"git", "-c", "core.fsmonitor="}, args...), Dir: g.dir, Env: append(environment(), g.env...),
		NoTerminal: true, // or ssh would prompt
		Stdin:      g.input, Stdout: child.Into(&stdout), Stderr: child.Into(&stderr),
		Timeout: g.timeout, Grace: 2 * time.Second,
	}.Run(ctx)
	if err == nil {
		return stdout.Bytes(), nil
	}
	verb := args[0]
	for i := 0; verb == "-c"; i += 2 {
		verb = args[i+2]
	}
	if errors.Is(err, child.ErrTimeout) {
		return nil, &commandError{verb: verb, err: fmt.Errorf("no answer within %s", g.timeout)}
	} else if ctx.Err() != nil {
		return nil, &commandError{verb: verb, err: err}
	}
	return nil, &commandError{verb: verb, said: redact(condense(stderr.String())), err: err}
}

// commandError leaves out the arguments, and holds no credentials.
type commandError struct {
	verb, said string
	err        error
}

func (e *commandError) Error() string {
	return fmt.Sprintf("git %s: %s", e.verb, cmp.Or(e.said, e.err.Error()))
}

func (e *commandError) Unwrap() error { return e.err }

// unwanted are variables that would point git at another repository, change
// what a path means, trace credentials into errors, or let gpg find a terminal.
var unwanted = regexp.MustCompile(`^(GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX|NAMESPACE|\w+_PATHSPECS|TRACE\w*|CURL_VERBOSE)|GPG_TTY)=`)

func environment() []string {
	env := slices.DeleteFunc(os.Environ(), unwanted.MatchString)
	// SSH_ASKPASS is a desktop's dialog, unless it is forced, as scripts do.
	if os.Getenv("SSH_ASKPASS_REQUIRE") != "force" {
		env = append(env, "SSH_ASKPASS=", "SSH_ASKPASS_REQUIRE=never")
	}
	return append(env, "GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C")
}

// condense makes one line of what git said, without its hints.
func condense(stderr string) string {
	var lines []string
	for line := range strings.Lines(stderr) {
		if line = strings.TrimSpace(line); line != "" && line != "remote:" && !strings.HasPrefix(line, "hint:") {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "; ")
}

var (
	urlUser  = regexp.MustCompile(`://(\S*)@`)
	urlQuery = regexp.MustCompile(`(://[^\s?]*\?)[^\s']*`)
)

func redact(text string) string {
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(text, "://***@"), "$1***")
}

// literal keeps git from reading a path as a pattern.
func literal(path string) string { return ":(literal)" + path }
