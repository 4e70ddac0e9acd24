package guard

import (
	"slices"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/inventory"
)

func instance(key string) Change {
	return Change{
		Address: "aws_instance.db[" + key + "]", Type: InstanceType, Action: Replace, Attrs: []string{"ami", "id"},
		Before: Object{ID: "i-" + key}, After: Object{AMI: "ami-new"},
	}
}

func attachment(key string) Change {
	return Change{
		Address: "aws_volume_attachment.data[" + key + "]", Type: AttachmentType, Action: Replace, Attrs: []string{"instance_id"},
		Before: Object{InstanceID: "i-" + key, VolumeID: "vol-" + key, Device: "/dev/sdf"}, After: Object{VolumeID: "vol-" + key, Device: "/dev/sdf"},
	}
}

func other(address string, action Action, attrs ...string) Change {
	kind, _, _ := strings.Cut(address, ".")
	return Change{Address: address, Type: kind, Action: action, Attrs: attrs}
}

func (c Change) with(edit func(*Change)) Change {
	edit(&c)
	return c
}

var (
	record = other("aws_route53_record.db[0]", Update, "records")
	bucket = other("aws_s3_bucket.logs", Create)
	volume = other("aws_ebs_volume.data[0]", Replace).with(func(c *Change) { c.Before.ID = "vol-0" })
)

// scope has members 0 and 1, of which 0 is the batch.
func scope(t *testing.T, allow ...string) Scope {
	patterns, err := inventory.ParsePatterns(append([]string{"aws_instance.db[*]"}, allow...))
	if err != nil {
		t.Fatal(err)
	}
	s := Scope{Patterns: patterns[:1], Allow: patterns[1:], Rehearsed: NewSet([]Change{instance("0"), attachment("0"), instance("1"), attachment("1"), record})}
	for _, key := range []string{"0", "1"} {
		s.Fleet.Members = append(s.Fleet.Members, inventory.Member{
			Key: key, Address: instance(key).Address, Instance: inventory.Instance{ID: "i-" + key},
			Attachments: []inventory.Attachment{{Address: attachment(key).Address, VolumeID: "vol-" + key}},
		})
	}
	s.Batch = []Expected{{Address: instance("0").Address, AMI: "ami-new", Instances: []string{"i-0"}, Volumes: s.Fleet.Members[0].Attachments}}
	return s
}

// batch returns the plain plan of the batch, with changes added or put in place of its own.
func batch(changes ...Change) Plan {
	plan := Plan{Changes: []Change{instance("0"), attachment("0"), record}}
	for _, c := range changes {
		plan.Changes = append(slices.DeleteFunc(plan.Changes, func(d Change) bool { return d.Address == c.Address && !c.Deposed }), c)
	}
	return plan
}

func wantFindings(t *testing.T, findings []Finding, want string) {
	t.Helper()
	var names []string
	for _, f := range findings {
		if names = append(names, f.Name); f.Address == "" || f.Cause == "" || f.Fix == "" {
			t.Errorf("%+v lacks its address, cause or fix", f)
		}
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("got %q, want %q: %v", got, want, findings)
	}
}

