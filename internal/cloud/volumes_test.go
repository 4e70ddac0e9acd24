package cloud

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rotatord/rotatord/internal/inventory"
)

func volumeHeldBy(instance, device, state string) answer {
	return answer{body: fmt.Sprintf(`<volumeSet><item><volumeId>vol-1</volumeId><status>in-use</status><attachmentSet>
		<item><instanceId>%s</instanceId><device>%s</device><status>%s</status></item></attachmentSet></item></volumeSet>`,
		instance, device, state)}
}

var availableVolume = answer{body: "<volumeSet><item><volumeId>vol-1</volumeId><status>available</status></item></volumeSet>"}

func TestVolumesNameTheirHolders(t *testing.T) {
	for state, want := range map[string][]inventory.Holder{
		"busy":     {{InstanceID: "i-1", Status: "busy"}},
		"detached": nil,
	} {
		client, _ := newFake(t, actions{"DescribeVolumes": inTurn(volumeHeldBy("i-1", "/dev/sdf", state))})
		got, err := client.Volumes(t.Context(), []string{"vol-1", "vol-gone"})
		must(t, err)
		equal(t, state, got, []inventory.Volume{{ID: "vol-1", State: "in-use", Holders: want}})
	}
}

func TestDetachAfterALostAnswer(t *testing.T) {
	attached := volumeHeldBy("i-1", "/dev/sdf", "attached")
	for name, c := range map[string]struct {
		looks []answer
		want  string
	}{
		"available":        {[]answer{availableVolume}, ""},
		"detaching":        {[]answer{volumeHeldBy("i-1", "/dev/sdf", "detaching")}, ""},
		"description lags": {[]answer{attached, attached, attached, attached, attached, availableVolume}, ""},
		"still attached":   {[]answer{attached}, "detaching vol-1 from i-1"},
		"no such volume":   {[]answer{{}}, "IncorrectState"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, fake := newFake(t, actions{
					"DetachVolume":    inTurn(answer{lost: true}, answer{code: "IncorrectState"}),
					"DescribeVolumes": inTurn(c.looks...),
				})
				wantError(t, client.Detach(t.Context(), "vol-1", "i-1"), c.want)
				equal(t, "request", fake.calls[0].form.Encode(), "Action=DetachVolume&InstanceId=i-1&Version=2016-11-15&VolumeId=vol-1")
				equal(t, "attempts", len(fake.callsOf("DetachVolume")), 2)
			})
		})
	}
}

func TestDetachInsistsOnAnInstance(t *testing.T) {
	client, _ := newFake(t, nil)
	wantError(t, client.Detach(t.Context(), "vol-1", ""), "no instance is named")
}

func TestAttachAfterALostAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		look answer
		want string
	}{
		"attached":         {volumeHeldBy("i-1", "/dev/sdf", "attached"), ""},
		"attaching":        {volumeHeldBy("i-1", "/dev/sdf", "attaching"), ""},
		"leaving":          {volumeHeldBy("i-1", "/dev/sdf", "detaching"), "VolumeInUse"},
		"another instance": {volumeHeldBy("i-2", "/dev/sdf", "attached"), "attaching vol-1 to i-1 as /dev/sdf"},
		"another device":   {volumeHeldBy("i-1", "/dev/sdg", "attached"), "VolumeInUse"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, _ := newFake(t, actions{
					"AttachVolume":    inTurn(answer{lost: true}, answer{code: "VolumeInUse"}),
					"DescribeVolumes": inTurn(c.look),
				})
				wantError(t, client.Attach(t.Context(), "vol-1", "i-1", "/dev/sdf"), c.want)
			})
		})
	}
}

func TestSnapshotsInTheWay(t *testing.T) {
	snapshot := func(id, volume, state string) string {
		return fmt.Sprintf("<item><snapshotId>%s</snapshotId><volumeId>%s</volumeId><status>%s</status></item>", id, volume, state)
	}
	listed := snapshot("snap-1", "vol-st1", "pending") + snapshot("snap-2", "vol-st1", "completed") + snapshot("snap-3", "vol-gp3", "pending") +
		strings.Repeat(snapshot("snap-4", "vol-busy", "pending"), 5)
	client, _ := newFake(t, actions{
		"DescribeSnapshots": always("<snapshotSet>" + listed + "</snapshotSet>"),
		"DescribeVolumes": always(`<volumeSet><item><volumeId>vol-st1</volumeId><volumeType>st1</volumeType></item>
			<item><volumeId>vol-gp3</volumeId><volumeType>gp3</volumeType></item><item><volumeId>vol-busy</volumeId></item></volumeSet>`),
	})
	got, err := client.SnapshotsInTheWay(t.Context(), []string{"vol-st1", "vol-gp3", "vol-busy"})
	must(t, err)
	equal(t, "snapshots", slices.Compact(got), []string{"snap-1 of vol-st1", "snap-4 of vol-busy"})
}

func TestProductCodes(t *testing.T) {
	client, _ := newFake(t, actions{"DescribeVolumeAttribute": always("<productCodes><item><productCode>abc</productCode><type>marketplace</type></item></productCodes>")})
	got, err := client.ProductCodes(t.Context(), "vol-1")
	must(t, err)
	equal(t, "codes", got, []string{"abc"})
}
