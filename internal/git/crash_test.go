package git

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/tfvars"
)

// victimVariable makes the test binary write an edit instead of running tests.
const victimVariable = "ROTATORD_TEST_VICTIM"

type victim struct {
	Path string
	Edit tfvars.Edit
}

func (v *victim) write() error { return repoAt(v.Path, "db").Write(context.Background(), v.Edit) }

// killDuring runs a Write in another process, which gets SIGKILL when it starts
// a git command that matches pattern. First, lastAct runs in place of that command.
func (l lab) killDuring(edit tfvars.Edit, pattern, lastAct string) {
	l.t.Helper()
	bin := place{l.t, l.t.TempDir()}
	bin.script("git", fmt.Sprintf(`PATH=${PATH#*:}
case "$*" in *%s*) %s; kill -9 $PPID; exit 1;; esac
exec git "$@"`, pattern, lastAct))
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), "PATH="+bin.dir+":"+os.Getenv("PATH"),
		victimVariable+"="+string(must(json.Marshal(victim{l.ours.path(varsFile), edit}))))
	out, err := cmd.CombinedOutput()
	same(l.t, fmt.Sprint(err, string(out)), "signal: killed")
}

func TestSyncRecoversFromAKillAtAnyStepOfWrite(t *testing.T) {
	const nothing, complete = "true", `git "$@"`
	for _, tc := range []struct {
		during, lastAct string
		// What the next Sync leaves, if the remote could be reached and if not.
		online, offline bool
	}{
		{"fetch", "touch .git/refs/remotes/origin/main.lock", false, false},
		{"--cacheinfo", `touch "$GIT_INDEX_FILE.lock"`, false, false},
		{"commit-tree", complete, false, false},
		{"--refresh", "touch .git/index.lock", true, true},
		{"--dry-run", "touch .git/index.lock", true, true},
		{"'checkout --quiet'", nothing, true, true},
		{"'checkout --quiet'", "touch .git/index.lock .git/HEAD.lock .git/refs/heads/main.lock", true, true},
		{"'checkout --quiet'", "ln .git/rotatord/move .git/index.lock; mkdir .rotatord-stage; touch .rotatord-stage/x.tf", true, true}, // as the first release left it
		{"'checkout --quiet'", complete, true, true},
	} {
		for name, written := range map[string]bool{"online": tc.online, "offline": tc.offline} {
			t.Run(name+" "+tc.during, func(t *testing.T) {
				l := newLab(t)
				plug := func() {}
				if name == "offline" {
					plug = l.unplug()
				}
				l.killDuring(urgent, tc.during, tc.lastAct)
				must(l.db.Read()) // the file is whole even now
				plug()

				must(l.db.Sync(t.Context()))
				if !written {
					l.holds(valuesA)
					ok(t, l.db.Write(t.Context(), urgent))
				}
				l.settled(valuesB)
				same(t, l.remote.subjects(), "Bring a back\nStart")
				l.ours.git("commit", "-q", "--allow-empty", "-m", "No lock is left")
			})
		}
	}
}

func TestRecoveryKeepsAnEditMadeAfterTheKill(t *testing.T) {
	for _, during := range []string{"--refresh", "'checkout --quiet'"} {
		t.Run(during, func(t *testing.T) {
			l := newLab(t)
			l.killDuring(stage, during, "true")
			mine := l.ours.read(varsFile) + "# mine\n"
			l.ours.write(varsFile, mine)

			fails[*RefusalError](t, errOf(l.db.Sync(t.Context())), varsFile)
			same(t, l.ours.read(varsFile), mine)
		})
	}
}

func TestRecoveryLeavesSomebodyElsesIndexLock(t *testing.T) {
	l := newLab(t)
	l.killDuring(stage, "'checkout --quiet'", "true")
	lock, later := l.ours.path(".git/index.lock"), time.Now().Add(time.Hour)
	l.ours.write(".git/index.lock", "")
	ok(t, os.Chtimes(lock, later, later))

	fails[*RefusalError](t, errOf(l.db.Sync(t.Context())), "another git command holds")
	ok(t, os.Remove(lock))
	must(l.db.Sync(t.Context()))
	l.settled(valuesB)
}

// This is what git leaves when it is killed between files, and why the variables are not left to it.
func TestRecoveryFinishesFilesThatGitHadBegun(t *testing.T) {
	l := newLab(t)
	for _, name := range []string{"infra/main.tf", "infra/new.tf", "infra/other.tf"} {
		l.colleague.write(name, "# theirs, in full\n")
	}
	l.colleague.write(varsFile, varsText+"# theirs\n")
	l.colleague.publish("Theirs")
	ok(t, os.Chmod(l.ours.path(varsFile), 0o600))
	l.killDuring(stage, "'checkout --quiet'", "touch .git/index.lock; rm infra/main.tf; printf '# the' >infra/new.tf")
	same(t, l.ours.read(varsFile), varsText+"# theirs\n")

	must(l.db.Sync(t.Context()))
	l.settled(valuesA)
	same(t, l.ours.read("infra/new.tf"), "# theirs, in full\n")
	same(t, must(os.Stat(l.ours.path(varsFile))).Mode().Perm(), 0o600)
}