func TestRehearsal(t *testing.T) {
	everything := []string{"aws_instance.db", "aws_ebs_volume.data", "aws_volume_attachment.data", "terraform_data.format"}
	for _, tc := range []struct {
		name     string
		plan     Plan
		baseline []Change
		allow    []string
		want     string
	}{
		{name: "a plain replacement", plan: batch()},
		{name: "a stateless dependent is replaced", plan: batch(other("aws_eip_association.db[0]", Replace))},
		{name: "any dependent is updated", plan: batch(other("aws_ssm_parameter.ip", Update, "value"))},
		{name: "an unrelated pending change", plan: batch(bucket), baseline: []Change{bucket}},
		{name: "an admitted provisioner", plan: batch(other("terraform_data.format[0]", Replace)), allow: everything},
		{name: "the original was deposed", plan: batch(instance("0").with(func(c *Change) { c.Action, c.Deposed = Delete, true }))},

		{name: "a provisioner", plan: batch(other("terraform_data.format[0]", Replace)), want: DependentReplaced},
		{name: "a volume, whatever is admitted", plan: batch(volume), allow: everything, want: VolumeDestroyed},
		{name: "a volume of something else", plan: batch(other("aws_ebs_volume.logs", Delete)), want: VolumeDestroyed},
		{
			name: "a volume that follows its instance's zone", want: VolumeZoneFromInstance,
			plan: batch(volume.with(func(c *Change) { c.ForcedBy = []string{"availability_zone"} }), attachment("0").with(func(c *Change) { c.After.VolumeID = "" })),
		},
		{name: "another member, in place", plan: batch(other("aws_instance.db[1]", Update, "user_data")), allow: everything, want: OtherInstanceChanged},
		{name: "another member's attachment", plan: batch(attachment("1")), allow: everything, want: OtherInstanceChanged},
		{name: "an instance outside the fleet", plan: batch(other("aws_instance.app", Update, "user_data")), want: OtherInstanceChanged},
		{name: "the wrong AMI", plan: batch(instance("0").with(func(c *Change) { c.After.AMI = "ami-literal" })), want: WrongAMI},
		{name: "an unknown AMI", plan: batch(instance("0").with(func(c *Change) { c.After.AMI = "" })), want: WrongAMI},
		{name: "nothing is replaced", plan: Plan{}, want: MemberNotReplaced},
		{name: "the attachment is left out", plan: Plan{Changes: []Change{instance("0")}}, want: AttachmentNotRestored},
		{name: "another device", plan: batch(attachment("0").with(func(c *Change) { c.After.Device = "/dev/sdg" })), want: AttachmentChanged},
		{name: "another volume", plan: batch(attachment("0").with(func(c *Change) { c.After.VolumeID = "vol-1" })), want: AttachmentChanged + " " + AttachmentNotRestored},
		{name: "a move", plan: batch(bucket.with(func(c *Change) { c.Action, c.MovedFrom = NoOp, "aws_s3_bucket.old" })), want: MoveOrImport},
		{name: "an import", plan: batch(instance("0").with(func(c *Change) { c.Importing = true })), want: MoveOrImport},
		{name: "a deposed stranger", plan: batch(instance("0").with(func(c *Change) { c.Deposed, c.Before.ID = true, "i-x" })), want: DeposedObject},
		{name: "pending on the member itself", plan: batch(), baseline: []Change{other("aws_instance.db[0]", Update, "tags")}, want: PendingTouchesFleet},
		{name: "pending on a dependent", plan: batch(), baseline: []Change{other(record.Address, Update, "ttl")}, want: PendingNotSeparable},
		{name: "the same, admitted", plan: batch(), baseline: []Change{other(record.Address, Update, "ttl")}, allow: []string{"aws_route53_record.db[*]"}},
		{name: "a member is being added", plan: batch(other("aws_instance.db[2]", Create)), baseline: []Change{other("aws_instance.db[2]", Create)}, want: PendingTouchesFleet},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := scope(t, tc.allow...)
			s.Baseline = NewSet(tc.baseline)
			wantFindings(t, Rehearsal(s, tc.plan).Findings, tc.want)
		})
	}
}

func TestWhatIsNewerThanTheRehearsalIsPending(t *testing.T) {
	s := scope(t)
	ttl := other(record.Address, Update, "records", "ttl")
	v := Batch(s, batch(bucket, ttl))
	wantFindings(t, v.Findings, "")
	if got, want := Addresses(v.Pending), []string{record.Address, bucket.Address}; !slices.Equal(got, want) {
		t.Errorf("pending: %v, want %v", got, want)
	}
	wantFindings(t, Targeted(s, batch(bucket)), PendingNotSeparable)
	wantFindings(t, Targeted(scope(t, bucket.Address), batch(bucket)), "")

	resized := instance("0").with(func(c *Change) { c.Attrs = []string{"ami", "id", "instance_type"} })
	wantFindings(t, Batch(s, batch(resized)).Findings, PendingTouchesFleet)
	swapped := instance("0").with(func(c *Change) { c.Before.ID = "i-somebodys" })
	wantFindings(t, Batch(s, batch(swapped)).Findings, PendingTouchesFleet)
}

func TestAHeldMemberWaitsAndNoTargetedPlanMayReachIt(t *testing.T) {
	s := scope(t, "aws_instance.db")
	s.Held = map[string]bool{instance("1").Address: true}
	theirs := []Change{instance("1"), attachment("1")}
	v := Batch(s, batch(theirs...))
	wantFindings(t, v.Findings, "")
	if got, want := Addresses(v.Held), Addresses(theirs); !slices.Equal(got, want) || len(v.Pending) > 0 {
		t.Errorf("held: %v, want %v; pending: %v", got, want, Addresses(v.Pending))
	}
	wantFindings(t, Targeted(s, batch()), "")
	for _, c := range theirs {
		wantFindings(t, Targeted(s, batch(c)), PendingNotSeparable)
	}
}

