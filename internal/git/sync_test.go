package git

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestSyncFollowsEveryKindOfChange(t *testing.T) {
	l := newLab(t)
	c := l.colleague
	same(t, must(l.db.Sync(t.Context())), false)

	for _, name := range []string{"gone/deep/file", "becomes-folder", "becomes-file/deep/file", "becomes-link/file", "becomes-script"} {
		c.write(name, name)
	}
	c.publish("Add")
	same(t, must(l.db.Sync(t.Context())), true)

	c.git("rm", "-rq", "gone", "becomes-folder", "becomes-file", "becomes-link")
	c.write("becomes-folder/a \"name\" *\n", "odd")
	c.write("becomes-file", "file")
	ok(t, os.Symlink("infra", c.path("becomes-link")))
	ok(t, os.Chmod(c.path("becomes-script"), 0o755))
	c.publish("Change")
	same(t, must(l.db.Sync(t.Context())), true)
	same(t, must(l.db.Sync(t.Context())), false)
	l.settled(valuesA)
	is(t, errOf(os.Stat(l.ours.path("gone"))), fs.ErrNotExist)
}

func TestSyncRefusesAndDiscardsNothing(t *testing.T) {
	const work = "# a person's work\n"
	for cause, tc := range map[string]struct {
		file string
		then []string
	}{
		"uncommitted changes to infra/main.tf":     {file: "infra/main.tf"},
		"uncommitted changes to staged.md":         {"staged.md", []string{"add", "staged.md"}},
		"commits that origin/main lacks":           {"infra/main.tf", []string{"commit", "-qam", "Mine"}},
		"on branch other":                          {"notes", []string{"switch", "-qc", "other"}},
		"on no branch":                             {"notes", []string{"switch", "-q", "--detach"}},
		"a merge is under way":                     {file: ".git/MERGE_HEAD"},
		"another git command holds":                {file: ".git/index.lock"},
		"no remote named":                          {"notes", []string{"remote", "rename", "origin", "upstream"}},
		"Terraform would read infra/x.auto.tfvars": {file: "infra/x.auto.tfvars"},
		"Terraform would read infra/prod.tfvars":   {file: "infra/prod.tfvars"},
		"Terraform would read modules/db/x.tf":     {file: "modules/db/x.tf"},
		"'docs/new.md' would be overwritten":       {file: "docs/new.md"},
		"'docs' would be overwritten":              {file: "docs"},
		"'docs/new.md' would lose untracked":       {file: "docs/new.md/inside"},
		"'infra/main.tf' not uptodate":             {"infra/main.tf", []string{"update-index", "--assume-unchanged", "infra/main.tf"}},
	} {
		t.Run(cause, func(t *testing.T) {
			l := newLab(t)
			l.colleague.write("docs/new.md", "theirs")
			l.colleague.write("infra/main.tf", "# theirs\n")
			l.colleague.publish("Theirs")
			l.ours.write(tc.file, work)
			if tc.then != nil {
				l.ours.git(tc.then...)
			}
			head := l.ours.head()

			fails[*RefusalError](t, errOf(l.db.Sync(t.Context())), cause)
			fails[*RefusalError](t, l.db.Write(t.Context(), stage), cause)
			same(t, l.ours.read(tc.file), work)
			same(t, l.ours.head(), head)
			l.holds(valuesA)
		})
	}
}

func TestAnIgnoredFileInTheWayIsRefusedBeforeAnyChange(t *testing.T) {
	for _, file := range []string{"docs/new.md", "docs", "docs/new.md/inside"} {
		t.Run(file, func(t *testing.T) {
			l := newLab(t)
			l.colleague.write("docs/new.md", "theirs")
			l.colleague.write(varsFile, l.colleague.read(varsFile)+"\n# theirs\n")
			l.colleague.publish("Theirs")
			l.ours.write(".git/info/exclude", "docs\n")
			l.ours.write(file, "mine")

			fails[*RefusalError](t, errOf(l.db.Sync(t.Context())), "the ignored file "+file+" is in the way")
			same(t, l.ours.read(file), "mine")
			same(t, l.ours.git("status", "--short"), "")

			l.ours.git("clean", "-fdX")
			if _, err := l.db.Sync(t.Context()); err != nil {
				t.Fatal(err)
			}
			same(t, l.ours.read("docs/new.md"), "theirs")
		})
	}
}

