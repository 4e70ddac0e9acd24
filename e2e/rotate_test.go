package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/lab/proxy"
	"github.com/rotatord/rotatord/internal/tfvars"
)

const rotateBalancer = `
resource "aws_lb_target_group" "db" {
  name     = "db"
  protocol = "TCP"
  port     = 5432
  vpc_id   = aws_vpc.main.id
}

resource "aws_lb_target_group_attachment" "db" {
  for_each = var.members

  target_group_arn = aws_lb_target_group.db.arn
  target_id        = aws_instance.db[each.key].id
  port             = 5432
}
`

const rotateHook = `#!/bin/sh
echo "$1 $ROTATORD_FLEET $ROTATORD_INSTANCE_ID $ROTATORD_AMI $ROTATORD_PRIVATE_IP $ROTATORD_VOLUME_IDS" \
  "$ROTATORD_OLD_INSTANCE_ID $ROTATORD_OLD_PRIVATE_IP" >>"hooks-$ROTATORD_MEMBER.log"
`

func TestRotatesFiveMembersInBatches(t *testing.T) {
	const draining = 3 * time.Second
	f := newFleet(t, spec{
		Members: "a b c d e", NoDNS: true,
		Files: map[string]string{"balancer.tf": rotateBalancer, "hook.sh": rotateHook},
	})
	f.configure("rollout {\ncanary = 1\nbatch_size = 2\n}")
	for _, point := range []string{"before_stop", "after_attach", "after_healthy"} {
		f.configure(fmt.Sprintf(`hook %[1]q { command = ["./hook.sh", %[1]q] }`, point))
	}
	f.Proxy.SetDelays(proxy.Delays{Draining: draining})
	ami := f.publish()
	variables := f.read("terraform.tfvars")

	t.Log(f.rotate("now", "--yes").wantExit(0).Output)

	f.wantRotated(ami)
	f.wantMostDown(2)
	equal(t, "terraform.tfvars", f.read("terraform.tfvars"), strings.Replace(variables, f.firstAMI, ami, 1))
	for _, key := range []string{"a", "b", "c", "d", "e"} {
		old, now := f.original(key), f.member(key)
		f.wantOrder(
			call("DeregisterTargets", old.ID), call("StopInstances", old.ID), call("CreateSnapshot", old.Volumes[0]),
			call("DetachVolume", old.Volumes[0]), call("TerminateInstances", old.ID),
			call("AttachVolume", now.ID), call("RegisterTargets", now.ID),
		)
		left, stopped := f.firstCallAt(call("DeregisterTargets", old.ID)), f.firstCallAt(call("StopInstances", old.ID))
		if stopped.Sub(left) < draining {
			t.Errorf("%s was stopped %s into a drain of %s", key, stopped.Sub(left), draining)
		}
		f.wantSnapshotOf(key)
		f.wantHooksRan(key)
	}
	for _, pair := range [][2]string{{"a", "b"}, {"a", "c"}, {"b", "d"}, {"c", "d"}, {"b", "e"}, {"c", "e"}} {
		back := f.firstCallAt(call("RegisterTargets", f.member(pair[0]).ID))
		if f.firstCallAt(call("DeregisterTargets", f.original(pair[1]).ID)).Before(back) {
			t.Errorf("%s left service before %s, of the batch before, was back", pair[1], pair[0])
		}
	}

	before := f.snapshot()
	f.rotate("now", "--yes").wantExit(0).wantOutput("no member has to move to " + ami)
	f.wantUnchanged(before)
}

func TestRotatesInInstalments(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true})
	ami := f.publish()

	t.Log(f.rotate("now", "--yes", "--batches", "0").wantExit(4).wantOutput("rotate now db").Output)
	f.wantVariables(ami, map[string]string{"a": f.firstAMI, "b": f.firstAMI})
	f.wantOriginal("a", "b")
	f.wantMostDown(0)
	f.wantEmptyPlan()

	t.Log(f.rotate("now", "--yes", "--batches", "1").wantExit(4).wantOutput("rotate now db").Output)
	f.wantVariables(ami, map[string]string{"b": f.firstAMI})
	f.wantAMI(ami, "a")
	f.wantOriginal("b")
	f.wantSettled()
	canary := f.member("a").ID

	f.rotate("now", "--yes").wantExit(0)
	f.wantVariables(ami, nil)
	f.wantRotated(ami)
	f.wantMostDown(1)
	equal(t, "the canary's instance", f.member("a").ID, canary)
}