func TestASwapAdmitsOnlyItsOwnVolumeOnANewInstance(t *testing.T) {
	s := scope(t)
	s.Swaps, s.Batch[0].Volumes = map[string]string{"vol-0": "vol-restored"}, []inventory.Attachment{{VolumeID: "vol-restored"}}
	swapped := attachment("0").with(func(c *Change) { c.After.VolumeID = "vol-restored" })
	follows := func(c Change) Change { return c.with(func(c *Change) { c.Mentions = []string{"vol-restored"} }) }
	policy := other("aws_iam_policy.backup", Update, "policy")
	s.Baseline = NewSet([]Change{policy})

	v := Batch(s, batch(swapped, follows(other("aws_ssm_parameter.disk", Update, "value")), follows(policy), bucket))
	wantFindings(t, v.Findings, "")
	if got, want := Addresses(v.Pending), []string{policy.Address, bucket.Address}; !slices.Equal(got, want) {
		t.Errorf("pending: %v, want %v", got, want)
	}
	wantFindings(t, Batch(s, batch(swapped, follows(other("terraform_data.format[0]", Replace)))).Findings, DependentReplaced)
	wantFindings(t, Batch(s, batch(swapped.with(func(c *Change) { c.After.InstanceID = "i-0" }))).Findings, AttachmentChanged+" "+AttachmentNotRestored)
	wantFindings(t, Batch(s, batch(swapped.with(func(c *Change) { c.After.Device = "/dev/sdg" }))).Findings, AttachmentChanged)
	wantFindings(t, Batch(s, batch(swapped.with(func(c *Change) { c.After.VolumeID = "vol-1" }))).Findings, AttachmentChanged+" "+AttachmentNotRestored)
}

func TestABatchThatIsDownIsJudgedByItsTargetedPlan(t *testing.T) {
	s := scope(t, "aws_instance.db", "aws_ebs_volume.data")
	s.Underway = true
	for want, c := range map[string]Change{PendingNotSeparable: instance("1"), VolumeDestroyed: volume} {
		wantFindings(t, Batch(s, batch(c)).Findings, "")
		wantFindings(t, Targeted(s, batch(c)), want)
	}
}

func TestALaunchHoldsNewInstancesOnly(t *testing.T) {
	s := scope(t)
	s.LaunchOnly = true
	created := instance("0").with(func(c *Change) { c.Action = Create })
	wantFindings(t, Targeted(s, Plan{Changes: []Change{created}}), "")
	wantFindings(t, Targeted(s, batch(created)), PendingTouchesFleet+" "+PendingNotSeparable)
}

func TestStaging(t *testing.T) {
	patterns, before := scope(t).Patterns, Plan{Changes: []Change{bucket, instance("1")}}
	wantFindings(t, Staging(patterns, before, Plan{Changes: []Change{bucket}}), "")
	findings := Staging(patterns, before, batch(other("aws_instance.bastion", Replace)))
	wantFindings(t, findings, StagingChangesPlan+" "+StagingChangesPlan)
	if !strings.Contains(findings[0].Snippet, "lookup(") || !strings.Contains(findings[1].Fix, "variable of its own") {
		t.Errorf("a member and a bystander need different fixes: %v", findings)
	}
}

func TestConvergence(t *testing.T) {
	s := scope(t)
	s.Batch = nil
	wantFindings(t, Convergence(s, Plan{Changes: []Change{bucket, other("aws_instance.db[0]", Update, "tags")}}).Findings, "")
	wantFindings(t, Convergence(s, Plan{Changes: []Change{record}}).Findings, NotConverged)

	findings := Convergence(s, Plan{Changes: []Change{instance("0").with(func(c *Change) { c.ForcedBy = []string{"ebs_block_device"} })}}).Findings
	if wantFindings(t, findings, NotConverged); !strings.Contains(findings[0].Fix, "snapshot_id") {
		t.Errorf("the fix is %q", findings[0].Fix)
	}
}

func TestMembers(t *testing.T) {
	s := scope(t, "aws_instance.typo[*]")
	s.Fleet.State.Instances = []inventory.StateInstance{{Address: "aws_instance.db[0]"}}
	wantFindings(t, Members(s.Fleet, s.Patterns), "")
	findings := Members(s.Fleet, s.Allow)
	if wantFindings(t, findings, PatternMatchesNothing); !strings.Contains(findings[0].Cause, "aws_instance.db[0]") {
		t.Errorf("the cause does not list what exists: %s", findings[0].Cause)
	}
	s.Fleet.Members[1].Key = "0"
	wantFindings(t, Members(s.Fleet, s.Patterns), DuplicateKey)
}
