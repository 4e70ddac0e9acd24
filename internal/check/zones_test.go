package check

import (
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

func inSubnet(id string) func(*world) { return func(w *world) { w.planned().After.Subnet = id } }

func terminated(w *world) {
	was := w.member().Instance
	w.member().Instance = inventory.Instance{ID: was.ID, AMI: was.AMI, Zone: was.Zone}
	w.planned().Action = guard.Create
}

var zones = []hazard{
	{name: "zone: another subnet in it", fleet: holder, arrange: inSubnet("subnet-a")},
	{"zone: a subnet elsewhere", holder, inSubnet("subnet-b"), "zone-changes", "subnet-b, which is in us-east-1b", "subnet_id"},
	{"zone: named", holder, func(w *world) { w.planned().After.Zone = "us-east-1c" }, "zone-changes", "start in us-east-1c", ""},
	{"zone: never accepted", holder, replacement(inSubnet("subnet-b"), accepting(guard.ZoneChanges, ""), accepting(guard.ZoneNotFixed, "")), "zone-changes", `subnet_id = "subnet-`, ""},
	{"zone: EC2 does not say", holder, both(inSubnet("subnet-b"), denied), "zone-not-fixed", "did not say", ""},
	{"zone: a terminated member", holder, replacement(terminated, inSubnet("subnet-b")), "zone-changes", "only in us-east-1a", ""},
	{name: "zone: a terminated member stays", fleet: holder, arrange: replacement(terminated, inSubnet("subnet-a"))},
	{"zone: the move is not to be rolled out", holder, both(inSubnet("subnet-b"), func(w *world) {
		w.Findings = []guard.Finding{{Name: guard.PendingTouchesFleet, Address: w.member().Address}}
	}), "zone-changes", "", ""},
}

func TestAVolumeIsNeverToIgnoreAChangeOfZone(t *testing.T) {
	for name, arrange := range map[string]func(*world){
		"planned": func(w *world) {
			moved := guard.Change{Type: guard.VolumeType, Action: guard.Replace, ForcedBy: []string{zoneArgument}, Before: guard.Object{ID: "vol-1"}, After: guard.Object{Zone: "us-east-1b"}}
			w.Findings = guard.LostVolumes(guard.Plan{Changes: []guard.Change{moved}}, []string{"vol-1"})
		},
		"protected":               protectedVolume,
		"protected and encrypted": both(protectedVolume, file("override.tf", `resource "aws_ebs_volume" "sound" { encrypted = true }`)),
	} {
		w := newWorld(t, recordings[0], "aws_instance."+holder)
		arrange(w)
		if f := w.inspect()[0]; f.Name != guard.VolumeDestroyed || !strings.HasPrefix(f.Fix, guard.KeepZone) || strings.Contains(f.Snippet, zoneArgument) {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}
