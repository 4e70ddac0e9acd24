package e2e

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

func init() { fleetChecks = append(fleetChecks, (*fleet).wantAllowedByIAM) }

// iamPolicy is a file of deploy/iam. Its actions have no wildcards. Resources and
// conditions on tags are for each user to fit, and are not judged.
type iamPolicy struct {
	Statement []struct {
		Effect    string
		Action    []string
		Condition struct{ StringEquals map[string][]string }
	}
}

func iamLoad(t *testing.T, name string) (p iamPolicy) {
	t.Helper()
	noError(t, json.Unmarshal(must(os.ReadFile(filepath.Join(theLab.Root, "deploy", "iam", name+".json")))(t), &p))
	return p
}

func (p iamPolicy) says(effect, action string, c proxy.Call) bool {
	for _, s := range p.Statement {
		creators, onCreation := s.Condition.StringEquals["ec2:CreateAction"]
		if s.Effect == effect && slices.Contains(s.Action, action) && (!onCreation || slices.Contains(creators, c.Action)) {
			return true
		}
	}
	return false
}

// lacks returns the permissions that the calls need and the policy does not give.
func (p iamPolicy) lacks(calls proxy.Calls) []string {
	lacking := map[string]bool{}
	for _, c := range calls {
		for _, action := range c.IAMActions() {
			if !p.says("Allow", action, c) || p.says("Deny", action, c) {
				lacking[action+" for "+string(c.Caller)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(lacking))
}

var iamBlock = regexp.MustCompile(`(?m)^\s*(resource|data) "(aws_\w+)"`)

// iamTypes returns the AWS resources and data sources that are declared under dir.
func iamTypes(t *testing.T, dir string) (types []string) {
	t.Helper()
	files := os.DirFS(dir)
	noError(t, fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".tf") {
			return err
		}
		text, err := fs.ReadFile(files, name)
		for _, block := range iamBlock.FindAllStringSubmatch(string(text), -1) {
			types = append(types, block[1]+" "+block[2])
		}
		return err
	}))
	return types
}

// iamCovered returns the calls that the policies answer for: rotatord's own, and
// those of its Terraform unless the fleet has types that the example lacks.
func (f *fleet) iamCovered(calls proxy.Calls) proxy.Calls {
	f.t.Helper()
	example := iamTypes(f.t, filepath.Join(theLab.Root, lab.Example))
	// Not f.dir: a root module may lie beside the modules that it calls.
	foreign := slices.ContainsFunc(iamTypes(f.t, filepath.Join(f.Dir, "fleet")), func(name string) bool { return !slices.Contains(example, name) })
	return calls.Where(func(c proxy.Call) bool {
		if c.Action == "AssumeRole" { // This is asked of the host's role, and the policies are for the fleet's.
			return false
		}
		return c.Caller == proxy.Rotatord || c.Caller == proxy.Terraform && c.AccessKey != lab.HandKey && !foreign
	})
}

// wantAllowedByIAM asserts that the rotating policy allows every call, and the
// read-only one every call that reads, whichever command made it.
func (f *fleet) wantAllowedByIAM() {
	f.t.Helper()
	calls := f.iamCovered(f.Proxy.Calls())
	f.wantAllowed("rotate", calls)
	f.wantAllowed("read-only", calls.Where(func(c proxy.Call) bool {
		// These two only follow up a change.
		return !c.Mutates() && c.Action != "GetCommandInvocation" && c.Action != "GetChange"
	}))
}

func (f *fleet) wantAllowed(policy string, calls proxy.Calls) {
	f.t.Helper()
	if lacking := iamLoad(f.t, policy).lacks(calls); len(lacking) > 0 {
		f.t.Errorf("deploy/iam/%s.json does not allow: %s", policy, strings.Join(lacking, ", "))
	}
}

// wantReadOnly asserts that the read-only policy is enough for what the commands do.
func (f *fleet) wantReadOnly(commands func()) {
	f.t.Helper()
	before := len(f.Proxy.Calls())
	commands()
	calls := f.iamCovered(f.Proxy.Calls()[before:])
	for _, caller := range []proxy.Caller{proxy.Rotatord, proxy.Terraform} {
		if len(calls.Where(proxy.By(caller))) == 0 {
			f.t.Errorf("the record has no call of %s to hold against the policy", caller)
		}
	}
	f.wantAllowed("read-only", calls)
}

func TestIAMPoliciesWithholdWhatTheyShould(t *testing.T) {
	tagged := map[string][]string{"TagSpecification.1.Tag.1.Key": {"Name"}}
	for _, c := range []struct {
		policy, service, action string
		params                  map[string][]string
		want                    string
	}{
		{"rotate", "ec2", "RunInstances", tagged, ""},
		{"rotate", "ec2", "DeleteVolume", nil, "ec2:DeleteVolume for rotatord"},
		{"rotate", "ec2", "CreateTags", nil, "ec2:CreateTags for rotatord"},
		{"read-only", "s3", "HeadObject", nil, ""},
		{"read-only", "s3", "PutObject", nil, "s3:PutObject for rotatord"},
		{"read-only", "ssm", "SendCommand", nil, "ssm:SendCommand for rotatord"},
		{"read-only", "ec2", "StopInstances", nil, "ec2:StopInstances for rotatord"},
	} {
		calls := proxy.Calls{{Caller: proxy.Rotatord, Service: c.service, Action: c.action, Params: c.params}}
		if got := strings.Join(iamLoad(t, c.policy).lacks(calls), ", "); got != c.want {
			t.Errorf("for %s, %s.json lacks %q, want %q", c.action, c.policy, got, c.want)
		}
	}
}
