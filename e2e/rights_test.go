package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

func TestARoleThatMayNotLaunchIsRefusedUntilFixed(t *testing.T) {
	f := newFleet(t, spec{Fixture: lab.Example, Members: "a", NoDNS: true})
	ami := f.publish()

	f.wantReadOnly(func() {
		t.Log(f.rotatord("check").wantExit(0).wantOutput("(1 warning)", "warning not-tried", "ec2:RunInstances", "`rotate now`").Output)
	})

	f.Proxy.Withhold("ec2:RunInstances")
	f.rotatord("check").wantExit(3).wantOutput("(1 error)", "error not-permitted", "ec2:RunInstances")

	f.Proxy.Withhold("iam:PassRole")
	for _, denied := range []string{
		"ec2:RunInstances on arn:aws:ec2:" + lab.Region + ":" + f.Account + ":instance/*",
		"iam:PassRole on arn:aws:iam::" + f.Account + ":role/db-",
	} {
		before := f.snapshot()
		out := f.rotate("now", "--yes").wantExit(3).wantOutput("error not-permitted", `aws_instance.db["a"]`)
		t.Log(out.Output)
		f.wantUnchanged(before)
		if text := strings.Join(strings.Fields(out.Output), " "); !strings.Contains(text, "AWS denies "+denied) || strings.Contains(text, "Encoded") {
			t.Errorf("the refusal does not name %s, or has the encoded message", denied)
		}
		f.Proxy.SetPolicy(must(f.Proxy.Policy().With(printedStatements.FindString(out.Output)))(t))
	}

	f.rotate("now", "--yes").wantExit(0)
	f.wantRotated(ami)
}

func TestEachMissingRightIsRefusedWithAFixThatWorks(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true, Filler: true, Prepare: func(f *fleet) {
		f.merge("main.tf", "resource \"aws_instance\" \"db\" {\nmonitoring = true\nroot_block_device { tags = { Disk = \"root\" } }\n}")
	}})
	f.publish()
	f.Proxy.Withhold("ec2:StartInstances", "ec2:StopInstances", "ec2:DetachVolume", "ec2:AttachVolume", "ec2:CreateSnapshot",
		"ec2:TerminateInstances", "ec2:MonitorInstances", "ec2:CreateTags")
	before := f.snapshot()
	out := f.rotate("now", "--yes").wantExit(3).Output
	t.Log(out)
	f.wantUnchanged(before)

	fixes := printedStatements.FindAllString(out, -1)
	equal(t, "the number of fixes, which is one for each call whatever the members", len(fixes), 9)
	f.Proxy.SetPolicy(must(f.Proxy.Policy().With(strings.Join(fixes, ",")))(t))
	if out := f.rotate("plan").wantExit(0).Output; strings.Contains(out, guard.NotTried) {
		t.Errorf("something is still denied:\n%s", out)
	}
}

func TestTheFirstReleasesPolicyStillRotates(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, Prepare: func(f *fleet) {
		f.merge("main.tf", `resource "aws_ebs_volume" "data" { encrypted = true }`)
	}})
	ami := f.publish()
	f.Proxy.SetPolicy(must(proxy.ReadPolicy("testdata/first-release-policy.json"))(t))

	f.rotate("now", "--yes").wantExit(0).wantOutput("warning key-not-tried", "kms:DescribeKey")
	f.wantRotated(ami)
}

// This is what the demo shows.
func TestTheExampleSurgesWithNoWarning(t *testing.T) {
	f := newFleet(t, spec{Fixture: lab.Example, Members: "a", NoDNS: true, Strategy: "surge"})
	ami := f.publish()

	if out := f.rotate("now", "--yes").wantExit(0).Output; strings.Contains(strings.ToLower(out), "warning") {
		t.Errorf("it warns:\n%s", out)
	}
	f.wantRotated(ami)
}

var printedStatements = regexp.MustCompile(`(?ms)^ +\{$.*?^ +\}$`)

