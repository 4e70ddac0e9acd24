package check

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/script"
)

// digest is what version 5 of the AWS provider plans in place of user data.
var digest = regexp.MustCompile(`^[0-9a-f]{40}$`)

// gatherUserData finds what each new instance would boot with. The plan knows
// best, then the source, and what both leave open is asked of EC2.
func (i *Inspector) gatherUserData(ctx context.Context, f *facts) {
	type question struct {
		digest   string
		template guard.Template
	}
	answers := map[question]func() ([]byte, error){}
	var g errgroup.Group
	g.SetLimit(lookups)
	// ask puts each question once, and keeps what is known if it gets no answer.
	ask := func(m *member, q question, call func() ([]byte, error)) {
		if answers[q] == nil {
			answers[q] = sync.OnceValues(call)
		}
		answer := answers[q]
		g.Go(func() error {
			if data, err := answer(); err == nil {
				m.userData = string(data)
			}
			return nil
		})
	}
	for _, m := range f.members {
		if len(m.Attachments) == 0 {
			continue
		}
		was, next := m.was.UserData.Reveal(), m.next.UserData.Reveal()
		if m.userData = next; next != "" && !digest.MatchString(next) {
			continue
		}
		m.userData = ""
		if at := f.values.At(m.Address); at != nil {
			m.userData = at.Text("user_data") + at.Text("user_data_base64")
		}
		// If nothing is known of the next script, the present one is the best guess.
		unknown := strings.TrimSpace(m.userData) == script.Hole || m.block == nil
		switch {
		case m.userData == "" && m.next.Template != guard.Template{}:
			m.userData = script.Unread
			ask(m, question{template: m.next.Template}, func() ([]byte, error) { return i.cloud.TemplateUserData(ctx, m.next.Template) })
		case unknown && was != "" && !digest.MatchString(was):
			m.userData = was
		case unknown && was != "":
			m.userData = script.Unread
			fallthrough
		case next != "" && next == was && strings.Contains(m.userData, script.Hole):
			ask(m, question{digest: was}, func() ([]byte, error) { return i.cloud.UserData(ctx, m.Instance.ID) })
		}
	}
	_ = g.Wait() // none fails
}

// bootFormats finds user data that would format a volume on a new instance.
func (f *facts) bootFormats() func(*member) []guard.Finding {
	read := memo(func(text string) []script.Format { return script.UserData([]byte(text)) })
	return func(m *member) []guard.Finding {
		format := f.gravest(read(m.userData), m.Attachments, f.images[m.nextAMI].Devices)
		if format.Risk == script.Safe {
			return nil
		}
		finding := guard.Finding{Name: guard.UserDataFormats, Warning: format.Risk != script.Forced, Address: m.Address}
		accept := f.accepting(guard.UserDataFormats, m.Address)
		if format.Command == script.Unread {
			finding.Cause = "its user data could not be read to the end, and runs again on every new instance, with the data volume attached"
			finding.Fix = fmt.Sprintf("See for yourself that it formats only a blank disk, and say so with `%s`", accept)
			return one(finding)
		}

		finding.Cause = fmt.Sprintf("its user data %s. It runs again on every new instance, with the data volume attached", describe(format))
		finding.Fix, finding.Snippet = "Format only a blank disk", onlyIfBlank(format, "")
		argument := "user_data"
		switch {
		case m.block != nil && m.block.Text("user_data_base64") != "" && editable(m.block).Text("user_data") == "":
			argument = "user_data_base64"
		case m.block != nil && m.block.Text("user_data") == "" && m.next.Templated:
			argument = "launch_template"
		}
		if m.block == nil || !m.block.Ignores(argument) {
			finding.Fix += f.rollOut(m)
		}
		finding.Fix += fmt.Sprintf(". If it cannot reach a data volume, say so with `%s`", accept)
		if m.block != nil {
			finding.File, finding.Line = editable(m.block).Where(argument)
		}
		return one(finding)
	}
}
