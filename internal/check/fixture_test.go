package check

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/terraform"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// recordings are what real tools said of testdata/hazards. `make record` makes them again.
var recordings = []string{"terraform-aws6", "tofu-aws5"}

const elasticIP = "192.0.2.7"

// world is a recorded fleet that a test may change. It stands in for AWS and Terraform.
type world struct {
	port.Inspection
	t         *testing.T
	recording string
	settings  config.Fleet
	backend   terraform.Backend

	account, region string
	live            []inventory.Instance
	old             image.Image
	others          []image.Image
	sharedVolumes   bool
	protected       bool
	copied, audits  bool
	productCodes    []string
	userData        string // what EC2 has of an instance or a template
	denied          error  // by the calls that a role may do without
	calls           atomic.Int32
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newWorld makes a fleet of the instances that match a pattern.
func newWorld(t *testing.T, recording, pattern string) *world {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/hazards")))
	w := &world{t: t, recording: recording, settings: config.Fleet{
		Name:      "db",
		Terraform: config.Terraform{Dir: dir},
		TFVars:    config.TFVars{File: filepath.Join(dir, "terraform.tfvars"), New: "ami_new", Old: "ami_old"},
		Health:    config.Health{Checks: []config.Check{{Name: "data", SSM: []string{"mountpoint -q /data"}}}},
		Hooks:     []config.Hook{{Point: config.BeforeStop}},
	}}
	w.Plain = &guard.Plan{}
	var described struct{ Instances []inventory.Instance }
	must(t, json.Unmarshal(w.recorded("live.json"), &described))
	w.live = described.Instances

	state, err := terraform.ParseState(w.recorded("state.json"))
	must(t, err)
	w.Whole, err = terraform.ParsePlan(bytes.NewReader(w.recorded("plan.json")))
	must(t, err)
	patterns, err := inventory.ParsePatterns([]string{pattern})
	must(t, err)
	w.Fleet, err = inventory.Take(t.Context(), state, patterns, w)
	must(t, err)
	w.Rotating = w.Fleet.Members

	first := w.member()
	w.account, w.region = placeOf(first.ARN)
	w.old = image.Image{ID: first.Instance.AMI, State: image.Available, Architecture: first.Instance.Architecture}
	w.Target = image.Image{ID: "ami-0fffffffffffffff0", State: image.Available, Architecture: first.Instance.Architecture, RootSizeGiB: 8}
	return w
}

func (w *world) recorded(name string) []byte {
	src, err := os.ReadFile(filepath.Join("testdata", w.recording, name))
	must(w.t, err)
	return src
}

func (w *world) member() *inventory.Member { return &w.Fleet.Members[0] }

// planned returns the first member's change.
func (w *world) planned() *guard.Change {
	return &w.Whole.Changes[slices.IndexFunc(w.Whole.Changes, func(c guard.Change) bool { return c.Address == w.member().Address })]
}

func (w *world) write(name, text string) string {
	path := filepath.Join(w.settings.Terraform.Dir, name)
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(w.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// override changes a resource's block through an override file.
func (w *world) override(name, body string) {
	w.write("override.tf", "resource \"aws_instance\" \""+name+"\" {\n"+body+"\n}\n")
}

func (w *world) reject(diagnostics ...guard.Diagnostic) {
	w.Whole, w.Rejected = guard.Plan{}, &guard.PlanError{Diagnostics: diagnostics}
}

// rejectAsRecorded replays the recorded error that speaks of an address.
func (w *world) rejectAsRecorded(address string) {
	for line := range bytes.Lines(w.recorded("rejected.jsonl")) {
		var message struct{ Diagnostic guard.Diagnostic }
		must(w.t, json.Unmarshal(line, &message))
		if strings.Contains(message.Diagnostic.Detail, address) {
			w.reject(message.Diagnostic)
			return
		}
	}
	w.t.Fatalf("no error was recorded for %s", address)
}

func (w *world) inspect() []guard.Finding {
	w.t.Helper()
	findings, err := New(w.settings, w, w, w).Inspect(w.t.Context(), w.Inspection)
	must(w.t, err)
	return findings
}

func (w *world) Try(context.Context, dryrun.Request) ([]guard.Finding, error) { return nil, nil }

func (w *world) Backend() (terraform.Backend, error) { return w.backend, nil }

func (w *world) Source() (*source.Module, error) {
	return source.Load(w.settings.Terraform.Dir, filepath.Join(w.settings.Terraform.Dir, ".terraform"))
}

func (w *world) Instances(context.Context, []string) ([]inventory.Instance, error) {
	return w.live, nil
}

func (w *world) Identity(context.Context) (account, region string, err error) {
	w.calls.Add(1)
	return w.account, w.region, nil
}

func (w *world) Images(_ context.Context, ids []string) ([]image.Image, error) {
	w.calls.Add(1)
	return slices.DeleteFunc(append([]image.Image{w.old, w.Target}, w.others...), func(i image.Image) bool { return i.State == "" || !slices.Contains(ids, i.ID) }), nil
}

func (w *world) Volumes(_ context.Context, ids []string) (volumes []inventory.Volume, err error) {
	w.calls.Add(1)
	for _, id := range ids {
		v := inventory.Volume{ID: id, Copied: w.copied, Holders: []inventory.Holder{{InstanceID: "i-1"}}}
		if w.sharedVolumes {
			v.Holders = append(v.Holders, inventory.Holder{InstanceID: "i-2"})
		}
		volumes = append(volumes, v)
	}
	return volumes, nil
}

func (w *world) Protection(context.Context, string) (termination, stop bool, err error) {
	w.calls.Add(1)
	return w.protected, false, nil
}

func (w *world) InstanceTypes(context.Context, []string) (map[string]inventory.InstanceType, error) {
	w.calls.Add(1)
	return map[string]inventory.InstanceType{
		"i4i.large": {LocalDisks: true}, "t3.micro": {BootModes: []string{"legacy-bios", "uefi"}}, "t2.micro": {BootModes: []string{"legacy-bios"}},
		"t4g.micro": {Architectures: []string{"arm64"}},
	}, nil
}

func (w *world) SubnetZones(context.Context, []string) (map[string]string, error) {
	w.calls.Add(1)
	return map[string]string{"subnet-a": "us-east-1a", "subnet-b": "us-east-1b"}, w.denied
}

func (w *world) ElasticIPs(context.Context, []string) (map[string]string, error) {
	return map[string]string{elasticIP: "eipalloc-1"}, w.denied
}

func (w *world) ProductCodes(context.Context, string) ([]string, error) {
	return w.productCodes, w.denied
}

func (w *world) EnforcesAllowedAMIs(context.Context) (bool, error) { return !w.audits, w.denied }

func (w *world) ApplyLine() string { return "terraform apply" }

func (w *world) UserData(context.Context, string) ([]byte, error) {
	return []byte(w.userData), w.denied
}

func (w *world) TemplateUserData(context.Context, guard.Template) ([]byte, error) {
	return []byte(w.userData), w.denied
}