func TestFilesThatTerraformIgnoresAreNoObstacle(t *testing.T) {
	l := newLab(t)
	for _, name := range []string{"notes.txt", "infra/scratch.tfvars", "infra/.#main.tf", "infra/.terraform/modules/m/main.tf", ".rotatord/tmp/terraform.tfvars"} {
		l.ours.write(name, "")
	}
	ok(t, l.db.Write(t.Context(), stage))
	same(t, l.remote.git("show", "--name-only", "--format=", "main"), varsFile)
}

func TestTheFileMustBeInARepository(t *testing.T) {
	l := newLab(t)
	l.ours.write("infra/local.tfvars", varsText)
	outside := place{t, t.TempDir()}
	outside.write(varsFile, varsText)

	same(t, Tracked(t.Context(), l.ours.path(varsFile)), true)
	for path, cause := range map[string]string{l.ours.path("infra/local.tfvars"): "is not committed", outside.path(varsFile): "not a git repository"} {
		same(t, Tracked(t.Context(), path), false)
		fails[*RefusalError](t, errOf(repoAt(path, "db").Sync(t.Context())), cause)
	}
}

func TestUrgentEditsAreReplayedAroundAColleaguesChange(t *testing.T) {
	l := newLab(t)
	plug := l.unplug()
	second := urgent
	second.From, second.To, second.Message = valuesB, valuesC, "Bring b back"
	ok(t, l.db.Write(t.Context(), urgent))
	ok(t, l.db.Write(t.Context(), second))
	l.holds(valuesC)
	fails[*RemoteError](t, errOf(l.db.Sync(t.Context())), "origin")
	l.holds(valuesC)

	plug()
	l.colleague.write(varsFile, strings.Replace(varsText, "# images", "# the line above ours", 1))
	l.colleague.publish("Reword")
	// Any fleet in the checkout can publish them.
	same(t, must(repoAt(l.ours.path(varsFile), "web").Sync(t.Context())), true)
	l.settled(valuesC)
	same(t, l.remote.subjects(), "Bring b back\nBring a back\nReword\nStart")
	same(t, strings.HasPrefix(l.ours.read(varsFile), "# the line above ours\n"), true)
}

func TestAnUrgentEditNeverOverwritesAPersonsValues(t *testing.T) {
	l := newLab(t)
	plug := l.unplug()
	ok(t, l.db.Write(t.Context(), urgent))
	plug()
	l.colleague.write(varsFile, strings.Replace(varsText, "ami-0000000a", "ami-0000000c", 1))
	l.colleague.publish("By hand")

	fails[*RefusalError](t, errOf(l.db.Sync(t.Context())), "has since changed the same variables")
	l.holds(valuesB)
	same(t, l.remote.subjects(), "By hand\nStart")
}

func TestAnAmendedCommitIsAPersons(t *testing.T) {
	l := newLab(t)
	plug := l.unplug()
	ok(t, l.db.Write(t.Context(), urgent))
	plug()
	l.ours.write("infra/main.tf", "# mine\n")
	l.ours.git("commit", "-qa", "--amend", "--no-edit")
	fails[*RefusalError](t, errOf(l.db.Sync(t.Context())), "commits that origin/main lacks")
}

func TestAShallowCloneIsEnough(t *testing.T) {
	l := newLab(t)
	change := func(text string) {
		l.colleague.write("infra/main.tf", text)
		l.colleague.publish(text)
	}
	change("Second")
	ok(t, os.RemoveAll(l.ours.dir))
	l.remote.git("clone", "-q", "--depth=1", "file://"+l.remote.dir, l.ours.dir)
	change("Third")

	same(t, must(l.db.Sync(t.Context())), true)
	same(t, must(l.db.Propose(t.Context(), stage)), must(l.db.Propose(t.Context(), stage)))
	ok(t, l.db.Write(t.Context(), stage))
	l.settled(valuesB)
}

func TestASubmoduleThatFallsBehindIsRefused(t *testing.T) {
	l := newLab(t)
	c := l.colleague
	c.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", l.remote.dir, "module")
	c.publish("Add a module")
	must(l.db.Sync(t.Context()))
	l.settled(valuesA)
	l.ours.git("-c", "protocol.file.allow=always", "submodule", "-q", "update", "--init")

	c.git("-C", "module", "pull", "-q")
	c.publish("Upgrade the module")
	fails[*RefusalError](t, errOf(l.db.Sync(t.Context())), " submodule update`")
}
