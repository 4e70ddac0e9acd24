package terraform

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/guard"
)

// messages is what is kept of the output of -json.
type messages struct {
	log  *zap.Logger
	tofu bool
	// terraform is the release that spoke, unless it was OpenTofu.
	terraform        string
	errors, warnings []guard.Diagnostic
	// state is printed as a last resort, when it could be written nowhere.
	state []byte
	// summed: a plan has reached its summary. changes: it may change something.
	summed, changes bool
}

// emptyPlan reports whether the messages prove that a plan changes nothing. The
// exit code would not: some wrappers turn that of -detailed-exitcode into 0.
func (m *messages) emptyPlan() bool { return m.summed && !m.changes }

func (m *messages) read(line []byte) {
	var msg struct {
		Type      string          `json:"type"`
		Terraform string          `json:"terraform"`
		Tofu      string          `json:"tofu"`
		State     json.RawMessage `json:"state"`
		Changes   struct {
			Add    int `json:"add"`
			Change int `json:"change"`
			Remove int `json:"remove"`
		} `json:"changes"`
		Outputs map[string]struct {
			Action string `json:"action"`
		} `json:"outputs"`
		Diagnostic struct {
			Severity tfjson.DiagnosticSeverity `json:"severity"`
			Summary  string                    `json:"summary"`
			Detail   string                    `json:"detail"`
			Address  string                    `json:"address"`
			Range    tfjson.Range              `json:"range"`
		} `json:"diagnostic"`
		Hook struct {
			Action   string `json:"action"`
			Resource struct {
				Addr string `json:"addr"`
			} `json:"resource"`
		} `json:"hook"`
	}
	if json.Unmarshal(line, &msg) != nil {
		// Wrappers and commands without -json print plain text. A message that they garbled could be any.
		m.changes = m.changes || bytes.ContainsRune(line, '{')
		return
	}
	switch d := msg.Diagnostic; {
	case msg.Type == "version":
		m.tofu, m.terraform = msg.Tofu != "", msg.Terraform
	case msg.Type == "planned_change":
		m.changes = true
	case msg.Type == "change_summary":
		m.summed, m.changes = true, m.changes || msg.Changes.Add+msg.Changes.Change+msg.Changes.Remove > 0
	case msg.Type == "outputs":
		for _, output := range msg.Outputs {
			m.changes = m.changes || output.Action != "noop"
		}
	case len(msg.State) > 0:
		m.state = msg.State
	case d.Severity == tfjson.DiagnosticSeverityError:
		m.errors = append(m.errors, guard.Diagnostic{
			Summary: d.Summary, Detail: d.Detail, Address: d.Address, File: d.Range.Filename, Line: d.Range.Start.Line,
		})
	case d.Severity == tfjson.DiagnosticSeverityWarning:
		m.warnings = append(m.warnings, guard.Diagnostic{Summary: d.Summary, Detail: d.Detail, Address: d.Address})
	case msg.Type == "apply_start", msg.Type == "apply_complete", msg.Type == "apply_errored":
		// Not the message's own text: it shows ids, and some resources' ids are secrets.
		m.log.Debug("terraform progress", zap.String("event", msg.Type),
			zap.String("address", msg.Hook.Resource.Addr), zap.String("action", msg.Hook.Action))
	}
}

// errorStream is what is kept of standard error, where Terraform's log and the
// errors of commands without -json are mixed.
type errorStream struct {
	onLock   func(id string)
	lastLock string
	errors   []guard.Diagnostic
	inError  bool
	// other is the first line of anything else, such as a wrapper's complaint.
	other string
}

var (
	logLine    = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\S+ \[[A-Z]+\]`)
	loggedLock = regexp.MustCompile(` tf_backend\.lock\.id=([\w-]+) .*tf_backend\.operation=Lock\b`)
	// A quoted line of source, or the value of an expression in it, may be a secret.
	quotedSource = regexp.MustCompile(`^\s+(\d+:|[├│])`)
)

const maxErrorText = 4 << 10

func (s *errorStream) read(raw []byte) {
	line := strings.TrimRight(string(raw), "\r\n")
	summary, isError := strings.CutPrefix(line, "Error: ")
	switch {
	case logLine.MatchString(line):
		s.inError = false
		// Each retry for a busy lock logs the same id again.
		if m := loggedLock.FindStringSubmatch(line); m != nil && m[1] != s.lastLock && s.onLock != nil {
			s.lastLock = m[1]
			s.onLock(m[1])
		}
	case isError:
		s.errors, s.inError = append(s.errors, guard.Diagnostic{Summary: summary}), true
	case strings.HasPrefix(line, "{"), strings.HasPrefix(line, "Warning: "):
		s.inError = false // JSON here would be a state
	case s.inError:
		if d := &s.errors[len(s.errors)-1]; len(d.Detail)+len(line) < maxErrorText && !quotedSource.MatchString(line) {
			d.Detail += line + "\n"
		}
	case s.other == "" && len(line) < maxErrorText && !strings.HasPrefix(line, " "):
		s.other = line
	}
}

// eachLine has no limit on a line's length: one line may hold a whole state.
func eachLine(use func(line []byte)) func(io.Reader) {
	return func(r io.Reader) {
		lines := bufio.NewReader(r)
		for {
			line, err := lines.ReadBytes('\n')
			if len(line) > 0 {
				use(line)
			}
			if err != nil {
				return
			}
		}
	}
}