func TestRotatesOneMemberAndRollsItBack(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true})
	ami := f.publish()

	f.rotate("now", "--yes", "--member", "z").wantExit(2).wantOutput(`no member "z"; it has a`)
	f.rotate("now", "--yes", "--member", "b").wantExit(4)
	f.wantVariables(ami, map[string]string{"a": f.firstAMI})
	f.wantAMI(ami, "b")
	f.wantOriginal("a")

	t.Log(f.rotate("rollback", "--yes").wantExit(0).Output)
	f.wantVariables(f.firstAMI, nil)
	f.wantOriginal("a")
	f.wantRotated(f.firstAMI)
	f.rotate("now", "--yes").wantExit(0).wantOutput(ami + " was passed over")
}

func TestRotatesPastAnUnrelatedPendingChange(t *testing.T) {
	const address = "aws_security_group.unrelated"
	f := newFleet(t, spec{Members: "a", NoDNS: true})
	f.write("unrelated.tf", `resource "aws_security_group" "unrelated" { vpc_id = aws_vpc.main.id }`+"\n")
	ami := f.publish()

	t.Log(f.rotate("now", "--yes").wantExit(0).wantOutput("1 pending change", address).Output)

	f.wantAMI(ami)
	f.wantSameVolumes()
	f.wantNoStray()
	equal(t, "the number of security groups made", len(f.calls().Where(proxy.Action("CreateSecurityGroup"))), 0)
	f.run("terraform", "plan", "-no-color", "-detailed-exitcode").wantExit(2).
		wantOutput(address+" will be created", "1 to add, 0 to change, 0 to destroy")
}

// wantVariables asserts the example's two values.
func (f *fleet) wantVariables(newAMI string, pins map[string]string) {
	f.t.Helper()
	got := must(tfvars.File{Path: f.path("terraform.tfvars"), New: "db_ami_new", Old: "db_ami_old"}.Read())(f.t)
	if got.New != newAMI || !maps.Equal(got.Pins, pins) {
		f.t.Errorf("tfvars has %s with the pins %v, want %s with %v", got.New, got.Pins, newAMI, pins)
	}
}

func (f *fleet) firstCallAt(match proxy.Match) time.Time {
	f.t.Helper()
	calls := f.calls().Where(match.And(proxy.Call.OK))
	if len(calls) == 0 {
		f.t.Fatal("no such call succeeded")
	}
	return calls[0].Time
}

// wantSnapshotOf asserts that each of a member's first volumes has one tagged snapshot, and nothing else has.
func (f *fleet) wantSnapshotOf(key string) {
	f.t.Helper()
	found := must(f.EC2.DescribeSnapshots(f.t.Context(), &ec2.DescribeSnapshotsInput{Filters: []types.Filter{
		{Name: new("tag:rotatord:fleet"), Values: []string{"db"}},
		{Name: new("tag:rotatord:member"), Values: []string{key}},
		{Name: new("tag-key"), Values: []string{"rotatord:rotation"}},
	}}))(f.t)
	var got []string
	for _, s := range found.Snapshots {
		got = append(got, *s.VolumeId)
	}
	slices.Sort(got)
	if want := slices.Sorted(slices.Values(f.original(key).Volumes)); !slices.Equal(got, want) {
		f.t.Errorf("member %s has snapshots of %v, want %v", key, got, want)
	}
}

// wantHooksRan asserts what rotateHook wrote for a member that was rotated once.
func (f *fleet) wantHooksRan(key string) {
	f.t.Helper()
	old, now := f.original(key), f.member(key)
	rest := strings.Join([]string{old.Volumes[0], old.ID, old.PrivateIP}, " ")
	want := fmt.Sprintln("before_stop db", old.ID, old.AMI, old.PrivateIP, rest) +
		fmt.Sprintln("after_attach db", now.ID, now.AMI, now.PrivateIP, rest) +
		fmt.Sprintln("after_healthy db", now.ID, now.AMI, now.PrivateIP, rest)
	equal(f.t, "what the hooks of "+key+" saw", f.read("hooks-"+key+".log"), want)
}
