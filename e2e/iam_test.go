package e2e

import (
	"io/fs"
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

// iamCovered returns the real calls that the policies answer for: rotatord's own, and
// those of its Terraform unless the fleet has types that the example lacks.
func (f *fleet) iamCovered(calls proxy.Calls) proxy.Calls {
	f.t.Helper()
	example := iamTypes(f.t, filepath.Join(theLab.Root, lab.Example))
	// Not f.dir: a root module may lie beside the modules that it calls.
	foreign := slices.ContainsFunc(iamTypes(f.t, filepath.Join(f.Dir, "fleet")), func(name string) bool { return !slices.Contains(example, name) })
	return calls.Where(func(c proxy.Call) bool {
		return c.ByRole() && !c.IsDryRun() && (c.Caller == proxy.Rotatord || !foreign)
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
	if lacking := must(theLab.Policy(policy))(f.t).Lacks(calls); len(lacking) > 0 {
		f.t.Errorf("deploy/iam/%s.json does not allow: %s", policy, strings.Join(lacking, ", "))
	}
}

// wantReadOnly runs commands under the read-only policy, and asserts that it is enough for what they do.
func (f *fleet) wantReadOnly(commands func()) {
	f.t.Helper()
	before := len(f.Proxy.Calls())
	defer f.Proxy.SetPolicy(must(theLab.Policy("read-only"))(f.t))()
	commands()
	calls := f.iamCovered(f.Proxy.Calls()[before:])
	for _, caller := range []proxy.Caller{proxy.Rotatord, proxy.Terraform} {
		if len(calls.Where(proxy.By(caller))) == 0 {
			f.t.Errorf("the record has no call of %s to hold against the policy", caller)
		}
	}
	f.wantAllowed("read-only", calls)
}
