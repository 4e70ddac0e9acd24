package git

import "testing"

func TestSurveyTellsWhatSyncWouldMeet(t *testing.T) {
	l := newLab(t)
	ctx := t.Context()
	ok(t, l.db.Survey(ctx))

	plug := l.unplug()
	fails[*RemoteError](t, l.db.Survey(ctx), "branch main of remote origin")
	ok(t, l.db.Write(ctx, urgent))
	plug()
	ok(t, l.db.Survey(ctx)) // rotatord's own commit waits for its push
	must(l.db.Sync(ctx))

	before := l.ours.head()
	l.colleague.git("pull", "-q", "origin", "main")
	l.colleague.write("infra/main.tf", "# theirs\n")
	l.colleague.publish("Change")
	fails[*BehindError](t, l.db.Survey(ctx), "is behind origin/main")
	same(t, l.ours.git("rev-parse", "main", "origin/main"), before+"\n"+before)
	same(t, must(l.db.Sync(ctx)), true)

	l.ours.write("infra/main.tf", "# half done\n")
	fails[*RefusalError](t, l.db.Survey(ctx), "uncommitted changes to infra/main.tf")
	l.ours.commit("Mine")
	fails[*RefusalError](t, l.db.Survey(ctx), "commits that origin/main lacks")

	l.remote.git("branch", "-m", "main", "trunk")
	is(t, l.db.Survey(ctx), errNoBranch)
}
