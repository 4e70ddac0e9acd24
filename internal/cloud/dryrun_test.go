package cloud

import (
	"testing"
	"testing/synctest"

	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

func TestOnlyWhatEC2SaysOfTheRequestIsAnAnswer(t *testing.T) {
	for code, isAnswer := range map[string]bool{
		"DryRunOperation": true, "UnauthorizedOperation": true, "VolumeInUse": true,
		"RequestLimitExceeded": false, "AuthFailure": false, "ExpiredToken": false,
	} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := newFake(t, actions{"StopInstances": refuse(code)})
			got, err := client.DryRun(t.Context(), dryrun.Call{Action: dryrun.Stop, Instances: []string{"i-1"}})
			if (err == nil) != isAnswer || (got.Code == code) != isAnswer {
				t.Errorf("%s gives %+v and error %v", code, got, err)
			}
		})
	}
}

func TestADryLaunchNamesItsTemplateAndInterfaces(t *testing.T) {
	client, fake := newFake(t, actions{"RunInstances": refuse("DryRunOperation")})
	_, err := client.DryRun(t.Context(), dryrun.Call{Action: dryrun.Launch, Next: &guard.Object{
		Subnet: "subnet-1", Template: guard.Template{ID: "lt-1", Name: "db", Version: "3"},
		Launch: guard.Launch{Interfaces: []guard.Interface{{ID: "eni-1"}, {ID: "eni-2", Device: 1}}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	form := fake.callsOf("RunInstances")[0].form
	for name, want := range map[string]string{
		"DryRun": "true", "LaunchTemplate.LaunchTemplateId": "lt-1", "LaunchTemplate.Version": "3",
		"NetworkInterface.2.NetworkInterfaceId": "eni-2", "NetworkInterface.2.DeviceIndex": "1",
		// EC2 takes neither beside the above.
		"LaunchTemplate.LaunchTemplateName": "", "SubnetId": "",
	} {
		if got := form.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestTheDryRunsOfARestoreAreLikeItsCalls(t *testing.T) {
	client, fake := newFake(t, actions{"DescribeVolumes": inTurn(availableVolume), "CreateVolume": always(""), "DeleteTags": always("")})
	_, err := client.MakeVolume(t.Context(), "snap-1", "vol-1", "dry-run")
	must(t, err)
	must(t, client.Keep(t.Context(), "vol-1", ""))
	for _, action := range []dryrun.Action{dryrun.Restore, dryrun.Untag} {
		_, err := client.DryRun(t.Context(), dryrun.Call{Action: action, Volume: inventory.Attachment{VolumeID: "vol-1"}, SnapshotID: "snap-1"})
		must(t, err)
		calls := fake.callsOf(string(action))
		calls[0].form.Set("DryRun", "true")
		equal(t, string(action), calls[1].form, calls[0].form)
	}
}
