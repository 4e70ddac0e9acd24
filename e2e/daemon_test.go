package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

const (
	daemonIdleTicks = `rotatord_runs_total{fleet="db",outcome="up-to-date"}`
	daemonFinished  = `rotatord_runs_total{fleet="db",outcome="finished"}`
	daemonRunning   = `rotatord_running{fleet="db"}`
)

// One fleet goes through a service's whole life, because each rotation costs a minute of CPU.
func TestDaemonRotatesOnScheduleAndOnRequest(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true})
	slack := newDaemonSlack(t)
	f.merge("rotatord.hcl", fmt.Sprintf(`metrics_listen = "127.0.0.1:0"
slack {
  token_file = "${credentials}/slack"
  channel    = %q
  api_url    = %q
}`, daemonChannel, slack.URL))
	f.configure(`schedule = "@every 2s"`)

	d := f.startDaemon(slack)
	d.wantHealth(http.StatusOK)
	d.untilNotified("WATCHDOG=1")
	d.wantIdleTicks()
	equal(t, "the number of posts before any image is new", len(slack.posts()), 0)

	first := f.publish()
	d.wantScheduledRotation(first)
	d.wantIdleTicks()
	d.wantBadSettingsIgnored()

	// From here on only a request starts a rotation.
	f.write("rotatord.hcl", regexp.MustCompile(`schedule +=.*`).ReplaceAllString(f.read("rotatord.hcl"), ""))
	noError(t, d.Signal(syscall.SIGHUP))
	d.untilMetric("rotatord_settings_loaded", 1)
	d.untilMetric(daemonRunning, 0)
	second := f.publish()
	launching := f.Proxy.HoldBefore(t.Context(), proxy.Action("RunInstances"))
	d.wantRunToOutliveItsClient()
	d.wantStopToFinishTheApply(launching, second)

	restarted := f.startDaemon(slack)
	restarted.untilMetric(daemonFinished, 1)
	restarted.untilMetric(daemonRunning, 0)
	restarted.wantThread(first, second, "rotation started", "rotation interrupted", "rotation resumed", "batch 1 done", "rotation finished")
	restarted.wantReports(first, second)
	noError(t, restarted.Signal(syscall.SIGTERM))
	restarted.wantCleanExit()

	f.wantRotated(second)
	equal(t, "the number of launches", len(f.calls().Where(proxy.Action("RunInstances"))), 2)
	f.wantTokenNowhere(d.Output(), restarted.Output())
}

// wantIdleTicks watches some ticks that have nothing to do.
func (d *daemonProcess) wantIdleTicks() {
	d.t.Helper()
	// The first tick may have to read the state.
	d.untilIdleTicks(1)
	ticks, posts, logged := d.metric(daemonIdleTicks), len(d.slack.posts()), d.Output()
	before := len(d.f.Proxy.Calls())

	d.untilIdleTicks(3)

	calls := d.f.Proxy.Calls()[before:]
	ticks = d.metric(daemonIdleTicks) - ticks + 1 // One more may be under way.
	if len(calls) == 0 || len(calls) > 4*int(ticks) || len(calls.Where(proxy.By(proxy.Terraform))) > 0 {
		d.t.Errorf("%v idle ticks must each look, with at most 4 calls and no Terraform; they made:\n%s", ticks, calls)
	}
	equal(d.t, "the number of posts after idle ticks", len(d.slack.posts()), posts)
	equal(d.t, "what idle ticks logged", strings.TrimPrefix(d.Output(), logged), "")
}

func (d *daemonProcess) wantScheduledRotation(ami string) {
	d.t.Helper()
	d.untilMetric(daemonFinished, 1)
	d.f.wantAMI(ami)
	d.f.wantSameVolumes()
	d.wantThread(d.f.firstAMI, ami, "rotation started", "batch 1 done", "rotation finished")
	if news := d.slack.posts()[0]; !strings.Contains(news.text, "new image") || !strings.Contains(news.text, ami) {
		d.t.Errorf("the first post does not announce %s: %+v", ami, news)
	}
	d.untilNotified("STATUS=Fleets: 1; running: db")

	d.untilMetric(`rotatord_members_behind{fleet="db"}`, 0)
	equal(d.t, "rotatord_members", d.metric(`rotatord_members{fleet="db"}`), 1)
	for _, series := range []string{
		`rotatord_oldest_ami_age_seconds{fleet="db"}`,
		`rotatord_last_success_timestamp_seconds{fleet="db"}`,
		`rotatord_next_run_timestamp_seconds{fleet="db"}`,
		`rotatord_member_out_seconds{fleet="db",member="a"}`,
		`rotatord_member_gap_seconds{fleet="db",member="a"}`,
		`rotatord_step_duration_seconds_sum{fleet="db",step="apply"}`,
	} {
		if d.metric(series) <= 0 {
			d.t.Errorf("%s is missing or zero", series)
		}
	}
}

