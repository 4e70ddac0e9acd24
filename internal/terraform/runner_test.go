package terraform

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/shell"
	"github.com/rotatord/rotatord/internal/tfvars"
)

func TestEnvironment(t *testing.T) {
	got := environment(
		[]string{"TF_VAR_a=1", "TF_VAR_blank=", "TF_CLI_ARGS_plan=-refresh=false", "TF_LOG=trace", "TF_LOG_PATH=x", "AWS_PROFILE=me", "AWS_REGION=a", "TF_WORKSPACE=other"},
		[]string{"AWS_PROFILE=", "AWS_REGION=b", "AWS_REGION=c=d"}, "prod")
	want := map[string]string{
		"TF_VAR_a": "1", "TF_VAR_blank": "", "AWS_REGION": "c=d", "TF_WORKSPACE": "prod",
		"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestVarFileOrder(t *testing.T) {
	for _, tt := range []struct{ name, own, listed, want string }{
		{"automatic", "terraform.tfvars", "a.tfvars", "DIR/a.tfvars"},
		{"not automatic", "prod.tfvars", "a.tfvars", "DIR/prod.tfvars DIR/a.tfvars"},
		{"listed", "prod.tfvars", "a.tfvars prod.tfvars", "DIR/a.tfvars DIR/prod.tfvars"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFake(t, "", func(o *Options) {
				o.Vars.Path, o.Settings.VarFiles = filepath.Join(o.Settings.Dir, tt.own), strings.Fields(tt.listed)
			})
			f.plan()
			_, files, _ := strings.Cut(strings.ReplaceAll(f.calls()[0], "-var-file=", ""), "TMP/plan ")
			if files != tt.want {
				t.Errorf("got %s, want %s", files, tt.want)
			}
		})
	}
}

func TestOnlyOpenTofuGetsTheOverrideAgain(t *testing.T) {
	for binary, repeated := range map[string]bool{"terraform": false, "tofu": true} {
		f := newFake(t, `plan*) echo '{"type":"version","`+binary+`":"1.11.5"}' ;;`)
		plan, err := f.Plan(t.Context(), port.PlanRequest{
			Override: &tfvars.Values{New: "ami-00000002"}, Replace: []string{`a.b["c"]`}, Targets: []string{"d.e"},
		})
		must(t, err)
		must(t, f.apply(t.Context(), plan))
		calls := f.calls()
		if !strings.Contains(calls[0], "-var-file=TMP/") || !strings.HasSuffix(calls[0], `-replace=a.b["c"] -target=d.e`) {
			t.Errorf("%s planned with %s", binary, calls[0])
		}
		if strings.Contains(calls[2], "-var-file=TMP/") != repeated || !strings.HasSuffix(calls[2], " TMP/plan") {
			t.Errorf("%s applied with %s", binary, calls[2])
		}
	}
}

func TestReleasesThatRejectTheirOwnPlansAreRefused(t *testing.T) {
	for release, want := range map[string]bool{
		`"terraform":"1.9.8"`: false, `"terraform":"1.10.0"`: true, `"terraform":"1.10.1"`: true,
		`"terraform":"1.10.2"`: false, `"tofu":"1.10.1"`: false,
	} {
		f := newFake(t, `plan*) echo '{"type":"version",`+release+`}' ;;`)
		_, err := f.Plan(t.Context(), port.PlanRequest{Rehearsal: true})
		rejected, refused := errors.AsType[*guard.PlanError](err)
		if refused != want || refused && rejected.Diagnostics[0].Summary != FaultyRelease {
			t.Errorf("%s: got %v, want a refusal: %t", release, err, want)
		}
	}
}

func TestEphemeralVariablesAreGivenToTheApplyAgain(t *testing.T) {
	for ephemeral, repeated := range map[string]bool{"true": true, "false": false} {
		f := newFake(t, "", func(o *Options) { o.Settings.VarFiles = []string{"secret.tfvars"} })
		write(t, f.resolve("main.tf"), "variable \"password\" {\n ephemeral = "+ephemeral+"\n}\nvariable \"other\" {}\n")
		must(t, f.apply(t.Context(), f.plan()))
		if apply := f.calls()[2]; strings.Contains(apply, "-var-file=DIR/secret.tfvars") != repeated {
			t.Errorf("ephemeral = %s was applied with %s", ephemeral, apply)
		}
	}
}

