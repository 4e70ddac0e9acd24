//go:build system

package e2e

import (
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// One installation goes through its whole life, because each batch costs a minute.
func TestSystemService(t *testing.T) {
	f := newSystemFleet(t, spec{Members: "a b", NoDNS: true, IgnoreAMI: true, S3Backend: true})
	s := f.installService()

	for _, step := range []struct {
		shows string
		run   func()
	}{
		{"the schedule rotates the fleet", s.wantScheduledRotation},
		{"a reload of broken settings keeps the old ones", s.wantBrokenSettingsIgnored},
		{"a reload takes new settings", s.wantNewSettingsTaken},
		{"after a crash in mid-batch, systemd restarts the daemon and it finishes the batch", s.wantBatchFinishedAfterCrash},
		{"an upgrade restarts the daemon", s.wantUpgradeToRestart},
		{"wrong settings at the start are not tried again", s.wantNoRestartOnWrongSettings},
		{"removal stops the daemon and keeps its files", s.wantRemovalToKeepFiles},
	} {
		t.Log(step.shows)
		if step.run(); t.Failed() {
			return
		}
	}
	if strings.Contains(s.log(), daemonToken) {
		t.Error("Slack's token is in the journal")
	}
}

func (s *service) wantScheduledRotation() {
	ami := s.f.publish()
	s.untilFinished()
	s.pull()
	s.f.wantRotated(ami)
	s.f.wantMostDown(1)
	s.typeIn("rotatord history").wantExit(0).wantOutput(ami, "schedule")
	// The stand-in for Slack takes only the token that systemd handed over.
	s.until("Slack had heard of the end", func() bool {
		posts := s.daemon.slack.posts()
		return len(posts) > 0 && strings.Contains(posts[len(posts)-1].text, "rotation finished")
	})
}

func (s *service) wantBrokenSettingsIgnored() {
	s.f.edit("rotatord.hcl", `"rollback"`, `"rollbcak"`)
	s.reload(0)
	s.untilLogged(`did you mean \"rollback\"?`)
	s.daemon.untilIdleTicks(2)
	s.f.edit("rotatord.hcl", `"rollbcak"`, `"rollback"`)
}

// wantNewSettingsTaken leaves the fleet without a schedule, so that no tick can do
// the work of a restart, and with b as a bystander.
func (s *service) wantNewSettingsTaken() {
	s.f.edit("rotatord.hcl", "schedule ", "# schedule ")
	s.f.configure(`rollout { skip = ["b"] }`)
	s.reload(1)
	s.daemon.untilMetric(`rotatord_next_run_timestamp_seconds{fleet="db"}`, -1)
	s.daemon.untilMetric(daemonRunning, 0)
}

func (s *service) wantBatchFinishedAfterCrash() {
	ami, bystander := s.f.publish(), s.f.member("b")
	// The old instance is gone, Terraform has the state's lock, and it never hears of the new instance.
	launch := s.f.Proxy.HoldAfter(s.t.Context(), proxy.Action("RunInstances").And(proxy.By(proxy.Terraform)))
	s.start(systemUser, "rotate now --yes").reach(launch)
	crashed := s.show("MainPID")
	s.sh("kill -KILL %s", crashed)
	s.untilRestarted(crashed)
	launch.Drop()
	equal(s.t, "the number of restarts", s.show("NRestarts"), "1")

	s.untilFinished()
	s.pull()
	s.f.wantAMI(ami, "a")
	equal(s.t, "the instance of b", s.f.member("b").ID, bystander.ID)
	s.f.wantSettled()
	s.f.wantMostDown(1)
	s.typeIn("sudo journalctl -u rotatord").wantExit(0).wantOutput("status=9/KILL", "releasing state lock")
}

func (s *service) wantUpgradeToRestart() {
	old := s.show("MainPID")
	s.typeIn("sudo dpkg --install dist/*.deb").wantExit(0)
	s.untilRestarted(old)
	s.typeIn("rotatord status").wantExit(0).wantOutput(s.f.member("a").ID)
}

func (s *service) wantNoRestartOnWrongSettings() {
	s.f.edit("rotatord.hcl", `"rollback"`, `"rollbcak"`)
	s.saveSettings()
	s.typeIn("sudo systemctl restart rotatord").wantExit(1)
	// A unit that waits for its restart is in auto-restart instead.
	equal(s.t, "the unit's state and exit code", s.show("SubState")+", "+s.show("ExecMainStatus"), "failed, 2")

	s.f.edit("rotatord.hcl", `"rollbcak"`, `"rollback"`)
	s.saveSettings()
	s.typeIn("sudo systemctl start rotatord").wantExit(0)
}

func (s *service) wantRemovalToKeepFiles() {
	pid := s.show("MainPID")
	s.typeIn("sudo apt remove --yes rotatord").wantExit(0)
	s.sh("test ! -e /proc/%s", pid)
	equal(s.t, "the unit's state", s.show("LoadState")+", "+s.show("ActiveState"), "not-found, inactive")
	equal(s.t, "the links to the unit", s.sh("find /etc/systemd -name 'rotatord*'"), "")
	equal(s.t, "the owner of the checkout", s.sh("stat --format=%%U /var/lib/rotatord/infra/terraform.tfvars"), "rotatord")
	s.sh("test -s /etc/rotatord/rotatord.hcl")
}

func (s *service) saveSettings() {
	s.t.Helper()
	s.typeIn("sudoedit /etc/rotatord/rotatord.hcl").wantExit(0)
}

// reload asserts that the same process reads the settings again, and what its metric says of them.
func (s *service) reload(loaded float64) {
	s.t.Helper()
	pid := s.show("MainPID")
	s.saveSettings()
	s.typeIn("sudo systemctl reload rotatord").wantExit(0)
	s.daemon.untilMetric("rotatord_settings_loaded", loaded)
	s.until("the unit was active", func() bool { return s.show("ActiveState") == "active" })
	equal(s.t, "the main process after a reload", s.show("MainPID"), pid)
}

func (s *service) untilRestarted(oldPID string) {
	s.t.Helper()
	s.until("systemd had restarted the daemon", func() bool {
		if s.show("MainPID") == oldPID {
			return false
		}
		state := s.show("SubState")
		if state == "failed" {
			s.t.Fatal("systemd has given the daemon up")
		}
		return state == "running"
	})
}

// untilFinished waits for this daemon's first rotation, and ends the test on a run that goes wrong.
func (s *service) untilFinished() {
	s.t.Helper()
	s.until("a rotation had finished", func() bool {
		for _, outcome := range []string{"failed", "refused", "halted", "rolled-back"} {
			if s.daemon.metric(`rotatord_runs_total{fleet="db",outcome="`+outcome+`"}`) > 0 {
				s.t.Fatalf("a run's outcome is %s", outcome)
			}
		}
		return s.daemon.metric(daemonFinished) == 1
	})
}

// pull brings the service's commits into the fleet's folder, where the plan must be empty.
func (s *service) pull() {
	s.t.Helper()
	s.f.git("pull", "--ff-only", "origin", "main")
}
