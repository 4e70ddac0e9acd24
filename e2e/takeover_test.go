package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// The lease lets a holder be starved for over a minute. Waiting it out costs no CPU.
const takeoverSettings = `
store "s3" {
  bucket         = %[1]q
  use_path_style = true
  lease          = "2m"
  aws { region = %[2]q }
}

fleet {
  schedule = "@every 10s"
  aws {
    region   = %[2]q
    role_arn = %[3]q
  }
}`

// takeoverHost has a clone, a daemon and AWS credentials of its own.
type takeoverHost struct {
	clone  *fleet
	key    string
	daemon *process
}

func (f *fleet) takeoverStartHost(name string) *takeoverHost {
	f.t.Helper()
	h := &takeoverHost{clone: f.gitClone(name), key: name}
	h.daemon = h.clone.startCommand(h.command("rotatord", "daemon", "--json", "--log-level=debug"))
	return h
}

func (h *takeoverHost) command(name string, args ...string) *exec.Cmd {
	cmd := h.clone.command(name, args...)
	// A region without the fleet, so that only the aws blocks lead to it.
	cmd.Env = append(cmd.Env, "AWS_ACCESS_KEY_ID="+h.key, "AWS_REGION=eu-west-1")
	return cmd
}

func (h *takeoverHost) run(name string, args ...string) outcome {
	h.clone.t.Helper()
	return h.clone.startCommand(h.command(name, args...)).wait()
}

func TestTakeoverAfterTheHolderIsKilledAtTheLaunch(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, S3Backend: true, Prepare: func(f *fleet) {
		f.edit("main.tf", "region = var.region", "")
	}})
	store, role := must(f.CreateBucket(t.Context()))(t), "arn:aws:iam::"+f.Account+":role/rotatord"
	f.merge("rotatord.hcl", fmt.Sprintf(takeoverSettings, store, lab.Region, role))
	f.configure(gitBlock)
	f.gitShare()
	ami := f.publish()
	journalled := proxy.Action("PutObject").And(proxy.Mentioning("fleets/db/rotation.json")).And(proxy.Call.OK)

	// Both daemons go for the fleet on their first tick, and either may win.
	launch := f.Proxy.HoldAfter(t.Context(), proxy.Action("RunInstances"))
	holder, other := f.takeoverStartHost("host-1"), f.takeoverStartHost("host-2")
	holder.daemon.reach(launch)
	if f.calls().Where(journalled)[0].AccessKey != holder.key {
		holder, other = other, holder
	}
	stray := f.member("a").ID

	other.daemon.untilOutput(`"outcome":"busy"`)
	holderName := fmt.Sprintf("fleet db for schedule (pid %d ", holder.daemon.PID())
	t.Log(other.run("rotate", "now", "--yes").wantExit(4).wantOutput(holderName).Output)
	t.Log(other.run("rotatord", "status").wantExit(0).wantOutput("a: applying", ami, f.original("a").Volumes[0]).Output)
	// The other host has most likely missed the holder's commits. This one it cannot have.
	colleague := f.gitClone("colleague")
	colleague.write("README.md", "Ask the database team first.\n")
	colleague.gitPush("Add a README")
	t.Log(other.run("rotate", "plan").wantExit(0).wantOutput("warning git-checkout", "behind origin/main").Output)

	holder.daemon.Kill()
	launch.Drop()
	killed := len(f.calls())
	must(f.S3.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &f.bucket, Key: new(stateKey + ".tflock")}))(t)

	other.daemon.until("it ended the rotation", func() bool {
		return slices.ContainsFunc([]string{"finished", "failed", "halted", "refused", "rolled-back"}, func(end string) bool {
			return strings.Contains(other.daemon.Output(), `"outcome":"`+end+`"`)
		})
	})
	noError(t, other.daemon.Signal(syscall.SIGTERM))
	other.daemon.wait().wantExit(0).
		wantOutput("taking over from "+holderName, "releasing state lock", "terminating "+stray, `"outcome":"finished"`)

	// Each run assumes the role once, so a key stands for a run.
	acted := proxy.By(proxy.Rotatord, proxy.Terraform).And(proxy.Call.Mutates).And(func(c proxy.Call) bool { return !c.Mentions(store) })
	before, after := f.calls()[:killed], f.calls()[killed:]
	equal(t, "who wrote the journal before the kill", takeoverSigner(t, before.Where(journalled)), holder.key)
	equal(t, "who wrote the journal after the kill", takeoverSigner(t, after.Where(journalled)), other.key)
	if key := takeoverSigner(t, before.Where(acted)); key == takeoverSigner(t, after.Where(acted)) {
		t.Errorf("%s acted both before and after the kill", key)
	}
	f.takeoverWantRole(role, store, holder.key, other.key)

	// The dead host's journal is the shared one, with no daemon to ask.
	t.Log(holder.run("rotatord", "history").wantExit(0).wantOutput("finished", ami).Output)
	t.Log(holder.run("rotatord", "status").wantExit(0).wantOutput("up to date", f.member("a").ID).Output)

	fresh := f.gitClone("afterwards")
	fresh.wantVariables(ami, nil)
	fresh.terraform("init")
	fresh.wantRotated(ami) // the plan takes the state lock, so none is left behind
}

