package dryrun

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
)

type change func(*world)

func answers(a Answer, actions ...Action) change { return func(w *world) { w.answer(a, actions...) } }
func next(edit func(*guard.Object)) change       { return func(w *world) { edit(w.Members[0].Next) } }
func kms(action KeyAction, code string) change {
	return func(w *world) { w.keyAnswers[action] = Answer{Code: code} }
}
func keyIs(state string) change { return func(w *world) { w.key.State = state } }

var (
	report     change = func(w *world) { w.Report = true }
	ownRole    change = func(w *world) { w.Members[0].OwnCredentials = true }
	surge      change = func(w *world) { w.settings.Rollout.Strategy = config.Surge }
	dataKeyed  change = func(w *world) { w.disks["vol-f0"] = Disk{Key: keyARN} }
	rootKeyed  change = func(w *world) { w.disks["vol-root"] = Disk{Key: keyARN} }
	hadProfile change = func(w *world) { w.original.HasProfile = true }
	restoring  change = func(w *world) {
		w.disks["vol-f0"], w.disks["vol-g0"] = Disk{}, Disk{}
		w.Swaps = []journal.Swap{{Original: "vol-f0", Snapshot: "snap-f"}, {Original: "vol-g0", Snapshot: "snap-g"}}
	}

	noLaunch     = answers(notAllowed("ec2:RunInstances", "instance/*"), Launch)
	noTerminate  = answers(notAllowed("ec2:TerminateInstances", "instance/i-0"), Terminate)
	noKeyPair    = answers(Answer{"InvalidKeyPair.NotFound", "The key pair 'ops' does not exist"}, Launch)
	badValue     = answers(Answer{"InvalidParameterValue", "Invalid value for tenancy."}, Launch)
	nothing      = answers(bareDenial, harmlessFirst...)
	standInImage = next(func(o *guard.Object) { o.AMI = "ami-standin" })
	unknownTags  = next(func(o *guard.Object) { o.Launch.Unknown = []string{"tags"} })
	rootTags     = next(func(o *guard.Object) { o.Launch.Disks = []guard.Disk{{Tags: map[string]string{"Name": "root"}}} })
)

