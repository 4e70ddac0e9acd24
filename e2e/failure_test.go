package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// One pass is enough, so that a healthy member on a slow machine cannot run into the short timeout.
const failureHealth = "health {\ntimeout = \"30s\"\npasses = 1\n}"

func TestFailingCanaryIsRolledBack(t *testing.T) {
	f := newFleet(t, spec{Members: "a b c", NoDNS: true})
	f.configure(failureHealth)
	bad := f.publish()
	f.Proxy.FailStatusChecks(bad)
	variables := f.read("terraform.tfvars")

	out := f.rotate("now", "--yes").wantExit(1)
	t.Log(out.Output)

	canary := f.member("a")
	out.wantOutput("a serves on "+canary.ID, canary.Volumes[0]+" is attached to "+canary.ID, "rotate now db --ami "+bad)
	f.wantOrder(call("RunInstances", bad), call("RunInstances", f.firstAMI))
	f.wantOriginal("b", "c")
	f.wantRotated(f.firstAMI)
	f.wantMostDown(1)
	equal(t, "terraform.tfvars", f.read("terraform.tfvars"), variables)
	f.wantRolledBackInHistory(bad, "impaired")

	before := f.snapshot()
	t.Log(f.rotate("now", "--yes").wantExit(0).wantOutput(bad+" was passed over", "rejected").Output)
	f.wantUnchanged(before)
	t.Log(f.rotatord("status").wantExit(0).wantOutput(bad).Output)
}

func TestFailureInTheSecondBatchIsShownUntilItIsRolledBack(t *testing.T) {
	f := newFleet(t, spec{Members: "a b c", NoDNS: true})
	bad := f.publish()
	f.write("quorum.sh", fmt.Sprintf("#!/bin/sh\n[ \"$ROTATORD_MEMBER $ROTATORD_AMI\" != 'b %s' ] || { echo no quorum; exit 1; }\n", bad))
	f.configure(failureHealth, "health {\ncheck \"quorum\" { command = [\"./quorum.sh\"] }\n}")

	t.Log(f.rotate("now", "--yes").wantExit(1).wantOutput("no quorum").Output)

	// Members added from now on get the old AMI, and the pin keeps the canary from being replaced.
	f.wantVariables(f.firstAMI, map[string]string{"a": bad})
	f.wantAMI(bad, "a")
	f.wantAMI(f.firstAMI, "b")
	f.wantOriginal("c")
	f.wantSettled()
	f.wantMostDown(1)
	f.wantRolledBackInHistory(bad, "no quorum")

	status := f.rotatord("status").wantExit(0).wantOutput("a is on "+bad+", which was rejected", "Next: rotate rollback db")
	t.Log(status.Output)
	if strings.Contains(status.Output, "up to date") {
		t.Error("status calls the fleet up to date")
	}
	f.rotatord("status", "--check").wantExit(4)

	f.followStatus()
	f.wantRotated(f.firstAMI)
	// All now lack the patch.
	t.Log(f.rotatord("status", "--check").wantExit(4).wantOutput("lacks a patch").Output)
}

func TestATerminatedMemberIsDownUntilItIsBroughtBack(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true})
	f.rotate("now", "--yes").wantExit(0).wantOutput("up to date")
	f.terminate(f.member("b").ID)

	t.Log(f.rotatord("status", "--check").wantExit(4).wantOutput("1 of 2 members down").Output)
	f.wantRefusal("error member-down", "rotate replace db --member b")

	f.followStatus()
	f.wantRotated(f.firstAMI)
	f.wantOriginal("a")
	f.rotatord("status", "--check").wantExit(0)
}

// followStatus runs the command that status offers next.
func (f *fleet) followStatus() {
	f.t.Helper()
	var fleets []struct{ Next string }
	noError(f.t, json.Unmarshal([]byte(f.rotatord("status", "--json").wantExit(0).Stdout), &fleets))
	f.t.Log(f.paste(fleets[0].Next + " --yes").wantExit(0).Output)
}

func TestThrottledRotationFinishes(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true})
	ami := f.publish()

	relent := f.Proxy.Throttle(0.2, 1)
	t.Log(f.rotate("now", "--yes").wantExit(0).Output)
	relent()

	f.wantRotated(ami)
	for _, caller := range []proxy.Caller{proxy.Rotatord, proxy.Terraform} {
		throttled := f.calls().Where(proxy.By(caller).And(func(c proxy.Call) bool {
			return c.Error == "RequestLimitExceeded" || strings.HasPrefix(c.Error, "Throttling")
		}))
		if len(throttled) == 0 {
			t.Errorf("no call of %s was throttled", caller)
		}
	}
}

// wantRolledBackInHistory asserts that the history holds one rotation, which failed for the reason given.
func (f *fleet) wantRolledBackInHistory(target, reason string) {
	f.t.Helper()
	var fleets []struct{ Rotations []journal.Entry }
	noError(f.t, json.Unmarshal([]byte(f.rotatord("history", "--json").wantExit(0).Stdout), &fleets))
	if len(fleets) != 1 || len(fleets[0].Rotations) != 1 {
		f.t.Fatalf("the history is %+v, want one rotation", fleets)
	}
	if e := fleets[0].Rotations[0]; e.Outcome != journal.RolledBack || e.Target != target || !strings.Contains(e.Reason, reason) {
		f.t.Errorf("the history has %+v, want %s rolled back because of %q", e, target, reason)
	}
	f.t.Log(f.rotatord("history").wantExit(0).wantOutput(target).Output)
}
