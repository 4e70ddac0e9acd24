package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// changeInstances edits the example's members.
func (f *fleet) changeInstances(arguments string) {
	f.t.Helper()
	f.merge("main.tf", "resource \"aws_instance\" \"db\" {\n"+arguments+"\n}")
}

func (f *fleet) wantType(want string, keys ...string) {
	f.t.Helper()
	for _, key := range keys {
		out := must(f.EC2.DescribeInstances(f.t.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{f.member(key).ID}}))(f.t)
		equal(f.t, "the type of "+key, string(out.Reservations[0].Instances[0].InstanceType), want)
	}
}

// wantNothingChangedInPlace asserts that Terraform has changed no member in place, which for most changes restarts it.
func (f *fleet) wantNothingChangedInPlace() {
	f.t.Helper()
	inPlace := proxy.Action("StartInstances", "ModifyVolume", "ReplaceIamInstanceProfileAssociation")
	if calls := f.calls().Where(proxy.By(proxy.Terraform).And(inPlace)); len(calls) > 0 {
		f.t.Errorf("Terraform changed an instance in place:\n%s", calls)
	}
}

func (f *fleet) history() []journal.Entry {
	f.t.Helper()
	return onlyFleet[struct{ Rotations []journal.Entry }](f.rotatord("history", "--json").wantExit(0)).Rotations
}

// With one variable that has been raised, a plain apply would bring them back on another AMI.
func TestMembersInEveryKindOfTroubleAreReplacedOnTheirOwnAMI(t *testing.T) {
	f := newFleet(t, spec{Members: "a b c d", NoDNS: true, IgnoreAMI: true})
	f.edit("rotatord.hcl", `old  = "db_ami_old"`, "")
	f.merge("terraform.tfvars", fmt.Sprintf("db_ami_new = %q", f.publish()))
	f.terminate(f.original("a").ID)
	must(f.EC2.StopInstances(t.Context(), &ec2.StopInstancesInput{InstanceIds: []string{f.original("b").ID}}))(t)
	f.terraform("taint", `aws_instance.db["c"]`)
	f.write("check.sh", "#!/bin/sh\n[ \"$ROTATORD_INSTANCE_ID\" != "+f.original("d").ID+" ]\n")
	f.configure("health {\ncheck \"own\" { command = [\"./check.sh\"] }\n}")

	t.Log(f.rotate("replace", "--yes").wantExit(0).wantOutput("4 of 4 members replaced").Output)

	f.wantRotated(f.firstAMI)
	var order []string
	for _, m := range f.history()[0].Rotated {
		order = append(order, m.Key)
	}
	equal(t, "the order, which ends with the only member that served", strings.Join(order, " "), "a b d c")
}

func TestAChangeOfTypeIsRefusedAndThenRolledOutAsAdvised(t *testing.T) {
	f := newFleet(t, spec{Members: "a b"})
	f.changeInstances(`instance_type = "t3.large"`)
	f.write("other.tf", `resource "terraform_data" "unrelated" {}`)
	t.Log(f.rotatord("check").wantExit(3).wantOutput("error pending-touches-fleet").Output)
	advice := f.finding(guard.PendingTouchesFleet).Snippet
	equal(t, "the advice", advice, "rotate replace db")

	const exposed = "a plain `terraform apply` would stop b,"
	t.Log(f.paste(advice+" --yes --batches 1").wantExit(4).wantOutput("would stop a, b at once", exposed).Output)
	f.wantType("t3.large", "a")
	f.wantOriginal("b")
	t.Log(f.rotatord("status").wantExit(0).wantOutput(exposed).Output)

	shown := f.read("main.tf")
	f.changeInstances(`user_data = "#!/bin/sh"`)
	t.Log(f.rotate("resume").wantExit(3).wantOutput("error "+guard.RotationOpen, "the code has changed user_data").Output)
	f.wantOriginal("b")
	f.write("main.tf", shown)

	f.followStatusTo("rotate resume db")
	f.wantType("t3.large", "a", "b")
	f.wantNothingChangedInPlace()
	f.wantMostDown(1)
	equal(t, "whether the unrelated change was applied", strings.Contains(f.state(), "unrelated"), false)
	noError(t, os.Remove(f.path("other.tf")))
	f.wantRotated(f.firstAMI)
	t.Log(f.rotatord("history").wantExit(0).Output)
}

func (f *fleet) followStatusTo(next string) {
	f.t.Helper()
	equal(f.t, "what status offers", onlyFleet[struct{ Next string }](f.rotatord("status", "--json").wantExit(0)).Next, next)
	f.t.Log(f.paste(next).wantExit(0).Output)
}

