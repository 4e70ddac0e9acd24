package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/lab/proxy"
)

const gitBlock = "git {\nremote = \"origin\"\nbranch = \"main\"\n}"

func TestGitKeepsEveryCloneTrue(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true, S3Backend: true})
	f.configure(gitBlock, fmt.Sprintf("health { timeout = %q }", patience))
	origin := f.gitShare()
	host := f.gitClone("host") // never initialised by hand
	ami := f.publish()

	committed := host.read("main.tf")
	host.write("main.tf", committed+"# half done\n")
	host.rotate("now", "--yes").wantExit(3).wantOutput("uncommitted changes to main.tf", " stash`")
	equal(t, "the refused file", host.read("main.tf"), committed+"# half done\n")
	equal(t, "the number of commits", origin.git("rev-list", "--count", "main"), "1")
	host.git("stash")

	stopA := f.Proxy.HoldBefore(t.Context(), call("StopInstances", f.original("a").ID))
	stopB := f.Proxy.HoldBefore(t.Context(), call("StopInstances", f.original("b").ID))
	p := host.start("rotate", "now", "--yes")
	p.reach(stopA)
	f.gitClone("at-stop-a").wantVariables(ami, map[string]string{"b": f.firstAMI})
	// A sick member holds the rotation between the batches, past the fetch that precedes the second.
	heal := f.Proxy.FailStatusChecks(f.original("b").ID)
	stopA.Release()
	p.untilOutput("waiting for b (")

	f.wantAMI(ami, "a")
	colleague := f.gitClone("colleague")
	colleague.terraform("init")
	colleague.wantEmptyPlan()
	// The new module makes rotatord's next plan fail, unless it runs init again.
	colleague.write("notes.tf", `module "notes" { source = "./notes" }`+"\n")
	colleague.write("notes/main.tf", "locals {}\n")
	colleague.write("terraform.tfvars", colleague.read("terraform.tfvars")+"# Ask the database team first.\n")
	theirs := colleague.gitPush("Add notes")
	heal()

	p.reach(stopB)
	f.gitClone("at-stop-b").wantVariables(ami, nil)
	stopB.Release()
	t.Log(p.wait().wantExit(0).Output)

	equal(t, "the number of commits", origin.git("rev-list", "--count", "main"), "5")
	origin.gitWantCommit("main~3", "Stage "+ami+" for db", "a pinned to "+f.firstAMI, "b pinned to "+f.firstAMI)
	origin.gitWantCommit("main~2", "Move a of db to "+ami, "a unpinned from "+f.firstAMI)
	equal(t, "the commit between the batches", origin.git("rev-parse", "main~1"), theirs)
	origin.gitWantCommit("main", "Move b of db to "+ami, "b unpinned from "+f.firstAMI)
	equal(t, "the host's status", host.git("status", "--porcelain", "--branch"), "## main...origin/main")

	fresh := f.gitClone("afterwards")
	equal(t, "terraform.tfvars", fresh.read("terraform.tfvars"),
		strings.Replace(f.read("terraform.tfvars"), f.firstAMI, ami, 1)+"# Ask the database team first.\n")
	fresh.terraform("init")
	fresh.wantRotated(ami)
	f.wantMostDown(1)
}

func TestGitReviewRotatesOnlyAfterTheMerge(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, IgnoreAMI: true, S3Backend: true, Prepare: func(f *fleet) {
		f.edit("main.tf", "lookup(var.db_ami_old, each.key, var.db_ami_new)", "var.db_ami_new")
		f.edit("rotatord.hcl", `old  = "db_ami_old"`, "")
	}})
	f.configure(gitBlock, "git { review = true }")
	origin := f.gitShare()
	start := origin.git("rev-parse", "main")
	// As a CI job would have it.
	host := f.gitClone("host", "--depth=1")
	ami := f.publish()
	branch := "rotatord/db/" + ami

	t.Log(host.rotate("now", "--yes").wantExit(4).wantOutput("once branch " + branch + " is merged").Output)
	origin.gitWantCommit(branch, "Stage "+ami+" for db", "db_ami_new set to "+ami)
	equal(t, "the proposal's parent", origin.git("rev-parse", branch+"~1"), start)
	proposal := origin.git("rev-parse", branch)

	host.rotate("now", "--yes").wantExit(4).wantOutput("once branch " + branch + " is merged")
	equal(t, "the proposal after another run", origin.git("rev-parse", branch), proposal)
	equal(t, "main before the merge", origin.git("rev-parse", "main"), start)
	f.wantOriginal("a")
	f.wantMostDown(0)

	f.git("fetch", "origin")
	f.git("merge", "--squash", "origin/"+branch)
	merged := f.gitPush("Take the new AMI")
	t.Log(host.rotate("now", "--yes").wantExit(0).Output)

	equal(t, "main after the rotation", origin.git("rev-parse", "main"), merged)
	f.wantRotated(ami)
	equal(t, "the number of launches", len(f.calls().Where(proxy.Action("RunInstances"))), 1)
}