func TestWorkspacesAreFoundAmongWarnings(t *testing.T) {
	f := newFake(t, `"workspace list") cat listed ;;`)
	write(t, f.resolve("listed"), `
Warning: Deprecated Parameter

  on main.tf line 8, in terraform:
   8:     dynamodb_table = "locks"

The parameter "dynamodb_table" is deprecated. Use parameter "use_lockfile"
instead.

  default
* prod

The active workspace is being overridden using the TF_WORKSPACE environment
variable.
`)
	got, err := f.Workspaces(t.Context())
	must(t, err)
	if diff := cmp.Diff([]string{"default", "prod"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestPlanFilesArePrivateAndShortLived(t *testing.T) {
	f := newFake(t, "")
	left := func() int {
		entries, _ := os.ReadDir(f.tempDir)
		return len(entries)
	}
	rehearsal, err := f.Plan(t.Context(), port.PlanRequest{Rehearsal: true})
	must(t, err)
	if left() != 0 || !strings.Contains(f.calls()[0], "-lock=false") || f.apply(t.Context(), rehearsal) == nil {
		t.Errorf("a rehearsal left %d folders, took the lock or was applied: %q", left(), f.calls())
	}

	plan := f.plan()
	for path, want := range map[string]os.FileMode{plan.Handle: 0o700, filepath.Join(plan.Handle, "plan"): 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
	write(t, filepath.Join(f.tempDir, folderPrefix+"killed", "plan"), "secret")
	f.another()
	if _, err := os.Stat(plan.Handle); err != nil || left() != 1 {
		t.Errorf("a second process left %d folders, and the one in use: %v", left(), err)
	}

	must(t, f.apply(t.Context(), plan))
	f.Discard(f.plan())
	if left() != 0 {
		t.Errorf("%d folders are left", left())
	}
}

func TestRejectedPlan(t *testing.T) {
	for _, recording := range recordings {
		recorded, err := filepath.Abs(filepath.Join(recording, "rejected.jsonl"))
		must(t, err)
		f := newFake(t, "plan*) cat "+shell.Line(recorded)+"; exit 1 ;;")
		_, err = f.Plan(t.Context(), port.PlanRequest{})
		rejected, ok := errors.AsType[*guard.PlanError](err)
		if !ok || len(rejected.Diagnostics) != 2 {
			t.Fatalf("got %v", err)
		}
		if d := rejected.Diagnostics[0]; d.File != "main.tf" || d.Line == 0 || !strings.Contains(d.Detail, "prevent_destroy") {
			t.Errorf("got %+v", d)
		}
	}
}

func diagnostic(summary, detail string) string {
	message := fmt.Sprintf(`{"type":"diagnostic","diagnostic":{"severity":"error","summary":%q,"detail":%q}}`, summary, detail)
	return `printf '%s\n' ` + shell.Line(message) + "; exit 1"
}

func TestFailuresThatAreNotTheConfigurations(t *testing.T) {
	for want, script := range map[string]string{
		"/terraform -chdir=":      diagnostic("Module not installed", ""),
		"AccessDenied":            diagnostic("Error acquiring the state lock", "AccessDenied"),
		"RequestLimitExceeded":    diagnostic("reading EC2 Instance (i-01)", "operation error EC2: DescribeInstances, api error RequestLimitExceeded: Request limit exceeded."),
		"ExpiredToken":            diagnostic("Retrieving AWS account details", "validating provider credentials: api error ExpiredToken: The security token included in the request is expired"),
		"StatusCode: 503":         diagnostic("reading EBS Volume (vol-01)", "https response error StatusCode: 503, RequestID: 1"),
		"signal: killed":          "kill -9 $$",
		"no version is installed": "echo no version is installed >&2; exit 1",
	} {
		_, err := newFake(t, "plan*) "+script+" ;;").Plan(t.Context(), port.PlanRequest{})
		if _, rejected := errors.AsType[*guard.PlanError](err); rejected || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %T %v, want %q", err, err, want)
		}
	}
}

func TestLocks(t *testing.T) {
	const (
		logged = "2026-01-02T03:04:05.087Z [INFO]  backend-s3: Attempting: tf_backend.lock.id=%s tf_backend.lock.who=me tf_backend.operation=%s tf_backend.req_id=1\n"
		held   = "Error message: PreconditionFailed\nLock Info:\n  ID:        abc-1\n  Who:       kim@host\n"
	)
	log := fmt.Sprintf(logged+logged+logged, "own-1", "Lock", "own-1", "Lock", "other-2", "Unlock")
	f := newFake(t, `apply*) [ "$TF_LOG_CORE" = INFO ] && printf %s `+shell.Line(log)+" >&2; "+diagnostic("Error acquiring the state lock", held)+" ;;\n"+
		"state*|import*) printf %s "+shell.Line(log+"\nError: Error acquiring the state lock\n\n"+held)+" >&2; exit 1 ;;")
	var heard []string
	f.OnLock(func(id string) { heard = append(heard, id) })

	for _, err := range []error{f.apply(t.Context(), f.plan()), f.Move(t.Context(), "a.b", "a.c"), f.Import(t.Context(), "a.b", "vol-1")} {
		if locked, ok := errors.AsType[*port.LockedError](err); !ok || *locked != (port.LockedError{ID: "abc-1", Who: "kim@host"}) {
			t.Errorf("got %v", err)
		}
	}
	if !slices.Equal(heard, []string{"own-1", "own-1", "own-1"}) {
		t.Errorf("three commands announced %q", heard)
	}
}

func TestStateCommands(t *testing.T) {
	f := newFake(t, `"state pull") echo '{"version":4,"serial":2}' ;;`)
	useAll := func(serial uint64) {
		state, err := f.State(t.Context())
		must(t, errors.Join(err, f.Move(t.Context(), "a.b", "a.c"), f.Forget(t.Context(), nil), f.Forget(t.Context(), []string{"a.c"}), f.Unlock(t.Context(), "id")))
		if state.Serial != serial {
			t.Errorf("got serial %d, want %d", state.Serial, serial)
		}
	}
	write(t, f.resolve("terraform.tfstate"), `{"version":4,"serial":1}`)
	useAll(1)
	f.useS3()
	useAll(2)
	want := []string{
		"state mv -no-color -lock-timeout=30s -backup=DIR/.terraform/rotatord/default.tfstate.backup a.b a.c",
		"state rm -no-color -lock-timeout=30s -backup=DIR/.terraform/rotatord/default.tfstate.backup a.c",
		"state pull -no-color",
		"state mv -no-color -lock-timeout=30s a.b a.c",
		"state rm -no-color -lock-timeout=30s a.c",
		"force-unlock -no-color -force id",
	}
	if diff := cmp.Diff(want, f.calls()); diff != "" {
		t.Error(diff)
	}
}

func TestImport(t *testing.T) {
	const failure = "Error: Invalid value for variable\n\n  on secret.tfvars line 1:\n   1: password = \"hunter2\"\n    │ var.password is \"hunter2\"\n\nToo short.\n"
	f := newFake(t, "import*) echo 'data.a.b: Read complete [id=hunter2]'; if [ -e broken ]; then cat broken >&2; exit 1; fi ;;",
		func(o *Options) { o.Settings.VarFiles = []string{"secret.tfvars"} })
	must(t, f.Import(t.Context(), `a.b["c"]`, "vol-1"))
	f.useS3()
	write(t, f.resolve("broken"), failure)
	err := f.Import(t.Context(), "a.b", "vol-1")
	if said := fmt.Sprint(err, f.logs.All()); !strings.Contains(said, "Too short") || strings.Contains(said, "hunter2") {
		t.Errorf("it said %s", said)
	}
	want := []string{
		`import -no-color -lock-timeout=30s -backup=DIR/.terraform/rotatord/default.tfstate.backup -input=false -var-file=DIR/secret.tfvars a.b["c"] vol-1`,
		"import -no-color -lock-timeout=30s -input=false -var-file=DIR/secret.tfvars a.b vol-1",
	}
	if diff := cmp.Diff(want, f.calls()); diff != "" {
		t.Error(diff)
	}
	if line := f.CommandLine("import", "a.b", "vol-1"); !strings.HasSuffix(line, " import -var-file="+f.resolve("secret.tfvars")+" a.b vol-1") {
		t.Errorf("a person is to type %s", line)
	}
}

func TestBackend(t *testing.T) {
	for _, tt := range []struct{ block, saved, workspace, want string }{
		{"", "", "", "local:DIR/terraform.tfstate"},
		{`backend "local" {}`, `"local","config":{"path":"x"}`, "prod", "local:DIR/terraform.tfstate.d/prod/terraform.tfstate"},
		{`backend "s3" {}`, `"s3","config":{"bucket":"ops","key":"db","profile":"me"}`, "", "s3://ops/db"},
		{`backend "s3" {}`, `"s3","config":{"bucket":"ops","key":"db"}`, "prod", "s3://ops/env:/prod/db"},
		{`backend "pg" {}`, `"pg","config":{"conn_str":"postgres://me:hunter2@db/tf"}`, "", "pg:db/tf/default"},
		{`backend "s3" {}`, "", "", "not initialised"},
		{"", `"s3"`, "", "not initialised"},
	} {
		f := newFake(t, "", func(o *Options) { o.Settings.Workspace = tt.workspace })
		write(t, f.resolve("main.tf"), "terraform {\n"+tt.block+"\n}\n")
		if tt.saved != "" {
			write(t, f.resolve(".terraform/terraform.tfstate"), `{"backend":{"type":`+tt.saved+`}}`)
		}
		backend, err := f.Backend()
		got := strings.Replace(backend.Key, withoutLinks(f.settings.Dir), "DIR", 1)
		if errors.Is(err, ErrNotInitialised) {
			got = "not initialised"
		}
		if got != tt.want || backend.Local != strings.HasPrefix(got, "local:") {
			t.Errorf("%+v: got %+v, %v", tt, backend, err)
		}
	}
}

func TestRemoteExecutionIsNeverPlanned(t *testing.T) {
	f := newFake(t, "")
	write(t, f.resolve("main.tf"), "terraform {\ncloud {}\n}\n")
	_, err := f.Plan(t.Context(), port.PlanRequest{Rehearsal: true})
	if _, ok := errors.AsType[*guard.PlanError](err); !ok || len(f.calls()) > 0 {
		t.Errorf("got %v after %q", err, f.calls())
	}
}

func TestInitRunsOnlyWhenNeeded(t *testing.T) {
	f := newFake(t, "")
	git := func(args ...string) {
		must(t, exec.Command("git", append([]string{"-C", f.settings.Dir}, args...)...).Run())
	}
	git("init")
	const plain = "init -no-color -input=false"
	for _, step := range []struct{ file, text, want string }{
		{"main.tf", `resource "aws_vpc" "a" {}`, plain},
		{"more.tf", `resource "aws_subnet" "a" {}`, ""},
		{"call.tf", `module "m" { source = "./m" }`, plain},
		{"m/main.tf", `resource "aws_eip" "a" {}`, plain},
		{"m/main.tf", `resource "aws_eip" "b" {}`, ""},
		{"m/main.tf", `resource "random_id" "a" {}`, plain},
		{"backend.tf", "terraform {\nbackend \"local\" {}\n}", plain},
		{dependencyLock, "# untracked", plain},
		{dependencyLock, "# tracked", plain + " -lockfile=readonly"},
	} {
		write(t, f.resolve(step.file), step.text)
		write(t, f.resolve("calls"), "")
		if step.text == "# tracked" {
			git("add", "-f", step.file)
		}
		must(t, errors.Join(f.EnsureInit(t.Context()), f.another().EnsureInit(t.Context())))
		if got := strings.Join(f.calls(), ";"); got != step.want {
			t.Errorf("after %s = %s: ran %q, want %q", step.file, step.text, got, step.want)
		}
	}
}

func TestTheWarningsOfAnApplyAreToldOnce(t *testing.T) {
	warning := func(address, summary string) string {
		return "echo " + shell.Line(fmt.Sprintf(`{"type":"diagnostic","diagnostic":{"severity":"warning","address":%q,"summary":%q,"detail":"in  two"}}`, address, summary)) + "; "
	}
	f := newFake(t, "plan*) "+warning("a.b", "Of the plan")+";;\napply*) "+
		warning("a.b[0]", "Deprecated")+warning("a.b[1]", "Deprecated")+warning("", targetedWarning)+
		"if [ -e applied ]; then "+warning("", "Not tagged")+"exit 1; fi; touch applied ;;")
	var heard []string
	f.OnWarning(func(text string) { heard = append(heard, text) })
	must(t, f.apply(t.Context(), f.plan()))
	if f.apply(t.Context(), f.plan()) == nil {
		t.Error("the second apply did not fail")
	}
	want := []string{"terraform apply: a.b[0] and 1 more: Deprecated: in two", "terraform apply: Not tagged: in two"}
	if diff := cmp.Diff(want, heard); diff != "" {
		t.Error(diff)
	}
}

func TestACommandLineReachesTheSameState(t *testing.T) {
	f := newFake(t, `*apply) echo "$TF_WORKSPACE $AWS_PROFILE $AWS_REGION $*" ;;`, func(o *Options) {
		o.AWS.Profile, o.AWS.Region = "ops", "eu-west-1"
		o.Env = []string{"AWS_CONTAINER_AUTHORIZATION_TOKEN=hunter2"}
		o.Settings.VarFiles = []string{"it's prod.tfvars"}
	})
	write(t, f.resolve(".terraform/environment"), "staging")
	cmd := exec.Command("/bin/sh", "-c", f.ApplyLine())
	cmd.Dir = t.TempDir()
	out, err := cmd.Output()
	want := "default ops eu-west-1 -chdir=DIR apply -var-file=DIR/it's prod.tfvars\n"
	if got := strings.ReplaceAll(string(out), f.settings.Dir, "DIR"); got != want || strings.Contains(f.ApplyLine(), "hunter2") {
		t.Errorf("%s gives %q (%v)", f.ApplyLine(), got, err)
	}
}
