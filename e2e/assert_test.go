package e2e

import (
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// wantRotated asserts the end of a whole rotation: everybody on ami, and settled.
func (f *fleet) wantRotated(ami string) {
	f.t.Helper()
	f.wantAMI(ami)
	f.wantSettled()
}

// wantSettled asserts what must hold between batches and after any recovery.
func (f *fleet) wantSettled() {
	f.t.Helper()
	f.wantSameVolumes()
	f.wantNoStray()
	f.wantEmptyPlan()
}

func (f *fleet) wantEmptyPlan() {
	f.t.Helper()
	if _, err := f.Terraform(f.t.Context(), f.dir, "plan", "-detailed-exitcode"); err != nil {
		f.t.Errorf("the plan is not empty: %v", err)
	}
}

// wantAMI asserts that the members run ami; without keys, that every instance does.
func (f *fleet) wantAMI(ami string, keys ...string) {
	f.t.Helper()
	instances := f.instances()
	if len(keys) > 0 {
		all := instances
		instances = nil
		for _, key := range keys {
			instances = append(instances, f.find(all, key))
		}
	}
	if len(instances) == 0 {
		f.t.Errorf("no instance exists, want some on %s", ami)
	}
	for _, i := range instances {
		if i.AMI != ami || i.State != "running" {
			f.t.Errorf("%s (%s) is %s on %s, want running on %s", i.Name, i.ID, i.State, i.AMI, ami)
		}
	}
}

// wantOriginal asserts that the members still run on their first instances.
func (f *fleet) wantOriginal(keys ...string) {
	f.t.Helper()
	for _, key := range keys {
		if diff := cmp.Diff(f.original(key), f.member(key)); diff != "" {
			f.t.Errorf("member %s changed (-first +now):\n%s", key, diff)
		}
	}
}

// wantSameVolumes asserts that each member runs with the data volumes that it was created with.
func (f *fleet) wantSameVolumes() {
	f.t.Helper()
	now := f.instances()
	for _, first := range f.created {
		for _, volume := range first.Volumes {
			serves := func(i lab.Instance) bool {
				return i.Name == first.Name && i.State == "running" && slices.Contains(i.Volumes, volume)
			}
			if f.Proxy.IsData(volume) && !slices.ContainsFunc(now, serves) {
				f.t.Errorf("%s is on no running instance named %q; all: %+v", volume, first.Name, now)
			}
		}
	}
}

// wantNoStray asserts that EC2 and the state have the same instances, none parked.
func (f *fleet) wantNoStray() {
	f.t.Helper()
	var state struct {
		Resources []struct {
			Mode, Type, Name string
			Instances        []struct{ Attributes struct{ ID string } }
		}
	}
	noError(f.t, json.Unmarshal([]byte(f.state()), &state))
	var managed, live []string
	for _, r := range state.Resources {
		if r.Mode == "managed" && r.Type == "aws_instance" && !strings.HasPrefix(r.Name, "rotatord_") {
			for _, i := range r.Instances {
				managed = append(managed, i.Attributes.ID)
			}
		}
	}
	for _, i := range f.instances() {
		live = append(live, i.ID)
	}
	slices.Sort(managed)
	slices.Sort(live)
	if !slices.Equal(managed, live) {
		f.t.Errorf("EC2 has instances %v, but the state has %v", live, managed)
	}
}

func (f *fleet) wantNoViolation() {
	f.t.Helper()
	for _, v := range f.Proxy.Violations() {
		f.t.Errorf("violation: %s", v)
	}
}

// wantMostDown asserts the most members that were ever down at once.
func (f *fleet) wantMostDown(want int) {
	f.t.Helper()
	if outages := f.Proxy.Outages(); outages.MostDown() != want {
		f.t.Errorf("%d members were down at once, want %d; outages: %+v", outages.MostDown(), want, outages)
	}
}

// wantOrder asserts that calls which match succeeded in this order, with any others between.
func (f *fleet) wantOrder(steps ...proxy.Match) {
	f.t.Helper()
	calls := f.calls().Where(proxy.Call.OK)
	for n, step := range steps {
		at := slices.IndexFunc(calls, step)
		if at < 0 {
			f.t.Errorf("step %d of %d did not happen in its turn", n+1, len(steps))
			return
		}
		calls = calls[at+1:]
	}
}

// call matches an action on a resource: call("StopInstances", id).
func call(action, id string) proxy.Match { return proxy.Action(action).And(proxy.Mentioning(id)) }

func (f *fleet) state() string {
	f.t.Helper()
	return f.terraform("state", "pull")
}

// world is what a refusal must leave alone.
type world struct {
	Instances []lab.Instance
	Volumes   []lab.Volume
	Changes   []string // calls that changed AWS; S3 apart, where locks and journals come and go
	State     string
	Files     map[string]string // Terraform's source and variables
}

func (f *fleet) snapshot() world {
	f.t.Helper()
	w := world{Instances: f.instances(), Volumes: must(f.Volumes(f.t.Context()))(f.t), State: f.state(), Files: map[string]string{}}
	for _, c := range f.calls().Where(proxy.By(proxy.Terraform, proxy.Rotatord)) {
		// Health checks are sent with SendCommand.
		if c.OK() && c.Mutates() && c.Service != "s3" && c.Action != "SendCommand" {
			w.Changes = append(w.Changes, c.String())
		}
	}
	noError(f.t, fs.WalkDir(os.DirFS(f.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.HasSuffix(name, ".tf"), strings.Contains(name, ".tfvars"):
			w.Files[name] = f.read(name)
		}
		return nil
	}))
	return w
}

// wantUnchanged asserts that AWS, the state and the files are as they were.
func (f *fleet) wantUnchanged(before world) {
	f.t.Helper()
	if diff := cmp.Diff(before, f.snapshot()); diff != "" {
		f.t.Errorf("something changed (-before +after):\n%s", diff)
	}
}