func TestJudging(t *testing.T) {
	for _, c := range []struct {
		name    string
		changes []change
		want    string // the names of the findings; a warning's ends in ?
		says    string
	}{
		{"all is allowed", nil, "", ""},
		{"no launch", []change{noLaunch}, "not-permitted", `"Action": ["ec2:RunInstances"]`},
		{"no launch, in a report", []change{report, noLaunch}, "not-permitted", "ec2:RunInstances"},
		{"no PassRole", []change{answers(notAllowed(passRole, roleARN), Launch)}, "not-permitted", `"Resource": ["` + roleARN + `"]`},
		{"no tags at the launch", []change{answers(notAllowed("ec2:CreateTags", "instance/*"), Launch)}, "not-permitted", `"ec2:CreateAction": "RunInstances"`},
		{"a denial that names nothing", []change{answers(bareDenial, Launch), next(func(o *guard.Object) { o.Launch.Profile = "db" })}, "not-permitted", "iam:PassRole"},
		{"two volumes are told once", []change{answers(bareDenial, Detach)}, "not-permitted", "volume/*"},
		{"each action is told", []change{answers(bareDenial, Stop, Snapshot)}, "not-permitted not-permitted", "snapshot/*"},
		{"snapshots are off", []change{answers(bareDenial, Snapshot), func(w *world) { w.settings.Rollout.Snapshot = false }}, "", ""},
		{"rights that the plan does not need", []change{answers(bareDenial, Monitor, Modify, Tag, Untag, Restore)}, "", ""},
		{"monitoring", []change{answers(bareDenial, Monitor), next(func(o *guard.Object) { o.Launch.Monitoring = true })}, "not-permitted", "ec2:MonitorInstances"},
		{"no source check", []change{answers(bareDenial, Modify), next(func(o *guard.Object) { o.Launch.NoSourceDestCheck = true })}, "not-permitted", "ec2:ModifyInstanceAttribute"},
		{"root disk tags", []change{answers(bareDenial, Tag), rootTags}, "not-permitted", "ec2:CreateTags"},
		{
			"an explicit deny", []change{answers(denialOf("ec2:StopInstances", "instance/i-0", "with an explicit deny in a service control policy"), Stop)},
			"not-permitted", "No Allow overrides the Deny in the service control policy",
		},
		{
			"a boundary", []change{answers(denialOf("ec2:StopInstances", "instance/i-0", "because no permissions boundary allows the action"), Stop)},
			"not-permitted", "statements of the permissions boundary",
		},

		{"a restore takes no snapshot", []change{restoring, answers(bareDenial, Snapshot)}, "", ""},
		{"no volume from a snapshot", []change{restoring, answers(notAllowed("ec2:CreateVolume", "snapshot/snap-f"), Restore)}, "not-permitted", "snapshot/*"},
		{"no tags on a new volume", []change{restoring, answers(notAllowed("ec2:CreateTags", "volume/*"), Restore)}, "not-permitted", `"ec2:CreateAction": "CreateVolume"`},
		{"no untagging", []change{restoring, answers(bareDenial, Untag)}, "not-permitted", `"aws:TagKeys": "rotatord:kept"`},
		{"rotatord tags kept volumes itself", []change{restoring, ownRole, rootTags, answers(bareDenial, Tag)}, "not-permitted not-tried?", "present volumes with rotatord:kept"},
		{"a terminated member is restored too", []change{restoring, answers(bareDenial, Restore), func(w *world) { w.Members[0].Instance.Power = inventory.Terminated }}, "not-permitted", "CreateVolume"},
		{"the key of a restored volume", []change{restoring, dataKeyed, keyIs("Disabled")}, "key-unusable", keyARN},

		{"a read-only report", []change{report, nothing, dataKeyed}, "not-tried?", "ec2:TerminateInstances"},
		{"a read-only run", []change{nothing}, strings.TrimSpace(strings.Repeat("not-permitted ", 7)), ""},

		{"the provider launches with its own role", []change{ownRole, noLaunch}, "not-tried?", `accept = ["not-tried"]`},
		{"and terminates", []change{ownRole, noTerminate}, "not-tried?", "provider block"},
		{"but not in a surge", []change{ownRole, surge, noTerminate}, "not-permitted", ""},
		{"and never stops", []change{ownRole, answers(bareDenial, Stop)}, "not-permitted", ""},
		{"and may see other things", []change{ownRole, noKeyPair}, "not-tried?", "InvalidKeyPair.NotFound"},

		{"unknown tags may be why", []change{unknownTags, noLaunch}, "not-tried?", "lacked the final tags"},
		{"but not of a denied subnet", []change{unknownTags, answers(notAllowed("ec2:RunInstances", "subnet/subnet-1"), Launch)}, "not-permitted", "subnet-1"},
		{"nor of PassRole", []change{unknownTags, answers(notAllowed(passRole, roleARN), Launch)}, "not-permitted", ""},
		{"a profile that the plan does not show", []change{hadProfile, noLaunch}, "not-tried?", "iam_instance_profile"},
		{"the present image may be why", []change{standInImage, answers(notAllowed("ec2:RunInstances", "image/ami-new"), Launch)}, "not-tried?", "final ami"},
		{"but not of any denial", []change{standInImage, next(func(o *guard.Object) { o.Subnet = "" }), answers(bareDenial, Launch)}, "not-permitted", ""},

		{"a key pair is gone", []change{noKeyPair}, "launch-invalid", "key_name"},
		{"a wrong value", []change{badValue}, "launch-invalid", "Invalid value for tenancy"},
		{"a wrong value among unknown ones", []change{unknownTags, badValue}, "not-tried?", ""},
		{"an answer that is not known", []change{answers(Answer{Code: "Blocked"}, Stop)}, "not-tried?", "Blocked"},
		{"the volume is attached, of course", []change{answers(Answer{Code: "VolumeInUse"}, Attach)}, "", ""},
		{"and its device taken", []change{answers(Answer{"InvalidParameterValue", "Attachment point /dev/sdf is already in use"}, Attach)}, "", ""},
		{"a terminated member is only launched", []change{nothing, func(w *world) { w.Members[0].Instance.Power = inventory.Terminated }}, "not-permitted", "RunInstances"},
		{"there is no plan", []change{noLaunch, func(w *world) { w.Members[0].Next = nil }}, "", ""},

		{"a key that may be used", []change{dataKeyed}, "", ""},
		{"AWS's key", []change{dataKeyed, kms(DataKey, "AccessDeniedException"), func(w *world) { w.key.AWSManaged = true }}, "", ""},
		{"no grant", []change{dataKeyed, kms(Grant, "AccessDeniedException")}, "key-not-tried?", "AWS denies kms:CreateGrant"},
		{"no description", []change{dataKeyed, kms("", "AccessDeniedException")}, "key-not-tried?", "AWS denies kms:DescribeKey"},
		{"no way to KMS", []change{dataKeyed, func(w *world) { w.kmsErr = errors.New("timeout") }}, "key-not-tried?", "KMS did not answer"},
		{"a disabled key", []change{dataKeyed, keyIs("Disabled")}, "key-unusable", "aws kms enable-key --region eu-west-1 --key-id " + keyARN},
		{"a key to be deleted", []change{dataKeyed, keyIs("PendingDeletion")}, "key-unusable", "cancel-key-deletion"},
		{"a key that is gone", []change{dataKeyed, kms("", "NotFoundException")}, "key-unusable", "Do not stop the instance"},
		{"the key of the new root", []change{next(func(o *guard.Object) { o.Launch.Disks = []guard.Disk{{Key: "alias/db"}} }), keyIs("Disabled")}, "key-unusable", "alias/db"},
		{"a key that is being left behind", []change{rootKeyed, keyIs("Disabled")}, "key-unusable?", "an undo"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(1)
			for _, change := range c.changes {
				change(w)
			}
			var names []string
			var text string
			for _, f := range w.try(t) {
				names = append(names, f.Name+map[bool]string{true: "?"}[f.Warning])
				text += fmt.Sprintln(f, f.Snippet)
				if strings.HasPrefix(f.Snippet, "{") && !json.Valid([]byte("["+f.Snippet+"]")) {
					t.Errorf("the statements are not JSON:\n%s", f.Snippet)
				}
			}
			if got := strings.Join(names, " "); got != c.want || !strings.Contains(text, c.says) || strings.Contains(text, "c2VjcmV0") {
				t.Errorf("found %q, want %q with %q and no encoded message:\n%s", got, c.want, c.says, text)
			}
		})
	}
}

func TestOneDenialReadsTheSameForEveryMember(t *testing.T) {
	w := newWorld(30)
	w.answers[Stop] = func(c Call) Answer { return notAllowed("ec2:StopInstances", "instance/"+c.Instances[0]) }
	found, distinct := w.try(t), map[guard.Finding]bool{}
	for _, f := range found {
		f.Address = ""
		distinct[f] = true
	}
	if len(found) != 30 || len(distinct) != 1 || !strings.Contains(found[0].Snippet, `"aws:ResourceTag/Name": "db-*"`) {
		t.Errorf("%d findings, of which these differ: %v", len(found), distinct)
	}
}

func TestPattern(t *testing.T) {
	for names, want := range map[string]string{"db-a,db-b": "db-*", "db,db": "db", "db,db-2": "db*", "a,b": "", "db,": "", "né,nè": "n*"} {
		if got := pattern(strings.Split(names, ",")); got != want {
			t.Errorf("%s: %q, want %q", names, got, want)
		}
	}
}
