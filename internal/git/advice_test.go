package git

import (
	"fmt"
	"os/exec"
	"regexp"
	"testing"
)

var offered = regexp.MustCompile("`(git [^`]*)`")

func TestOfferedCommandsWorkInAnyFolder(t *testing.T) {
	for name, then := range map[string][][]string{
		"edits":          nil,
		"commits":        {{"commit", "-qam", "Mine"}},
		"another branch": {{"switch", "-qc", "other"}, {"commit", "-qam", "Mine"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.ours.write("infra/main.tf", "# mine\n")
			for _, args := range then {
				l.ours.git(args...)
			}
			for _, command := range offered.FindAllStringSubmatch(fmt.Sprint(errOf(l.db.Sync(t.Context()))), -1) {
				paste := exec.Command("sh", "-c", command[1])
				paste.Dir = t.TempDir()
				ok(t, paste.Run())
			}
			ok(t, errOf(l.db.Sync(t.Context())))
			same(t, l.ours.git("log", "--all", "--format=%h", "-1", "-S# mine") != "" || l.ours.git("stash", "list") != "", true)
		})
	}
}

func TestNoCommandIsOfferedThatDropsAnEditOfTheAMIs(t *testing.T) {
	l := newLab(t)
	l.ours.write(varsFile, l.ours.read(varsFile)+"# mine\n")
	for _, cause := range []string{"uncommitted changes", "commits that"} {
		err := errOf(l.db.Sync(t.Context()))
		fails[*RefusalError](t, err, cause)
		same(t, offered.FindString(err.Error()), "")
		l.ours.git("commit", "--allow-empty", "-qam", "Mine")
	}
}