const rightsInstance = `resource "aws_instance" "db" {
	monitoring                           = true
	source_dest_check                    = false
	instance_initiated_shutdown_behavior = "stop"
	associate_public_ip_address          = false
	vpc_security_group_ids               = [aws_vpc.main.default_security_group_id]
	metadata_options {
		http_tokens = "required"
	}
	root_block_device {
		volume_type = "gp3"
		encrypted   = true
		kms_key_id  = %[1]q
		tags        = { Name = "db-${each.key}-root" }
	}
	lifecycle {
		# moto gives it a public address all the same, and forgets its groups.
		ignore_changes = [ami, associate_public_ip_address, vpc_security_group_ids]
	}
}
resource "aws_ebs_volume" "data" {
	encrypted  = true
	kms_key_id = %[1]q
}
provider "aws" {
	default_tags {
		tags = { Team = "storage" }
	}
}`

func TestTheShippedPolicyCoversMonitoringDiskTagsAProfileAndAKey(t *testing.T) {
	var key, id *string
	f := newFleet(t, spec{Fixture: lab.Example, Members: "a", NoDNS: true, Prepare: func(f *fleet) {
		made := must(kms.NewFromConfig(f.AWS).CreateKey(t.Context(), nil))(t).KeyMetadata
		key, id = made.Arn, made.KeyId
		f.merge("main.tf", fmt.Sprintf(rightsInstance, *key))
	}})
	ami, keys := f.publish(), kms.NewFromConfig(f.AWS)

	must(keys.DisableKey(t.Context(), &kms.DisableKeyInput{KeyId: id}))(t)
	f.wantRefusal("error key-unusable", "aws kms enable-key --region "+lab.Region+" --key-id "+*key)
	must(keys.EnableKey(t.Context(), &kms.EnableKeyInput{KeyId: id}))(t)

	f.rotatord("check").wantExit(0).wantOutput("(1 warning)")
	f.configure(f.finding(guard.KeyNotTried).Snippet)

	f.since = len(f.Proxy.Calls())
	f.rotate("now", "--yes").wantExit(0)
	f.wantRotated(ami)
	f.wantDryRunsLikeRealCalls()
}

// wantDryRunsLikeRealCalls holds what rotatord assumes of the provider against what the provider did.
func (f *fleet) wantDryRunsLikeRealCalls() {
	f.t.Helper()
	calls := f.calls().Where(func(c proxy.Call) bool { return c.ByRole() && c.Service == "ec2" })
	actions := func(calls proxy.Calls, more ...string) []string {
		return slices.Compact(slices.Sorted(slices.Values(append(calls.Actions(), more...))))
	}
	// Only an undo starts an instance.
	if diff := cmp.Diff(actions(calls.Where(proxy.Call.Mutates), "StartInstances"), actions(calls.Where(proxy.Call.IsDryRun))); diff != "" {
		f.t.Fatalf("actions (-real +dry):\n%s", diff)
	}
	dry := calls.Where(proxy.DryRun("RunInstances"))[0]
	if diff := cmp.Diff(launchArguments(calls.Where(proxy.Action("RunInstances"))[0]), launchArguments(dry)); diff != "" {
		f.t.Errorf("the launch (-real +dry):\n%s", diff)
	}
	equal(f.t, "the dry run's having user data", dry.Params.Has("UserData"), false)
}

var tagNumber = regexp.MustCompile(`\.Tag\.\d+`)

// launchDefaults are what the provider spells out unasked, and EC2 would assume for a t3.
var launchDefaults = []string{
	"CreditSpecification.CpuCredits=unlimited", "DisableApiTermination=false", "EbsOptimized=false",
	"HibernationOptions.Configured=false", "Placement.AvailabilityZone=",
}

// launchArguments leaves out those, the order of tags, and what no policy can test.
func launchArguments(c proxy.Call) (arguments []string) {
	for name := range c.Params {
		argument := tagNumber.ReplaceAllString(name, ".Tag") + "=" + c.Params.Get(name)
		if !slices.Contains([]string{"DryRun", "ClientToken", "UserData"}, name) && !slices.Contains(launchDefaults, argument) {
			arguments = append(arguments, argument)
		}
	}
	slices.Sort(arguments)
	return arguments
}
