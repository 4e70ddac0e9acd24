package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// quickHealth keeps the waits that these tests sit out short.
const quickHealth = "health {\ntimeout = \"10s\"\ninterval = \"1s\"\npasses = 2\n}"

func (f *fleet) terminate(id string) {
	f.t.Helper()
	must(f.EC2.TerminateInstances(f.t.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{id}}))(f.t)
}

// wantStopped asserts which instances rotatord has stopped, in order.
func (f *fleet) wantStopped(ids ...string) {
	f.t.Helper()
	stops := f.calls().Where(proxy.By(proxy.Rotatord).And(proxy.Action("StopInstances")).And(proxy.Call.OK))
	if !slices.EqualFunc(stops, ids, func(c proxy.Call, id string) bool { return c.Mentions(id) }) {
		f.t.Errorf("want stops of %v, got:\n%s", ids, stops)
	}
}

func (f *fleet) wantRejected(want int) {
	f.t.Helper()
	var fleets []struct{ Rejected []journal.Rejection }
	noError(f.t, json.Unmarshal([]byte(f.rotatord("status", "--json").wantExit(0).Stdout), &fleets))
	equal(f.t, "the number of rejected images", len(fleets[0].Rejected), want)
}

func TestWhileANeighbourIsDownNeitherAnUndoNorARollbackStopsAMember(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true})
	f.write("quorum.sh", "#!/bin/sh\n[ ! -e degraded ] || { echo no quorum; exit 1; }\n")
	f.configure(quickHealth, `rollout { bake = "1h" }`, "health {\ncheck \"quorum\" { command = [\"./quorum.sh\"] }\n}")
	f.publish()
	original, b := f.original("a").ID, f.original("b").ID

	run := f.start("rotate", "now", "--yes")
	run.untilOutput("the bake to end")
	must(f.EC2.StopInstances(t.Context(), &ec2.StopInstancesInput{InstanceIds: []string{b}}))(t)
	f.write("degraded", "")
	t.Log(run.wait().wantExit(1).wantOutput("was not undone", b+" is stopped").Output)
	f.wantStopped(original)
	f.wantRejected(0)

	t.Log(f.rotate("rollback", "--yes").wantExit(1).wantOutput("others are unhealthy", "--ignore-health").Output)
	f.wantStopped(original)
	f.wantRejected(1)

	canary := f.member("a").ID
	t.Log(f.rotate("rollback", "--yes", "--ignore-health").wantExit(0).wantOutput("Out already", b+" is stopped").Output)
	f.wantStopped(original, canary)
	f.wantAMI(f.firstAMI, "a")
}

func TestASurgeHoldsWhenANeighbourSpoilsItsBookkeeping(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true, Strategy: "surge"})
	ami, b := f.publish(), f.original("b").ID

	stop := f.Proxy.HoldAfter(t.Context(), proxy.Action("StopInstances"))
	run := f.start("rotate", "now", "--yes", "--batches", "1")
	run.reach(stop)
	must(f.EC2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: []string{b}, Tags: []types.Tag{{Key: new("Owner"), Value: new("console")}}}))(t)
	stop.Release()
	t.Log(run.wait().wantExit(1).wantOutput(`aws_instance.db["b"]`).Output)

	f.terminate(b)
	end := f.rotate("resume", "--json").wantExit(1).lastEvent()
	_, advice, _ := strings.Cut(strings.Join(end.Situation, "\n"), "replaces no instance: `")
	t.Log(end.Situation)
	f.paste(strings.TrimSuffix(advice, "`") + " -auto-approve").wantExit(0)
	t.Log(f.paste(end.Next).wantExit(4).Output)

	f.wantStopped(f.original("a").ID)
	f.wantAMI(ami, "a")
	f.wantAMI(f.firstAMI, "b")
	f.wantSettled()
}

func TestAnOriginalOutlivesANewInstanceThatDiesDuringBeforeStop(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, Strategy: "surge"})
	f.write("wait.sh", "#!/bin/sh\ntouch waiting\nwhile [ -e waiting ]; do sleep 0.2; done\n")
	f.configure("hook \"before_stop\" {\ncommand = [\"./wait.sh\"]\ntimeout = \"15m\"\n}")
	ami := f.publish()

	run := f.start("rotate", "now", "--yes")
	run.until("the hook ran", func() bool { return f.exists("waiting") })
	for _, in := range f.instances() {
		if in.AMI == ami {
			f.terminate(in.ID)
		}
	}
	noError(t, os.Remove(f.path("waiting")))
	t.Log(run.wait().wantExit(1).wantOutput("cannot take over").Output)

	f.wantStopped()
	f.wantOriginal("a")
	f.wantSettled()
}

func TestNoMemberIsDestroyedForAnImageThatWasDeregisteredDuringTheCanary(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true})
	ami := f.publish()

	attach := f.Proxy.HoldAfter(t.Context(), proxy.By(proxy.Terraform).And(proxy.Action("AttachVolume")))
	run := f.start("rotate", "now", "--yes")
	run.reach(attach)
	must(f.EC2.DeregisterImage(t.Context(), &ec2.DeregisterImageInput{ImageId: &ami}))(t)
	attach.Release()
	t.Log(run.wait().wantExit(1).wantOutput(ami + " can no longer be launched").Output)

	f.wantStopped(f.original("a").ID)
	f.wantOriginal("b")
	f.wantSettled()
}

func TestABakeTurnsASecondSettingsFileAwayAndMakesWayForARollback(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, Strategy: "surge"})
	f.configure(`rollout { bake = "1h" }`)
	f.write("second.hcl", "state_dir = \".second\"\n"+f.read("rotatord.hcl"))
	f.publish()

	run := f.start("rotate", "now", "--yes")
	run.untilOutput("the bake to end")
	t.Log(f.rotate("now", "--yes", "--config", "second.hcl").wantExit(4).wantOutput("another state_dir").Output)

	t.Log(f.rotate("rollback", "--yes").wantExit(0).wantOutput("make way").Output)
	t.Log(run.wait().wantExit(4).wantOutput("held for a rollback").Output)
	f.wantOriginal("a")
	f.wantSettled()
}

func TestADaemonsBakeMakesWayForARollback(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, Strategy: "surge"})
	f.merge("rotatord.hcl", `metrics_listen = "127.0.0.1:0"`)
	f.configure(`rollout { bake = "1h" }`)
	f.publish()
	d := f.startDaemon(nil)

	run := f.start("rotate", "now", "--yes")
	run.untilOutput("the bake to end")
	t.Log(f.rotate("pause").wantExit(0).Output)
	t.Log(run.wait().wantExit(4).wantOutput("paused").Output)

	run = f.start("rotate", "resume")
	run.untilOutput("the bake to end")
	t.Log(f.rotate("rollback", "--yes").wantExit(0).wantOutput("make way").Output)
	t.Log(run.wait().wantExit(4).wantOutput("held for a rollback").Output)

	noError(t, d.Signal(syscall.SIGTERM))
	d.wantCleanExit()
	f.wantOriginal("a")
	f.wantRejected(1)
	f.wantSettled()
}