const nextProfile = `
resource "aws_iam_role" "next" {
  name = "db-next"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_instance_profile" "next" {
  name = aws_iam_role.next.name
  role = aws_iam_role.next.name
}
`

// Terraform would make both changes in place.
func TestAChangeOfRootDiskAndProfileIsRolledOut(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true, Strategy: "surge", Files: map[string]string{"profile.tf": nextProfile}})
	f.changeInstances("iam_instance_profile = aws_iam_instance_profile.next.name\nroot_block_device { volume_size = 32 }")
	equal(t, "the advice", f.finding(guard.PendingTouchesFleet).Snippet, "rotate replace db")

	t.Log(f.rotate("replace", "--yes").wantExit(0).wantOutput("iam_instance_profile", "root_block_device").Output)

	asChanged := f.calls().Where(proxy.By(proxy.Terraform).And(proxy.Action("RunInstances")).And(func(c proxy.Call) bool {
		return c.Params.Get("IamInstanceProfile.Name") == "db-next" && c.Params.Get("BlockDeviceMapping.1.Ebs.VolumeSize") == "32"
	}))
	equal(t, "the number of launches with both changes", len(asChanged), 2)
	f.wantNothingChangedInPlace()
	f.wantMostDown(1)
	f.wantRotated(f.firstAMI)
}

// The change replaces every member in a plain plan, and each module has a trigger and a target group.
func TestASurgeRollsOutUserDataAndGivesAFailedBatchItsOriginalBack(t *testing.T) {
	f := newFleet(t, spec{Fixture: surgeFixture, Prepare: func(f *fleet) { f.edit("main.tf", `toset(["a"])`, `toset(["a", "b"])`) }})
	f.write("check.sh", "#!/bin/sh\n[ ! -e broken ] || [ -z \"$ROTATORD_OLD_INSTANCE_ID\" ] || [ \"$ROTATORD_OLD_INSTANCE_ID\" = \"$ROTATORD_INSTANCE_ID\" ]\n")
	f.configure(quickHealth, "health {\ncheck \"own\" { command = [\"./check.sh\"] }\n}")
	f.merge("member/main.tf", "resource \"aws_instance\" \"this\" {\nuser_data = \"#!/bin/sh\"\nuser_data_replace_on_change = true\n}")

	f.write("broken", "")
	t.Log(f.rotate("replace", "--yes").wantExit(1).wantOutput("no image is blamed", "if the change of user_data is at fault").Output)
	f.wantOriginal("a", "b")
	f.wantNoStray()
	f.wantRejected(0)

	noError(t, os.Remove(f.path("broken")))
	f.write("announced.log", "")
	f.killAfter(call("StopInstances", f.original("b").ID), "resume")
	t.Log(f.rotate("replace", "--yes").wantExit(0).Output)
	equal(t, "the triggers that fired", f.read("announced.log"), "db-a\ndb-b\n")
	f.wantMostDown(1)
	f.wantRotated(f.firstAMI)
}

// Each member is a block of its own, and one dependent lists both.
const twoBlocks = `
resource "aws_instance" "solo" {
  ami           = lookup(var.db_ami_old, "solo", var.db_ami_new)
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.db["a"].id
  tags          = { Name = "db-solo" }
}

resource "terraform_data" "peers" {
  input = [aws_instance.solo.id, aws_instance.db["a"].id]
}
`

func TestCodeThatFailsWithoutASurgeIsRevertedAsAdvised(t *testing.T) {
	f := newFleet(t, spec{Toolchain: lab.Toolchain{Binary: lab.Tofu, Provider: lab.AWS5}, Members: "a", NoDNS: true, Files: map[string]string{"solo.tf": twoBlocks}})
	f.write("check.sh", "#!/bin/sh\n! grep -q \"$ROTATORD_INSTANCE_ID\" sick\n")
	f.write("sick", "")
	f.configure(quickHealth, `terraform { instances = ["aws_instance.db[*]", "aws_instance.solo"] }`, "health {\ncheck \"own\" { command = [\"./check.sh\"] }\n}")
	files := map[string]string{"main.tf": f.read("main.tf"), "solo.tf": f.read("solo.tf")}
	for name, text := range files {
		f.write(name, strings.Replace(text, "t3.micro", "t3.large", 1))
	}

	attaching := f.Proxy.HoldAfter(t.Context(), proxy.Action("AttachVolume"))
	run := f.start("rotate", "replace", "--yes")
	run.reach(attaching)
	f.write("sick", f.member("a").ID)
	attaching.Release()
	t.Log(run.wait().wantExit(1).wantOutput("revert it, and run `rotate cancel db` and then `rotate replace db --member a`").Output)
	f.wantOriginal("solo")
	f.wantRejected(0)

	for name, text := range files {
		f.write(name, text)
	}
	t.Log(f.paste("rotate cancel db; rotate replace db --member a --yes").wantExit(0).Output)
	f.wantType("t3.micro", "a")
	f.wantOriginal("solo")
	f.wantRotated(f.firstAMI)
}