func TestTerraformEndsWhenASuspendedRotatordsLeasePasses(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, S3Backend: true})
	store := must(f.CreateBucket(t.Context()))(t)
	const lease = 2 * time.Minute
	f.merge("rotatord.hcl", fmt.Sprintf("store \"s3\" {\nbucket = %q\nuse_path_style = true\nlease = %q\n}", store, lease))
	f.publish()
	launch := f.Proxy.HoldAfter(t.Context(), proxy.Action("RunInstances"))
	run := f.start("rotate", "now", "--yes")
	run.reach(launch)

	noError(t, run.Signal(syscall.SIGSTOP))
	passes := time.Now().Add(lease)
	if !run.Runs(string(f.Binary)) {
		t.Fatal("Terraform cannot be seen, so its end would prove nothing")
	}
	run.until("its Terraform had ended", func() bool { return !run.Runs(string(f.Binary)) })
	// The signal may have come between a renewal and the word to the watchdog, and then the lease still holds.
	run.until("another host could take the lease", func() bool { return time.Now().After(passes) })
	launch.Release()
	suspended := len(f.calls())

	noError(t, run.Signal(syscall.SIGCONT))
	t.Log(run.wait().wantExit(4).wantOutput("lease").Output)
	acted := proxy.Match(proxy.Call.Mutates).And(func(c proxy.Call) bool { return !c.Mentions(store) })
	equal(t, "changes after the lease had passed", len(f.calls()[suspended:].Where(acted)), 0)
}

// takeoverSigner returns the one access key that signed all the calls.
func takeoverSigner(t *testing.T, calls proxy.Calls) string {
	t.Helper()
	var keys []string
	for _, c := range calls {
		keys = append(keys, c.AccessKey)
	}
	if keys = slices.Compact(keys); len(keys) != 1 {
		t.Fatalf("the keys %v signed these calls in turn, want one:\n%s", keys, calls)
	}
	return keys[0]
}

// takeoverWantRole asserts that the hosts' own keys only reached the store and
// assumed the role, and that the role signed the rest, for the SDK and Terraform alike.
func (f *fleet) takeoverWantRole(role, store string, hostKeys ...string) {
	f.t.Helper()
	for _, c := range f.calls().Where(proxy.By(proxy.Rotatord, proxy.Terraform)) {
		right := strings.HasPrefix(c.AccessKey, "ASIA") // as the keys that STS issues begin
		if c.Mentions(store) || c.Action == "AssumeRole" && c.Mentions(role) {
			right = slices.Contains(hostKeys, c.AccessKey)
		}
		if !right || c.Region != lab.Region {
			f.t.Fatalf("%s was signed by %s for %s", c, c.AccessKey, c.Region)
		}
	}
}
