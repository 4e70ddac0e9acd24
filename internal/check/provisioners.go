package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/script"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// mostScripts is how many files one provisioner is followed into.
const mostScripts = 32

// provisioner is one that a batch would run.
type provisioner struct {
	source.Provisioner
	address string
	// own says that it belongs to a member or to one of its attachments.
	own bool
	// text is a shell script that does the same.
	text string
}

// gatherProvisioners lists those of everything that the rotation changes.
func (f *facts) gatherProvisioners() {
	seen, texts := map[string]bool{}, map[string]string{}
	add := func(c guard.Change, own bool) {
		at := f.values.At(c.Address)
		if at == nil || seen[c.Address] {
			return
		}
		seen[c.Address] = true
		for _, p := range at.Provisioners() {
			p.On = slices.DeleteFunc(slices.Clone(p.On), func(on source.Event) bool {
				return on == source.OnCreate && !c.Creates() || on == source.OnDestroy && !c.Destroys() || on == source.OnUpdate && c.Action != guard.Update
			})
			if len(p.On) == 0 {
				continue
			}
			key := fmt.Sprint(p.File, p.Line, p.Name, p.Commands, p.Env)
			if texts[key] == "" {
				texts[key] = asScript(p)
			}
			f.provisioners = append(f.provisioners, provisioner{p, c.Address, own, texts[key]})
		}
	}
	for _, m := range f.members {
		add(guard.Change{Address: m.Address, Action: guard.Replace}, true)
		for _, a := range m.Attachments {
			add(guard.Change{Address: a.Address, Action: guard.Replace}, true)
		}
	}
	// Other instances, and somebody else's pending changes, ride along only if the settings say so.
	pending := guard.NewSet(cmp.Or(f.Plain, &guard.Plan{}).Changes)
	allowed, _ := inventory.ParsePatterns(f.settings.Terraform.AllowChanges) // checked with the settings
	for _, c := range f.Whole.Changes {
		if c.Type != guard.InstanceType && c.Type != guard.AttachmentType && !pending.Has(c) || allowed.Covers(c.Address) {
			add(c, false)
		}
	}
}

// asScript writes a provisioner's commands after the files that they run, so
// that a guard in one counts for a format in another.
func asScript(p source.Provisioner) string {
	var words []string
	for _, variable := range p.Env {
		name, value, _ := strings.Cut(variable, "=")
		words = append(words, "export "+name+"="+script.Quote(value)+";")
	}
	for _, command := range p.Commands {
		for _, word := range command {
			words = append(words, script.Quote(word))
		}
		if len(command) > 0 {
			words = append(words, "&&")
		}
	}
	text := strings.Join(append(words, ":"), " ")
	for written, more := map[string]bool{}, true; more && len(written) < mostScripts; {
		more = false
		for _, program := range script.Programs(text) {
			if content, found := p.Script(program); found && !written[program] {
				text, written[program], more = script.File(program, content)+text, true, true
			}
		}
	}
	return text
}

// provisioning judges what Terraform would run along with a batch.
func (f *facts) provisioning() (found []guard.Finding) {
	var data []inventory.Attachment
	for _, m := range f.members {
		data = append(data, m.Attachments...)
	}
	var brought []string
	for _, id := range f.distinct(func(m *member) string { return m.nextAMI }) {
		brought = append(brought, f.images[id].Devices...)
	}
	formats, logsIn, trivial := memo(script.Shell), memo(script.LogsIn), memo(script.Trivial)
	for _, p := range f.provisioners {
		finding := guard.Finding{Name: guard.Provisioner, Address: p.address, File: p.File, Line: p.Line}
		accept := f.accepting(guard.Provisioner, p.address)
		format, connects := f.gravest(formats(p.text), data, brought), p.LogsIn || logsIn(p.text)
		switch onDestroy := slices.Contains(p.On, source.OnDestroy); {
		case format.Risk == script.Forced && len(data) > 0:
			finding.Name = guard.ProvisionerFormats
			finding.Cause = fmt.Sprintf("its %s runs `%s` on %s, which wipes a disk that holds data, and a rotation would run it again", p.Name, format.Command, cmp.Or(format.Device, "a disk"))
			finding.Fix = fmt.Sprintf("Remove it, as the volumes have their file systems, or have it format only a blank disk. If it cannot reach a data volume, say so with `%s`",
				f.accepting(guard.ProvisionerFormats, p.address))
			finding.Snippet = onlyIfBlank(format, "sudo ")
		case onDestroy && (connects || p.own && !p.Continues && !trivial(p.text)):
			finding.Cause = fmt.Sprintf("its %s runs on destroy, when the member is stopped already. If it needs the member, it fails, and the member stays down", p.Name)
			if p.Continues {
				finding.Cause = fmt.Sprintf("its %s runs on destroy, when the member is stopped already, so it cannot log in, and its work is not done", p.Name)
			}
			finding.Fix = fmt.Sprintf("Move its commands to a before_stop hook, which runs while the member is up, and remove it. If it needs no running member, say so with `%s`", accept)
		case len(data) == 0:
			continue
		default:
			finding.Warning = true
			finding.Cause = fmt.Sprintf("a rotation runs its %s again, now beside volumes that hold data", p.Name)
			if onDestroy {
				finding.Cause = fmt.Sprintf("a rotation runs its %s on destroy, when the member is stopped already", p.Name)
			}
			if format.Risk == script.Unguarded && format.Command != script.Unread {
				finding.Cause += fmt.Sprintf(", and nothing that rotatord can follow keeps its `%s` from them", format.Command)
			}
			finding.Fix = fmt.Sprintf("See that it does no harm to a member that has its data, and say so with `%s`", accept)
		}
		found = append(found, finding)
	}
	return found
}
