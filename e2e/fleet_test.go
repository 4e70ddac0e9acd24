package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// spec describes a fleet to create. The zero value is the bare example: see lab.CopyBareExample.
type spec struct {
	lab.Toolchain
	Fixture   string            // a folder of the checkout, such as lab.Example for all of it; lab.PlaceholderAMI in it becomes the first AMI
	Image     lab.Image         // the first AMI
	Files     map[string]string // written over the fixture, with the same placeholder
	Settings  string            // merged into rotatord.hcl, as by fleet.merge
	S3Backend bool              // keep the state in fleet.bucket, with a lock file
	Prepare   func(*fleet)      // runs last before init and apply
	Aliases   bool              // the fixture has several provider blocks, which one process cannot serve
	Filler    bool              // the test replaces no instance, so it hardly sleeps: see takeSlot

	// These vary the example.
	Members   string // keys, each with its zone's letter unless that is a: "a b c:b"
	IgnoreAMI bool   // gives the bare one its ignore_changes = [ami] back
	Strategy  string
	NoDNS     bool // leaves out the records, whose waits are the provider's longest
}

// fleet is a folder of Terraform files and the cloud that they were applied to.
type fleet struct {
	*lab.Cloud
	t        *testing.T
	dir      string
	bin      string // where rotatord and rotate are; empty for the ones built from the checkout
	bucket   string
	firstAMI string
	created  []lab.Instance // as the first apply left them
	since    int            // the calls that creating it took
}

// fleetChecks run when each test with a cloud ends. Add to them in an init function.
var fleetChecks = []func(*fleet){(*fleet).wantNoViolation}

// newCloud makes the test parallel and returns a fleet with an empty cloud and folder.
// A test has one; more go into subtests.
func newCloud(t *testing.T, s spec) *fleet {
	t.Helper()
	takeSlot(t, s.Filler)

	cloud := must(theLab.NewCloud(s.Toolchain))(t)
	f := &fleet{Cloud: cloud, t: t, dir: filepath.Join(cloud.Dir, "fleet")}
	t.Cleanup(func() {
		for _, check := range fleetChecks {
			check(f)
		}
		if t.Failed() {
			t.Logf("calls that changed something, or tried to:\n%s", f.calls().Where(proxy.Call.Mutates))
		}
		noError(t, cloud.Close())
	})
	noError(t, os.Mkdir(f.dir, 0o755))
	return f
}

// newFleet is newCloud, and then has Terraform create the fleet on its first AMI.
func newFleet(t *testing.T, s spec) *fleet {
	t.Helper()
	f := newCloud(t, s)
	f.firstAMI = f.publishImage(s.Image)
	if s.Fixture == "" {
		noError(t, theLab.CopyBareExample(f.dir, f.firstAMI))
	} else {
		noError(t, theLab.CopyFixture(s.Fixture, f.dir, f.firstAMI))
	}
	f.vary(s)
	if s.Prepare != nil {
		s.Prepare(f)
	}
	if !s.Aliases {
		noError(t, f.ShareProviders(t.Context()))
	}
	f.terraform("init")
	f.apply()
	f.created = f.instances()
	f.since = len(f.Proxy.Calls())
	return f
}

func (f *fleet) vary(s spec) {
	f.t.Helper()
	for name, text := range s.Files {
		f.write(name, strings.ReplaceAll(text, lab.PlaceholderAMI, f.firstAMI))
	}
	if s.Members != "" {
		var entries []string
		for member := range strings.FieldsSeq(s.Members) {
			key, zone, _ := strings.Cut(member, ":")
			entries = append(entries, fmt.Sprintf("%q = %q", key, cmp.Or(zone, "a")))
		}
		f.merge("variables.tf", "variable \"members\" {\ndefault = {"+strings.Join(entries, ", ")+"}\n}")
	}
	if s.IgnoreAMI {
		f.edit("main.tf", "ignore_changes = []", "ignore_changes = [ami]")
	}
	if s.NoDNS {
		noError(f.t, os.Remove(f.path("dns.tf")))
	}
	if s.Strategy != "" {
		f.configure(fmt.Sprintf("rollout { strategy = %q }", s.Strategy))
	}
	if s.Binary == lab.Tofu && f.exists("rotatord.hcl") {
		f.configure(`terraform { binary = "tofu" }`)
	}
	if s.Settings != "" {
		f.merge("rotatord.hcl", s.Settings)
	}
	if s.S3Backend {
		f.bucket = must(f.CreateBucket(f.t.Context()))(f.t)
		f.write("backend.tf", fmt.Sprintf(s3Backend, f.bucket, stateKey, lab.Region))
	}
}