// wantThread asserts that a rotation has one message, which now says that it has
// finished, and that the replies to it tell these things in order.
func (d *daemonProcess) wantThread(from, to string, headlines ...string) {
	d.t.Helper()
	images := fmt.Sprintf("From `%s` to `%s`", from, to)
	var message daemonPost
	var replies []string
	d.until("Slack has heard of the end", func() bool {
		message, replies = daemonPost{}, nil
		for _, p := range d.slack.posts() {
			switch {
			case !strings.Contains(p.text, images) || strings.Contains(p.text, "new image"):
			case p.thread == "" && message.ts == "":
				message = p
			case p.thread == message.ts:
				replies = append(replies, p.text)
			default:
				d.t.Fatalf("a post is outside its rotation's thread: %+v", p)
			}
		}
		return slices.ContainsFunc(replies, func(text string) bool { return strings.Contains(text, "rotation finished") })
	})
	if !strings.Contains(message.text, "rotation finished") || !strings.Contains(message.text, "1 of 1 members moved") {
		d.t.Errorf("the rotation's message was not updated to its end:\n%s", message.text)
	}
	replies = slices.DeleteFunc(replies, func(text string) bool { return strings.HasPrefix(text, ":warning:") })
	if !slices.EqualFunc(replies, headlines, strings.Contains) {
		d.t.Errorf("the thread should tell %q, and has:\n%s", headlines, strings.Join(replies, "\n\n"))
	}
	if row := fmt.Sprintf("a  %s → %s  out ", from, to); !strings.Contains(strings.Join(replies, "\n"), row) {
		d.t.Errorf("no reply has the member's row %q", row)
	}
}

func (d *daemonProcess) wantBadSettingsIgnored() {
	d.t.Helper()
	d.f.edit("rotatord.hcl", `"replace"`, `"replaec"`)
	noError(d.t, d.Signal(syscall.SIGHUP))
	d.untilNotified("RELOADING=1")
	d.untilOutput("reload failed; the old settings stay in use")
	d.untilOutput(`did you mean \"replace\"?`)
	d.untilMetric("rotatord_settings_loaded", 0)
	d.untilIdleTicks(2)
	d.wantHealth(http.StatusOK)
	d.f.edit("rotatord.hcl", `"replaec"`, `"replace"`)
}

// wantRunToOutliveItsClient kills the client while its run still only plans, when
// nothing would oblige the daemon to go on.
func (d *daemonProcess) wantRunToOutliveItsClient() {
	d.t.Helper()
	planning := d.f.Proxy.HoldBefore(d.t.Context(), proxy.By(proxy.Terraform))
	stopping := d.f.Proxy.HoldBefore(d.t.Context(), proxy.Action("StopInstances"))
	client := d.operator("now", "--yes")
	client.reach(planning)
	client.Kill()
	planning.Release()

	d.reach(stopping)
	d.operator("now", "--yes").wait().wantExit(4).wantOutput("busy")
	d.operator("status").wait().wantExit(0).wantOutput(d.f.member("a").ID)
	equal(d.t, "rotatord_running", d.metric(daemonRunning), 1)
	stopping.Release()
}

// wantStopToFinishTheApply sends SIGTERM while the member has no instance.
func (d *daemonProcess) wantStopToFinishTheApply(launching *proxy.Hold, ami string) {
	d.t.Helper()
	d.reach(launching)
	noError(d.t, d.Signal(syscall.SIGTERM))
	d.untilNotified("EXTEND_TIMEOUT_USEC=120000000")
	d.wantHealth(http.StatusServiceUnavailable)
	launching.Release()
	d.wantCleanExit()
	d.f.wantAMI(ami)
	d.f.wantSameVolumes()
}

func (d *daemonProcess) wantCleanExit() {
	d.t.Helper()
	d.wait().wantExit(0)
	d.untilNotified("STOPPING=1")
	if d.f.exists(".rotatord/control.sock") {
		d.t.Error("the daemon left its socket behind")
	}
}

func (d *daemonProcess) wantReports(first, second string) {
	d.t.Helper()
	me := must(user.Current())(d.t).Username
	d.operator("now", "--yes").wait().wantExit(0).wantOutput("no member has to move to " + second)
	d.operator("status").wait().wantExit(0).wantOutput(second, d.f.member("a").ID)
	d.operator("history").wait().wantExit(0).wantOutput("schedule", me)

	var reports []struct{ Rotations []journal.Entry }
	noError(d.t, json.Unmarshal([]byte(d.operator("history", "--json").wait().wantExit(0).Stdout), &reports))
	var got []string
	for _, report := range reports {
		for _, r := range report.Rotations {
			got = append(got, fmt.Sprint(r.Target, " ", r.Outcome, " by ", r.By))
		}
	}
	equal(d.t, "the history", strings.Join(got, "; "), first+" finished by schedule; "+second+" finished by "+me)
}

func (f *fleet) wantTokenNowhere(logs ...string) {
	f.t.Helper()
	if strings.Contains(strings.Join(logs, ""), daemonToken) {
		f.t.Error("Slack's token is in the log")
	}
	noError(f.t, filepath.WalkDir(f.path(".rotatord"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(string(must(os.ReadFile(path))(f.t)), daemonToken) {
			f.t.Errorf("Slack's token is in %s", path)
		}
		return err
	}))
}
