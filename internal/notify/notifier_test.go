package notify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
)

func during(kind event.Kind) event.Event {
	return event.Event{
		Kind: kind, Fleet: "db", Rotation: "r1", By: "schedule", Target: "ami-new", Previous: "ami-old",
		Batch: 1, Done: 1, Total: 3, Took: 95 * time.Second,
		Members: []journal.Rotated{{Key: "a", FromAMI: "ami-old", ToAMI: "ami-new", Out: time.Minute, Gap: 2 * time.Second}},
	}
}

func end(outcome journal.Outcome) event.Event {
	e := during(event.Ended)
	e.Outcome, e.Next = outcome, "rotate resume db"
	return e
}

// tick is a run that ended before a rotation began.
func tick(outcome journal.Outcome, message string, findings ...string) event.Event {
	e := event.Event{Kind: event.Ended, Fleet: "db", Target: "ami-new", Outcome: outcome, Message: message}
	for _, name := range findings {
		e.Findings = append(e.Findings, guard.Finding{Name: name, Cause: name, Fix: "mend it"})
	}
	return e
}

var newImage = event.Event{Kind: event.NewImage, Fleet: "db", Target: "ami-new", Previous: "ami-old"}

func retirement(days int, urgent bool) event.Event {
	return event.Event{
		Kind: event.Scheduled, Fleet: "db", Urgent: urgent, Message: "EC2 retires the host of a.", Next: "rotate replace db --member a",
		Notice: &journal.Notice{Member: "a", Instance: "i-1", Code: "instance-retirement", NotBefore: time.Date(2026, 3, days, 4, 0, 0, 0, time.UTC)},
	}
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func wantPosts(t *testing.T, got []request, headlines ...string) {
	t.Helper()
	if len(got) != len(headlines) {
		t.Fatalf("want %q, got %+v", headlines, got)
	}
	for i, headline := range headlines {
		wantAll(t, got[i].text, headline)
	}
}

func TestWebhookTellsARotationInAFewPosts(t *testing.T) {
	got := newSlack(t, false).process(newImage, during(event.Started), during(event.StepStarted), during(event.Waiting),
		during(event.StepDone), during(event.Warning), during(event.BatchDone), end(journal.Finished))
	wantPosts(t, got, "new image", "rotation started", "batch 1 done", "rotation finished")
	wantAll(t, got[3].text, "From `ami-old` to `ami-new`", "1 of 3 members", "took 1m35s", "out 1m0s, gap 2s", "Next: `rotate resume db`")
}

func TestBotKeepsOneMessageAcrossProcesses(t *testing.T) {
	s := newSlack(t, true)
	s.process(during(event.Started), end(journal.NeedsApproval))
	s.setSecret("renewed")
	got := s.process(during(event.Resumed), end(journal.Finished))
	wantPosts(t, got, "rotating", "started", "approval needed", "approval needed", "rotating", "resumed", "finished", "finished")
	for i := range got {
		got[i].text = ""
	}
	want := []request{
		{method: "chat.postMessage", channel: "#ops", token: secret},
		{method: "chat.postMessage", channel: "C1", thread: "1.0", token: secret},
		{method: "chat.update", channel: "C1", ts: "1.0", token: secret},
		{method: "chat.postMessage", channel: "C1", thread: "1.0", token: secret, broadcast: true},
		{method: "chat.update", channel: "C1", ts: "1.0", token: "renewed"},
		{method: "chat.postMessage", channel: "C1", thread: "1.0", token: "renewed"},
		{method: "chat.update", channel: "C1", ts: "1.0", token: "renewed"},
		{method: "chat.postMessage", channel: "C1", thread: "1.0", token: "renewed"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAWarningGoesInTheThreadOnce(t *testing.T) {
	got := newSlack(t, true).process(end(journal.Paused), during(event.Warning), during(event.Warning))
	if wantPosts(t, got, "paused", "paused", "warning"); got[2].thread != "1.0" {
		t.Errorf("got %+v", got[2])
	}
}

func TestADeletedMessageIsPostedAgain(t *testing.T) {
	s := newSlack(t, true)
	s.process(during(event.Started))
	s.failNext(notOK("message_not_found"))
	got := s.process(end(journal.Halted))[2:]
	wantPosts(t, got, "halted", "halted")
	if got[0].thread != "" || got[1].thread != "3.0" {
		t.Errorf("want a new message and a reply to it, got %+v", got)
	}
}

func TestWhatRepeatsIsSaidOnce(t *testing.T) {
	refused := tick(journal.Refused, "", "inline-disk")
	for name, c := range map[string]struct {
		events []event.Event
		want   []string
	}{
		"nothing to do": {[]event.Event{
			tick(journal.UpToDate, ""), tick(journal.Busy, ""), tick(journal.AwaitsPerson, ""),
			tick(journal.Paused, ""), tick(journal.Declined, ""), tick(journal.Interrupted, ""),
		}, nil},
		"refused image":   {[]event.Event{newImage, refused, newImage, refused}, []string{"new image", "inline-disk"}},
		"another finding": {[]event.Event{refused, tick(journal.Refused, "", "spot")}, []string{"inline-disk", "spot"}},
		"a lost journal": {[]event.Event{
			tick(journal.AwaitsPerson, "", "journal-lost"), tick(journal.AwaitsPerson, "", "journal-lost"),
		}, []string{"journal-lost"}},
		"a failure between refusals": {
			[]event.Event{refused, tick(journal.Failed, "throttled"), refused}, []string{"refused", "throttled"},
		},
		"failures until mended": {[]event.Event{
			tick(journal.Failed, "request 1"), tick(journal.Failed, "request 2"), tick(journal.UpToDate, ""), tick(journal.Failed, "request 3"),
		}, []string{"request 1", "request 3"}},
		"retries of a rotation": {[]event.Event{
			end(journal.Failed), during(event.Resumed), end(journal.Failed), during(event.Resumed), during(event.BatchDone), end(journal.Failed),
		}, []string{"failed", "done", "failed"}},
		"holds": {[]event.Event{
			end(journal.NeedsApproval), end(journal.NeedsApproval), end(journal.Paused), tick(journal.Busy, ""), end(journal.Paused),
			tick(journal.InReview, ""), tick(journal.InReview, ""), tick(journal.OutsideWindow, "in 2h"), tick(journal.OutsideWindow, "in 1h"),
		}, []string{"approval", "paused", "review", "window"}},
		"scheduled events": {[]event.Event{
			retirement(1, false), retirement(2, false), tick(journal.UpToDate, ""), during(event.Started), retirement(1, false), retirement(2, false),
		}, []string{"`a` (`i-1`): `instance-retirement` from 2026-03-01 04:00 UTC", "2026-03-02", "started"}},
		"a scheduled event that turns urgent": {[]event.Event{
			retirement(1, false), retirement(1, true), retirement(1, true), retirement(1, false), retirement(1, true),
		}, []string{":calendar:", ":rotating_light:", ":rotating_light:"}},
		"a scheduled event between refusals": {
			[]event.Event{refused, retirement(1, false), refused}, []string{"refused", "Next: `rotate replace db --member a`"},
		},
		"a second halt": {
			[]event.Event{end(journal.Halted), during(event.Resumed), end(journal.Halted)}, []string{"halted", "resumed", "halted"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantPosts(t, newSlack(t, false).process(c.events...), c.want...)

			restarted := newSlack(t, false)
			for _, e := range c.events {
				restarted.process(e)
			}
			wantPosts(t, restarted.process(), c.want...)
		})
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	for _, bot := range []bool{false, true} {
		s := newSlack(t, bot)
		s.failNext(status(http.StatusTooManyRequests, "37"), status(http.StatusBadGateway, ""), status(http.StatusTooManyRequests, ""))
		wantPosts(t, s.process(newImage), "new image")
		if want := []time.Duration{37 * time.Second, 4 * time.Second, 8 * time.Second}; !slices.Equal(s.waits, want) {
			t.Errorf("bot %t: waited %v, want %v", bot, s.waits, want)
		}
	}
}

func TestWhatSlackRefusedIsLoggedAndSaidOnTheNextTick(t *testing.T) {
	s := newSlack(t, true)
	refused := tick(journal.Refused, "", "spot")
	s.failNext(notOK("not_in_channel"))
	wantPosts(t, s.process(refused))
	wantAll(t, s.logged(), "Slack answers not_in_channel")
	wantPosts(t, s.process(refused), "refused")
}

func TestAScheduledEventThatSlackRefusedIsSaidOnTheNextTick(t *testing.T) {
	s := newSlack(t, true)
	s.failNext(notOK("not_in_channel"))
	wantPosts(t, s.process(retirement(1, false), retirement(1, false)), "has scheduled")
	s.failNext(notOK("not_in_channel"))
	wantPosts(t, s.process(retirement(1, true), retirement(1, true)), "has scheduled", "needs a person")
}

func TestOnlyTheLatestScheduledEventsAreRemembered(t *testing.T) {
	var m memory
	for days := range maxNotices + 1 {
		m, _ = m.hear(retirement(days, false))
	}
	if _, news := m.hear(retirement(1, false)); news || len(m.Notices) != maxNotices {
		t.Errorf("%d are remembered, and the second is news again: %t", len(m.Notices), news)
	}
}

func TestAReplacementAndARestoreAreCalledSo(t *testing.T) {
	of := func(purpose journal.Purpose, reason journal.Reason, e event.Event) event.Event {
		e.Purpose, e.Target, e.Previous = purpose, "", ""
		e.Members[0].ToAMI, e.Members[0].Reason = e.Members[0].FromAMI, reason
		return e
	}
	got := newSlack(t, true).process(of(journal.ToReplace, journal.ForCode, during(event.Started)), of(journal.ToReplace, journal.ForCode, end(journal.Halted)))
	wantPosts(t, got, "replacing members", "replacement started", "replacement halted", "replacement halted")
	wantAll(t, got[3].text, "1 of 3 members replaced", "a  reason: code  out 1m0s")

	restored := of(journal.ToRestore, journal.ForItsData, end(journal.Finished))
	restored.Situation = []string{"vol-old is kept"}
	got = newSlack(t, true).process(restored)
	wantPosts(t, got, "vol-old is kept", "vol-old is kept")
	wantAll(t, got[0].text, "restore finished", "members restored")
}

func TestSecretsStayOutOfTheLog(t *testing.T) {
	for name, c := range map[string]struct {
		bot     bool
		arrange func(*localSlack)
		want    string
	}{
		"webhook down":    {false, func(s *localSlack) { s.Close() }, "connection refused"},
		"webhook revoked": {false, func(s *localSlack) { s.failNext(status(http.StatusNotFound, "")) }, "404"},
		"no URL":          {false, func(s *localSlack) { s.setSecret("%zz" + secret) }, "does not hold a webhook's URL"},
		"two lines":       {true, func(s *localSlack) { s.setSecret(secret + "\n" + secret) }, "and nothing else"},
		"token echoed":    {true, func(s *localSlack) { s.failNext(notOK("bad " + secret)) }, "bad [secret]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSlack(t, c.bot)
			c.arrange(s)
			s.process(newImage)
			wantAll(t, s.logged(), c.want)
			if strings.Contains(s.logged(), secret) {
				t.Errorf("the secret is in the log: %s", s.logged())
			}
		})
	}
}

func TestAHangingSlackHoldsNobodyUp(t *testing.T) {
	s := newSlack(t, false)
	reached, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	s.failNext(func(http.ResponseWriter, *http.Request) {
		close(reached)
		<-release
	})
	n := New(s.settings, s.log)
	n.Sink(newImage)
	<-reached
	n.Sink(end(journal.Halted))
	for range 2 * maxQueue {
		n.Sink(during(event.BatchDone))
	}
	if len(n.queue) != maxQueue || n.queue[0].Outcome != journal.Halted {
		t.Errorf("want a full queue that has kept the halt, got %d events from %+v", len(n.queue), n.queue[0])
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := n.Close(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Close returned %v", err)
	}
}

func TestForeignTextStaysTextAndFits(t *testing.T) {
	for repeat := 1; repeat < 3000; repeat = repeat*3/2 + 1 {
		text := strings.Repeat("é```<!channel>&\n\xff", repeat)
		e := end(journal.Halted)
		e.Fleet, e.By, e.Target, e.TargetName, e.Previous, e.Message, e.Next = text, text, text, text, "x"+text, text, text
		for i := range 100 {
			e.Members = append(e.Members, journal.Rotated{Key: fmt.Sprint(i, text)})
			e.Findings = append(e.Findings, guard.Finding{Cause: text})
			e.Situation = append(e.Situation, text)
		}
		restore, notice := e, e
		restore.Purpose, notice.Kind, notice.Notice = journal.ToRestore, event.Scheduled, &journal.Notice{Member: text, Instance: text, Code: text}
		for _, got := range []string{report(e), overview(e), overview(restore), report(notice)} {
			bare := strings.NewReplacer("&amp;", "", "&lt;", "", "&gt;", "").Replace(got)
			if strings.ContainsAny(bare, "<>&") || !utf8.ValidString(got) || utf8.RuneCountInString(got) > 4000 {
				t.Fatalf("markup, broken text or too much (%d):\n%s", utf8.RuneCountInString(got), got)
			}
			// Even pieces lie outside code spans and blocks.
			for i, piece := range strings.Split(got, "`") {
				if i%2 == 0 && strings.Contains(piece, "channel") {
					t.Fatalf("text has left its code span:\n%s", got)
				}
			}
		}
	}
}