const stateKey = "fleet.tfstate"

const s3Backend = `terraform {
  backend "s3" {
    bucket         = %q
    key            = %q
    region         = %q
    use_path_style = true
    use_lockfile   = true
  }
}
`

// in returns the same fleet as seen from another folder, such as a colleague's clone.
func (f *fleet) in(dir string) *fleet {
	other := *f
	other.dir = dir
	return &other
}

// publish makes a new AMI the latest, and returns its id.
func (f *fleet) publish() string {
	f.t.Helper()
	return f.publishImage(lab.Image{})
}

func (f *fleet) publishImage(image lab.Image) string {
	f.t.Helper()
	return must(f.PublishAMI(f.t.Context(), image))(f.t)
}

// terraform runs a command that must succeed, and returns its standard output.
func (f *fleet) terraform(args ...string) string {
	f.t.Helper()
	return must(f.Terraform(f.t.Context(), f.dir, args...))(f.t)
}

func (f *fleet) apply(args ...string) {
	f.t.Helper()
	f.terraform(append([]string{"apply", "-auto-approve"}, args...)...)
}

// calls returns the record since the fleet was created.
func (f *fleet) calls() proxy.Calls { return f.Proxy.Calls()[f.since:] }

func (f *fleet) instances() []lab.Instance {
	f.t.Helper()
	return must(f.Instances(f.t.Context()))(f.t)
}

// member returns the one live instance whose Name tag is key or ends in -key.
func (f *fleet) member(key string) lab.Instance {
	f.t.Helper()
	return f.find(f.instances(), key)
}

// original is member as it was when the fleet was created.
func (f *fleet) original(key string) lab.Instance {
	f.t.Helper()
	return f.find(f.created, key)
}

func (f *fleet) find(instances []lab.Instance, key string) lab.Instance {
	f.t.Helper()
	var found []lab.Instance
	for _, i := range instances {
		if i.Name == key || strings.HasSuffix(i.Name, "-"+key) {
			found = append(found, i)
		}
	}
	if len(found) != 1 {
		f.t.Fatalf("member %s has %d instances, want 1; all: %+v", key, len(found), instances)
	}
	return found[0]
}

func (f *fleet) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fleet) exists(name string) bool {
	_, err := os.Stat(f.path(name))
	return err == nil
}

func (f *fleet) read(name string) string {
	f.t.Helper()
	return string(must(os.ReadFile(f.path(name)))(f.t))
}

// write writes a file; one that starts with #! is executable.
func (f *fleet) write(name, text string) {
	f.t.Helper()
	noError(f.t, lab.WriteFile(f.path(name), text))
}

// edit replaces text that the file has exactly once.
func (f *fleet) edit(name, old, replacement string) {
	f.t.Helper()
	text := f.read(name)
	if n := strings.Count(text, old); n != 1 {
		f.t.Fatalf("%s has %q %d times, want once", name, old, n)
	}
	f.write(name, strings.Replace(text, old, replacement, 1))
}

// merge sets attributes and adds blocks in any HCL file; see lab.MergeHCL.
func (f *fleet) merge(name, snippet string) {
	f.t.Helper()
	noError(f.t, lab.MergeHCL(f.path(name), snippet))
}

// configure merges each snippet into the fleet block of rotatord.hcl.
func (f *fleet) configure(snippets ...string) {
	f.t.Helper()
	for _, snippet := range snippets {
		f.merge("rotatord.hcl", "fleet {\n"+snippet+"\n}")
	}
}
