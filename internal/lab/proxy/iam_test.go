package proxy

import (
	"net/url"
	"os"
	"strings"
	"testing"
)

const policies = "../../../deploy/iam/"

func shipped(t *testing.T, name string) Policy {
	t.Helper()
	p, err := ReadPolicy(policies + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPoliciesWithholdWhatTheyShould(t *testing.T) {
	for _, c := range []struct{ policy, call, params, lacks string }{
		{"rotate", "ec2:RunInstances", "TagSpecification.1.ResourceType=instance", ""},
		{"rotate", "ec2:DeleteVolume", "VolumeId=vol-1", "ec2:DeleteVolume for rotatord"},
		{"rotate", "ec2:CreateTags", "ResourceId.1=vol-1", ""},
		{"rotate", "ec2:CreateTags", "ResourceId.1=i-1", "ec2:CreateTags for rotatord"},
		{"rotate", "ec2:CreateTags", "ResourceId.1=snap-1", "ec2:CreateTags for rotatord"},
		{"rotate", "ec2:CreateVolume", "SnapshotId=snap-1&TagSpecification.1.ResourceType=volume", ""},
		{"rotate", "ec2:DeleteTags", "ResourceId.1=vol-1", ""},
		{"rotate", "ec2:DeleteTags", "ResourceId.1=snap-1", "ec2:DeleteTags for rotatord"},
		{"rotate", "kms:CreateGrant", "", "kms:CreateGrant for rotatord"},
		{"rotate", "kms:Decrypt", "", "kms:Decrypt for rotatord"},
		{"read-only", "s3:HeadObject", "", ""},
		{"read-only", "s3:PutObject", "", "s3:PutObject for rotatord"},
		{"read-only", "ssm:SendCommand", "", "ssm:SendCommand for rotatord"},
		{"read-only", "ec2:StopInstances", "InstanceId.1=i-1", "ec2:StopInstances for rotatord"},
	} {
		service, action, _ := strings.Cut(c.call, ":")
		params, _ := url.ParseQuery(c.params)
		calls := Calls{{Caller: Rotatord, Service: service, Action: action, Params: params}}
		if got := strings.Join(shipped(t, c.policy).Lacks(calls), ", "); got != c.lacks {
			t.Errorf("for %s %s, %s.json lacks %q, want %q", c.call, c.params, c.policy, got, c.lacks)
		}
	}
}

func TestTheRotatingPolicyFitsAManagedPolicy(t *testing.T) {
	// IAM counts all but white space. The room is for names longer than the placeholders.
	const limit, room = 6144, 500
	text, err := os.ReadFile(policies + "rotate.json")
	if size := len(strings.Join(strings.Fields(string(text)), "")); err != nil || size > limit-room {
		t.Errorf("it has %d characters, want at most %d; error %v", size, limit-room, err)
	}
}

func TestADryRunIsAnsweredAndChangesNothing(t *testing.T) {
	p := newAccount(t)
	p.upstream = "" // A call that was passed on would fail.
	p.Fail(Action("StopInstances"), NoCapacity)
	made := len(p.Calls())
	for _, call := range []string{stop, detach, move, terminate, "RunInstances ImageId=ami-2"} {
		if code := send(p, call+" DryRun=true"); code != "DryRunOperation" {
			t.Errorf("%s: %q", call, code)
		}
	}
	if code := send(p, "DeleteVolume VolumeId=vol-2 DryRun=true"); code != "UnauthorizedOperation" {
		t.Errorf("what the policy denies: %q", code)
	}
	calls := p.Calls()[made:]
	if len(calls.Where(Call.Mutates))+len(p.Outages())+len(p.Violations()) > 0 || len(calls.Where(DryRun("StopInstances"))) != 1 {
		t.Errorf("calls %v, outages %v, violations %v", calls, p.Outages(), p.Violations())
	}
}

func TestAWithheldActionFailsDryAndRealCalls(t *testing.T) {
	for action, call := range map[string]string{
		"ec2:StopInstances": stop,
		"ec2:CreateVolume":  restore,
		"ec2:DeleteTags":    "DeleteTags ResourceId.1=vol-1",
		"iam:PassRole":      "RunInstances Id=i-4 IamInstanceProfile.Name=db",
		"ec2:CreateTags":    "CreateSnapshot VolumeId=vol-1 TagSpecification.1.ResourceType=snapshot",
	} {
		p := newAccount(t)
		answers := func() string { return send(p, call+" DryRun=true") + "," + send(p, call) }
		restore := p.Withhold(action)
		if got := answers(); got != "UnauthorizedOperation,UnauthorizedOperation" || len(p.Outages()) > 0 {
			t.Errorf("without %s: %s, outages %v", action, got, p.Outages())
		}
		restore()
		if got := answers(); got != "DryRunOperation," {
			t.Errorf("with %s back: %s", action, got)
		}
	}
}

func TestOnlyARealAttachNeedsTheVolumesKey(t *testing.T) {
	const attach = "AttachVolume VolumeId=vol-3 InstanceId=i-2 Device=/dev/sdf"
	p := newAccount(t)
	mustSend(t, p, "CreateVolume Id=vol-3 Zone=a KmsKeyId=k")
	p.Withhold("kms:CreateGrant")
	if got := send(p, attach+" DryRun=true") + "," + send(p, attach); got != "DryRunOperation,UnauthorizedOperation" {
		t.Errorf("answers: %s", got)
	}
}
