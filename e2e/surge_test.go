package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// surgeFixture has one member, a, in a module. It is in a target group, and a
// replace_triggered_by dependent adds a line to announced.log for each instance.
const surgeFixture = "e2e/testdata/surge-module"

func TestSurgeMovesTrafficAndVolumesInOrder(t *testing.T) {
	// With S3, even reading the state shows in the record.
	f := newFleet(t, spec{Fixture: surgeFixture, S3Backend: true})
	old, ami := f.original("a"), f.publish()
	f.Proxy.SetDelays(proxy.Delays{Draining: 3 * time.Second})
	f.Proxy.Before(call("StopInstances", old.ID), func(proxy.Call) {
		if targets, err := f.surgeTargets(); err != nil || len(targets) > 0 {
			t.Errorf("at the stop the target group has %v (error: %v), want it drained", targets, err)
		}
	})

	t.Log(f.rotate("now", "--yes").wantExit(0).Output)

	successor := f.member("a")
	f.wantOrder(
		call("RunInstances", ami),
		call("DeregisterTargets", old.ID),
		call("StopInstances", old.ID),
		call("DetachVolume", old.ID),
		call("AttachVolume", successor.ID),
		call("RegisterTargets", successor.ID),
		call("SendCommand", successor.ID),
		call("TerminateInstances", old.ID),
	)
	calls := f.calls().Where(proxy.By(proxy.Rotatord, proxy.Terraform))
	stop, attach := slices.IndexFunc(calls, proxy.Action("StopInstances")), slices.IndexFunc(calls, proxy.Action("AttachVolume"))
	if stop < 0 || attach < stop {
		t.Fatalf("the stop is call %d, and the attach call %d", stop, attach)
	}
	if early := calls[:attach].Where(proxy.Action("RegisterTargets")); len(early) > 0 {
		t.Errorf("a target was registered before the attach:\n%s", early)
	}
	surgeWantQuickCutover(t, calls[stop:attach+1])

	equal(t, "the number of announcements", strings.Count(f.read("announced.log"), "db-a"), 2)
	f.surgeWantTarget(successor.ID)
	f.wantRotated(ami)
}

// surgeWantQuickCutover holds the downtime to the calls that it cannot do without.
// The cloud answers at once, so each wait is a single look.
func surgeWantQuickCutover(t *testing.T, calls proxy.Calls) {
	t.Helper()
	got := calls.Actions()
	if len(got) > 4 {
		slices.Sort(got[2:4]) // they are made side by side
	}
	want := []string{
		"StopInstances", "DescribeInstances",
		"DescribeSnapshots", "DescribeVolumes", "CreateSnapshot",
		"DescribeVolumes", "DetachVolume", "DescribeVolumes",
		"DescribeVolumes", "AttachVolume",
	}
	if !slices.Equal(got, want) || len(calls.Where(proxy.By(proxy.Rotatord))) != len(calls) {
		t.Errorf("from stop to attach, want only rotatord's %v, got:\n%s", want, calls)
	}
}

func TestSurgeFailedLaunchNeverStopsTheMember(t *testing.T) {
	t.Parallel()
	type failure struct {
		name, settings, says string
		answer               proxy.Error
	}
	kms := proxy.Error{Status: 400, Code: "InvalidKMSKey.InvalidState", Message: "The KMS key provided is in an incorrect state"}
	for _, c := range withSoak(
		[]failure{{name: "kms", answer: kms, says: kms.Code}},
		// The provider retries this one in silence, so it takes the whole deadline.
		failure{name: "capacity", answer: proxy.NoCapacity, says: "capacity", settings: "fleet {\nterraform { apply_timeout = \"2m\" }\n}"},
	) {
		t.Run(c.name, func(t *testing.T) {
			f := newFleet(t, spec{Fixture: surgeFixture, Settings: c.settings})
			f.publish()
			f.Proxy.Fail(proxy.Action("RunInstances"), c.answer)

			t.Log(f.rotate("now", "--yes").wantExit(1).wantOutput(c.says).Output)

			if len(f.calls().Where(proxy.Action("RunInstances"))) == 0 {
				t.Error("no launch was tried")
			}
			if touched := f.calls().Where(proxy.Action("DeregisterTargets", "StopInstances", "DetachVolume")); len(touched) > 0 {
				t.Errorf("the member was taken out of service:\n%s", touched)
			}
			f.wantOriginal("a")
			f.wantSettled()
		})
	}
}