func TestAChangeThatWouldPartAMemberFromItsVolumeIsRefused(t *testing.T) {
	f := newFleet(t, spec{Members: "a b:b", NoDNS: true, Filler: true})
	code := f.read("main.tf")
	for finding, edit := range map[string][2]string{
		guard.ZoneChanges:     {`aws_subnet.db[each.value].id`, `aws_subnet.db["b"].id`},
		guard.VolumeDestroyed: {`type              = "gp3"`, "type = \"gp3\"\nencrypted = true"},
	} {
		f.write("main.tf", code)
		f.edit("main.tf", edit[0], edit[1])
		before := f.snapshot()
		t.Log(f.rotate("replace", "--yes").wantExit(3).wantOutput("error " + finding).Output)
		f.wantUnchanged(before)
	}
}

func TestANewResourceThatTheMembersNeedIsAppliedAloneAsAdvised(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true, Settings: killSkipB})
	f.write("group.tf", `resource "aws_security_group" "db" { vpc_id = aws_vpc.main.id }`)
	f.changeInstances("vpc_security_group_ids = [aws_security_group.db.id]\ninstance_type = \"t3.large\"")

	end := f.rotate("replace", "--yes", "--json").wantExit(3).lastEvent()
	t.Log(end.Findings)
	f.paste(end.Findings[0].Snippet + " -auto-approve").wantExit(0)
	f.wantOriginal("a", "b")

	t.Log(f.paste(end.Next + " --yes").wantExit(0).wantOutput("would stop b").Output)
	f.wantType("t3.large", "a")
	f.wantOriginal("b")
}

func TestTheDaemonTellsOfARetiringHostOnceAndReplacesItsMember(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true})
	slack := newDaemonSlack(t)
	f.merge("rotatord.hcl", fmt.Sprintf("metrics_listen = \"127.0.0.1:0\"\nslack {\ntoken_file = \"${credentials}/slack\"\nchannel = %q\napi_url = %q\n}", daemonChannel, slack.URL))
	f.configure(`schedule = "@every 2s"`)
	date := time.Now().Add(14 * 24 * time.Hour).Truncate(time.Second)
	f.Proxy.ScheduleEvent(f.original("b").ID, "instance-retirement", date)
	d := f.startDaemon(slack)
	told := func(text string) (n int) {
		for _, p := range slack.posts() {
			n += strings.Count(p.text, text)
		}
		return n
	}

	const series = `rotatord_scheduled_event_timestamp_seconds{code="instance-retirement",fleet="db",member="b"}`
	d.untilMetric(series, float64(date.Unix()))
	d.untilIdleTicks(3)
	t.Log(d.operator("status").wait().wantExit(0).wantOutput("b: instance-retirement from").Output)
	equal(t, "the number of posts", told("EC2 has scheduled instance-retirement for member b"), 1)
	f.wantOriginal("a", "b")

	today := time.Now().UTC()
	settings := f.read("rotatord.hcl")
	f.configure(`rollout { on_retirement = "replace" }`, fmt.Sprintf("freeze = [%q]", today.AddDate(0, 0, -1).Format(time.DateOnly)+".."+today.AddDate(0, 0, 30).Format(time.DateOnly)))
	noError(t, d.Signal(syscall.SIGHUP))
	d.until("Slack has heard that no window is left", func() bool { return told("will NOT replace it in time") == 1 })
	f.wantOriginal("a", "b")

	f.write("rotatord.hcl", settings)
	f.configure(`rollout { on_retirement = "replace" }`)
	noError(t, d.Signal(syscall.SIGHUP))
	d.untilMetric(daemonFinished, 1)
	d.until("Slack has heard of the end", func() bool { return told("replacement finished") > 0 })
	t.Log(slack.posts())
	if history := f.history(); len(history) != 1 || !slices.ContainsFunc(history[0].Rotated, func(m journal.Rotated) bool { return m.Key == "b" && m.Reason == journal.ForItsHost }) {
		t.Errorf("the history is %+v", history)
	}
	f.wantOriginal("a")

	// A person who has no credentials restores through the daemon.
	t.Log(d.operator("snapshots").wait().wantExit(0).wantOutput("completed").Output)
	f.wantRotated(f.firstAMI)
	t.Log(d.operator("restore", "--member", "b", "--yes").wait().wantExit(0).wantOutput("rotatord:kept").Output)
	d.until("Slack has heard of the kept volume", func() bool { return told(f.original("b").Volumes[0]) > 0 })
	f.wantEmptyPlan()
}
