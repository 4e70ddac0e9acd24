package git

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/tfvars"
)

func TestWritePublishesOneCommitWithItsMessageAsGiven(t *testing.T) {
	l := newLab(t)
	ok(t, os.Chmod(l.ours.path(varsFile), 0o600))
	edit := stage
	edit.Message = "--amend $(touch x) `a[\"b\"]`\n\n# not a comment\nünïcode"
	ok(t, l.db.Write(t.Context(), edit))

	l.settled(valuesB)
	same(t, l.remote.git("log", "-1", "--format=%an: %B", "main"), "rotatord: "+edit.Message)
	same(t, l.ours.read(varsFile), string(must(l.db.file.Render([]byte(varsText), valuesB))))
	same(t, must(os.Stat(l.ours.path(varsFile))).Mode(), 0o600)
	same(t, must(l.db.Sync(t.Context())), false)

	is(t, l.db.Write(t.Context(), stage), tfvars.ErrStale)
	ok(t, l.db.Write(t.Context(), tfvars.Edit{From: valuesB, To: valuesB}))
	same(t, l.remote.git("rev-list", "--count", "main"), "2")
}

func TestWriteHonoursIdentityAndSigning(t *testing.T) {
	l := newLab(t)
	l.ours.git("config", "user.name", "Ops")
	l.ours.git("config", "user.email", "ops@example.com")
	l.ours.git("config", "commit.gpgSign", "yes")
	l.ours.git("config", "gpg.program", "false")
	fails[*commandError](t, l.db.Write(t.Context(), stage), "failed to sign")
	l.settled(valuesA)

	// A member does not wait for the key, and nothing unsigned is pushed.
	ok(t, l.db.Write(t.Context(), urgent))
	l.holds(valuesB)
	same(t, l.remote.subjects(), "Start")

	l.ours.git("config", "gpg.program", l.ours.script(".git/sign", `cat >/dev/null
printf '\n[GNUPG:] SIG_CREATED D\n' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\n-----END PGP SIGNATURE-----\n'`))
	must(l.db.Sync(t.Context()))
	l.settled(valuesB)
	commit := l.remote.git("cat-file", "commit", "main")
	same(t, strings.Contains(commit, "\ngpgsig ") && strings.Contains(commit, "author Ops <ops@example.com>"), true)
}

func TestARejectedPushLeavesNothingBehind(t *testing.T) {
	l := newLab(t)
	l.colleague.write("infra/main.tf", "# theirs\n")
	l.colleague.commit("Theirs")
	l.aroundPush(`git -C ../colleague push -q origin main; exec git receive-pack "$@"`)

	is(t, l.db.Write(t.Context(), stage), tfvars.ErrStale)
	l.settled(valuesA)
	same(t, must(l.db.Sync(t.Context())), true) // Terraform may need an init
	ok(t, l.db.Write(t.Context(), stage))
	same(t, l.remote.subjects(), "Stage db\nTheirs\nStart")
}

func TestARefusingRemote(t *testing.T) {
	l := newLab(t)
	hook := l.remote.script("hooks/pre-receive", "echo 'main is protected'; exit 1")
	fails[*RemoteError](t, l.db.Write(t.Context(), stage), "main is protected")
	l.settled(valuesA)

	ok(t, l.db.Write(t.Context(), urgent))
	l.holds(valuesB)
	next := tfvars.Edit{From: valuesB, To: valuesC, Message: "Next"}
	fails[*RemoteError](t, l.db.Write(t.Context(), next), "main is protected")
	l.holds(valuesB)

	ok(t, os.Remove(hook))
	ok(t, l.db.Write(t.Context(), next))
	l.settled(valuesC)
	same(t, l.remote.subjects(), "Next\nBring a back\nStart")
}

func TestAPushWhoseAnswerWasLostIsRecognised(t *testing.T) {
	l := newLab(t)
	l.aroundPush(`git receive-pack "$@"; exit 1`)
	ok(t, l.db.Write(t.Context(), stage))
	l.settled(valuesB)
}

func TestAnUrgentEditSupersedesAPushThatSeemedToFail(t *testing.T) {
	l := newLab(t)
	l.aroundPush(`git receive-pack "$@"; mv "$1" "$1.away"; exit 1`)
	fails[*RemoteError](t, l.db.Write(t.Context(), stage), "git push")
	l.holds(valuesA)
	ok(t, l.db.Write(t.Context(), tfvars.Edit{From: valuesA, To: valuesC, Message: "Back", Urgent: true}))

	ok(t, os.Rename(l.remote.dir+".away", l.remote.dir))
	l.ours.git("config", "--unset", "remote.origin.receivepack")
	must(l.db.Sync(t.Context()))
	l.settled(valuesC)
	same(t, l.remote.subjects(), "Back\nStage db\nStart")
}

func TestASilentRemoteTimesOut(t *testing.T) {
	l := newLab(t)
	l.ours.git("config", "remote.origin.uploadpack", "sleep 600 #")
	l.db.limits.remote, l.db.limits.urgent = 100*time.Millisecond, 100*time.Millisecond
	fails[*RemoteError](t, l.db.Write(t.Context(), stage), "no answer within 100ms")
	ok(t, l.db.Write(t.Context(), urgent))
	l.holds(valuesB)
}