func TestKillDuringSurge(t *testing.T) {
	t.Parallel()
	points := []killPoint{
		killOnOther("launch", "RunInstances"),
		killOnOriginal("stop", "StopInstances"),
		killOnOriginal("detach", "DetachVolume"),
		killOnOther("attach", "AttachVolume"),
		killOnOriginal("terminate", "TerminateInstances"),
	}
	for _, c := range killCases(points, "s3") {
		t.Run(c.name, func(t *testing.T) {
			f := newFleet(t, spec{Fixture: surgeFixture, S3Backend: c.s3})
			ami := f.publish()

			for _, point := range c.points {
				f.killAtPoint(c, point)
				if point.name == "stop" {
					// A colleague must not be able to destroy the parked instance.
					f.run("terraform", "plan", "-no-color").wantExit(1).wantOutput("rotatord_parked", "prevent_destroy")
				}
			}
			t.Log(f.rotate("now", "--yes").wantExit(0).Output)

			equal(t, "the number of announcements", strings.Count(f.read("announced.log"), "db-a"), 2)
			f.surgeWantTarget(f.member("a").ID)
			f.wantRotated(ami)
		})
	}
}

func TestSurgeRollbackBringsTheOriginalBack(t *testing.T) {
	t.Parallel()
	points := []killPoint{
		killOnOther("stop", "StopInstances"),
		killOnOther("detach", "DetachVolume"),
		killOnOriginal("attach", "AttachVolume"),
		killOnOriginal("start", "StartInstances"),
		killOnOther("terminate", "TerminateInstances"),
	}
	for _, c := range withSoak(killCases(points, "local"), killCase{name: "unbroken"}) {
		t.Run(c.name, func(t *testing.T) {
			f := newFleet(t, spec{Fixture: surgeFixture, S3Backend: c.s3, Settings: "fleet {\nhealth { timeout = \"5s\" }\n}"})
			variables, bad := f.read("terraform.tfvars"), f.publish()
			// Status checks pass, so the fault shows only once the volume has moved.
			f.Proxy.OnCommand(func(command proxy.Command) proxy.Result {
				if command.AMI == bad {
					return proxy.Result{ExitCode: 1, Stderr: "/data is not a mountpoint"}
				}
				return proxy.Result{}
			})

			for _, point := range c.points {
				f.killAtPoint(c, point)
			}
			t.Log(f.rotate("now", "--yes").wantExit(1).wantOutput("rolled back", "/data is not a mountpoint").Output)

			f.wantOriginal("a")
			f.surgeWantTarget(f.original("a").ID)
			equal(t, "the variable file", f.read("terraform.tfvars"), variables)
			f.wantSettled()
		})
	}
}

// surgeTargets lists the instances in the fixture's target group, draining ones too.
func (f *fleet) surgeTargets() ([]string, error) {
	balancer := elb.NewFromConfig(f.AWS)
	groups, err := balancer.DescribeTargetGroups(f.t.Context(), &elb.DescribeTargetGroupsInput{Names: []string{"db"}})
	if err != nil {
		return nil, err
	}
	health, err := balancer.DescribeTargetHealth(f.t.Context(), &elb.DescribeTargetHealthInput{TargetGroupArn: groups.TargetGroups[0].TargetGroupArn})
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, target := range health.TargetHealthDescriptions {
		ids = append(ids, *target.Target.Id)
	}
	return ids, nil
}

func (f *fleet) surgeWantTarget(id string) {
	f.t.Helper()
	if targets := must(f.surgeTargets())(f.t); !slices.Equal(targets, []string{id}) {
		f.t.Errorf("the target group has %v, want only %s", targets, id)
	}
}
