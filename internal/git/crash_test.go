package git

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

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
		{"'diff-tree -r -z'", nothing, true, false}, // pushed, or about to be committed locally
		{"'read-tree -m'", `touch "$GIT_INDEX_FILE.lock"`, true, true},
		{"checkout-index", "mkdir .rotatord-stage/infra; echo db_ >.rotatord-stage/" + varsFile, true, true},
		{"--refresh", nothing, true, true},
		{"update-ref", "touch .git/HEAD.lock .git/refs/heads/main.lock", true, true},
		{"update-ref", complete, true, true},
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
	for _, during := range []string{"checkout-index", "--refresh", "update-ref"} {
		t.Run(during, func(t *testing.T) {
			l := newLab(t)
			l.killDuring(stage, during, "true")
			mine := l.ours.read(varsFile) + "# mine\n"
			l.ours.write(varsFile, mine)

			fails[*RefusalError](t, errOf(l.db.Sync(t.Context())), "uncommitted changes to "+varsFile)
			same(t, l.ours.read(varsFile), mine)
		})
	}
}

func TestRecoveryLeavesSomebodyElsesIndexLock(t *testing.T) {
	l := newLab(t)
	l.killDuring(stage, "checkout-index", "true")
	lock := l.ours.path(".git/index.lock")
	same(t, strings.HasPrefix(l.ours.read(".git/index.lock"), "rotatord"), true)
	ok(t, os.Remove(lock))
	l.ours.write(".git/index.lock", "")

	fails[*RefusalError](t, errOf(l.db.Sync(t.Context())), "another git command holds")
	ok(t, os.Remove(lock))
	must(l.db.Sync(t.Context()))
	l.settled(valuesB)
}