func TestAnUrgentEditKeepsAPersonsUncommittedWork(t *testing.T) {
	l := newLab(t)
	l.ours.write("infra/main.tf", "# staged\n")
	l.ours.git("add", "infra/main.tf")
	ok(t, l.db.Write(t.Context(), urgent))
	same(t, l.ours.git("status", "--porcelain"), "M  infra/main.tf")
	same(t, l.ours.git("show", "--name-only", "--format="), varsFile)

	l.ours.write(varsFile, l.ours.read(varsFile)+"# mine\n")
	ok(t, l.db.Write(t.Context(), tfvars.Edit{From: valuesB, To: valuesC, Urgent: true}))
	l.holds(valuesC)
	same(t, strings.HasSuffix(l.ours.read(varsFile), "# mine\n"), true)
	same(t, l.ours.subjects(), "Bring a back\nStart")
}

func TestCredentialsStayOutOfErrorsAndNothingPrompts(t *testing.T) {
	l := newLab(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, sent := r.BasicAuth(); sent && password != "" {
			http.Error(w, "bad token "+password, http.StatusForbidden)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	host := server.Listener.Addr().String()

	for url, text := range map[string]string{
		"http://ops:hunter2@" + host + "/r":   "bad token ***",
		"http://hunter2@" + host + "/r":       "git fetch",
		"http://" + host + "/r?token=hunter2": "terminal prompts disabled",
	} {
		l.ours.git("remote", "set-url", "origin", url)
		err := l.db.Write(t.Context(), stage)
		fails[*RemoteError](t, err, text)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the secret is in %q", err)
		}
	}
}

func TestALinkedFileIsEditedWhereItIs(t *testing.T) {
	l := newLab(t)
	link := l.colleague.path("linked.tfvars")
	ok(t, os.Symlink(varsFile, link))
	l.colleague.publish("Link")
	must(l.db.Sync(t.Context()))

	ok(t, repoAt(l.ours.path("linked.tfvars"), "db").Write(t.Context(), stage))
	l.settled(valuesB)
	same(t, must(os.Lstat(l.ours.path("linked.tfvars"))).Mode().Type(), fs.ModeSymlink)
}

func TestLineEndsSurviveGitsConversion(t *testing.T) {
	crlf := strings.ReplaceAll(varsText, "\n", "\r\n")
	for name, tc := range map[string]struct{ attributes, committed string }{
		"converted on checkout": {"* text eol=crlf", varsText},
		"committed with CRLF":   {"* text=auto", crlf},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.colleague.write(varsFile, tc.committed+"#")
			l.colleague.publish("Line ends")
			l.ours.write(".git/info/attributes", tc.attributes)
			must(l.db.Sync(t.Context()))

			ok(t, l.db.Write(t.Context(), tfvars.Edit{From: valuesA, To: valuesC}))
			l.settled(valuesC)
			same(t, l.ours.read(varsFile), strings.Replace(crlf, valuesA.New, valuesC.New, 1)+"#")
			same(t, l.remote.git("show", "--numstat", "--format=", "main"), "1\t1\t"+varsFile)
		})
	}
}

func TestFleetsShareACheckoutAndAFile(t *testing.T) {
	l := newLab(t)
	web := repoAt(l.ours.path(varsFile), "web")
	var wg sync.WaitGroup
	for _, r := range []*Repo{l.db, web} {
		wg.Go(func() {
			ctx := t.Context()
			if err := errors.Join(r.Write(ctx, stage), errOf(r.Read()), r.Write(ctx, tfvars.Edit{From: valuesB, To: valuesC})); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	l.settled(valuesC)
	same(t, must(web.Read()).New, valuesC.New)
	same(t, l.remote.git("rev-list", "--count", "main"), "5")

	// What one fleet pulls is news to the other too.
	l.colleague.git("pull", "-q", "origin", "main")
	l.colleague.write("infra/main.tf", "# theirs\n")
	l.colleague.publish("Theirs")
	must(web.Sync(t.Context()))
	is(t, l.db.Write(t.Context(), tfvars.Edit{From: valuesC, To: valuesA}), tfvars.ErrStale)
	same(t, must(l.db.Sync(t.Context())), true)
}

func TestProposeOffersABranchAndLeavesTheCheckout(t *testing.T) {
	l := newLab(t)
	ctx, start := t.Context(), l.ours.head()
	branch := must(l.db.Propose(ctx, stage))
	same(t, branch, "rotatord/db/ami-0000000b")
	same(t, l.remote.git("log", "--format=%s", branch), "Stage db\nStart")
	same(t, l.remote.head(), start)
	l.settled(valuesA)

	c := l.colleague
	c.git("fetch", "-q")
	c.git("switch", "-q", branch)
	c.write("CHANGES", "reviewed")
	c.commit("Review")
	c.git("push", "-q")
	same(t, must(l.db.Propose(ctx, stage)), branch)
	same(t, l.remote.git("log", "--format=%s", branch), "Review\nStage db\nStart")

	c.git("switch", "-q", "main")
	c.git("merge", "-q", "--squash", branch)
	c.publish("Merge")
	is(t, errOf(l.db.Propose(ctx, stage)), tfvars.ErrStale)

	c.git("revert", "--no-commit", "HEAD")
	c.publish("Revert")
	same(t, must(l.db.Propose(ctx, stage)), branch+"-2")
	same(t, l.ours.head(), start)
}

func TestProposeNamesTheBranchThatWasRefused(t *testing.T) {
	l := newLab(t)
	l.remote.script("hooks/pre-receive", "exit 1")
	fails[*RemoteError](t, errOf(l.db.Propose(t.Context(), stage)), "branch rotatord/db/"+valuesB.New)
}