// The raised variable shows in no plan, and would give a its next instance on another AMI.
func TestGitBringsAReplacementItsCodeAndGetsItsPins(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, IgnoreAMI: true, S3Backend: true})
	f.configure(gitBlock)
	origin := f.gitShare()
	host := f.gitClone("host")
	f.changeInstances(`instance_type = "t3.large"`)
	f.merge("terraform.tfvars", fmt.Sprintf("db_ami_new = %q", f.publish()))
	theirs := f.gitPush("Take larger instances")

	t.Log(host.rotate("replace", "--yes").wantExit(0).Output)

	equal(t, "the commit before rotatord's", origin.git("rev-parse", "main~1"), theirs)
	origin.gitWantCommit("main", "Pin the members of db to the AMIs that they run", "a pinned to "+f.firstAMI)
	f.git("pull", "origin", "main")
	f.wantType("t3.large", "a")
	f.wantAMI(f.firstAMI, "a")
	f.wantEmptyPlan()
}

// git runs a command that must succeed, and returns its output without the last line end.
func (f *fleet) git(args ...string) string {
	f.t.Helper()
	// Not through run, which would repeat every one of these in the log of a failed test.
	r := must(f.Run(f.t.Context(), f.command("git", args...)))(f.t)
	if r.Code != 0 {
		f.t.Fatalf("git %s exited with %d:\n%s", strings.Join(args, " "), r.Code, r.Output)
	}
	return strings.TrimSpace(r.Stdout)
}

// gitShare pushes the fleet's folder to a new bare repository, and returns that.
func (f *fleet) gitShare() *fleet {
	f.t.Helper()
	origin := f.in(filepath.Join(f.Dir, "origin.git"))
	noError(f.t, os.Mkdir(origin.dir, 0o755))
	origin.git("init", "--bare", "--initial-branch=main")
	f.write(".gitignore", ".terraform/\n.rotatord/\n")
	f.git("init", "--initial-branch=main")
	f.git("remote", "add", "origin", origin.dir)
	f.gitPush("Create the fleet")
	return origin
}

// gitClone returns the fleet as seen from a new clone of what gitShare made.
func (f *fleet) gitClone(name string, flags ...string) *fleet {
	f.t.Helper()
	dir := filepath.Join(f.Dir, name)
	f.git(append([]string{"clone", "file://" + filepath.Join(f.Dir, "origin.git"), dir}, flags...)...)
	return f.in(dir)
}

// gitPush commits everything, pushes it, and returns the commit.
func (f *fleet) gitPush(subject string) string {
	f.t.Helper()
	f.git("add", "--all")
	f.git("commit", "--message", subject)
	f.git("push", "origin", "main")
	return f.git("rev-parse", "HEAD")
}

// gitWantCommit asserts that a commit changes tfvars alone, and what its message says.
func (f *fleet) gitWantCommit(commit, subject string, body ...string) {
	f.t.Helper()
	equal(f.t, "the files of "+commit, f.git("show", "--format=", "--name-only", commit), "terraform.tfvars")
	equal(f.t, "the subject of "+commit, f.git("log", "-1", "--format=%s", commit), subject)
	got := f.git("log", "-1", "--format=%b", commit)
	for _, text := range body {
		if !strings.Contains(got, text) {
			f.t.Errorf("the message of %s lacks %q:\n%s", commit, text, got)
		}
	}
}
