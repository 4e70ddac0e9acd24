package cloud

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rotatord/rotatord/internal/inventory"
)

func TestMakeVolumeCopiesWhatEC2Accepts(t *testing.T) {
	const speed = "<iops>4000</iops><throughput>250</throughput>"
	for kind, c := range map[string]struct {
		described string
		want      map[string]string
	}{
		"gp2": {speed + "<encrypted>false</encrypted><multiAttachEnabled>false</multiAttachEnabled><outpostArn/>", nil},
		"st1": {speed + "<outpostArn>arn:outpost</outpostArn>", map[string]string{"OutpostArn": "arn:outpost"}},
		"gp3": {speed + "<encrypted>true</encrypted><kmsKeyId>arn:key</kmsKeyId>", map[string]string{"Iops": "4000", "Throughput": "250", "Encrypted": "true", "KmsKeyId": "arn:key"}},
		"io2": {speed + "<multiAttachEnabled>true</multiAttachEnabled>", map[string]string{"Iops": "4000", "MultiAttachEnabled": "true"}},
	} {
		client, fake := newFake(t, actions{
			"DescribeVolumes": inTurn(volumeSet(fmt.Sprintf("<volumeId>vol-1</volumeId><availabilityZone>z</availabilityZone><size>30</size><volumeType>%s</volumeType>%s%s",
				kind, c.described, tagSet("Name", "data", "aws:backup:source", "x", "rotatord:kept", "earlier")))),
			"CreateVolume": always("<volumeId>vol-2</volumeId>"),
		})
		id, err := client.MakeVolume(t.Context(), "snap-1", "vol-1", "db a")
		must(t, err)
		equal(t, "id", id, "vol-2")

		made := fake.callsOf("CreateVolume")[0]
		got := map[string]string{}
		for name := range made.form {
			if name != "Action" && name != "Version" && name != "ClientToken" && !strings.HasPrefix(name, "TagSpecification") {
				got[name] = made.form.Get(name)
			}
		}
		want := map[string]string{"SnapshotId": "snap-1", "AvailabilityZone": "z", "Size": "30", "VolumeType": kind}
		maps.Copy(want, c.want)
		equal(t, kind, got, want)
		equal(t, "tags", made.tags("TagSpecification.1.Tag"), map[string]string{"Name": "data", "rotatord:kept": "db a"})
	}
}

func TestOnlyARepeatOfMakeVolumeHasTheSameToken(t *testing.T) {
	client, fake := newFake(t, actions{"DescribeVolumes": inTurn(availableVolume), "CreateVolume": always("")})
	token := func(snapshot, kept string) string {
		_, err := client.MakeVolume(t.Context(), snapshot, "vol-1", kept)
		must(t, err)
		return fake.calls[len(fake.calls)-1].form.Get("ClientToken")
	}
	long := strings.Repeat("é", 300)
	first := token("snap-1", long)
	if len(first) > 64 || token("snap-1", long) != first || token("snap-2", long) == first || token("snap-1", "other") == first {
		t.Errorf("the calls are %v", fake.callsOf("CreateVolume"))
	}
}

func TestMakeVolumeNeedsBothItsSources(t *testing.T) {
	client, _ := newFake(t, actions{"DescribeVolumes": always("")})
	_, err := client.MakeVolume(t.Context(), "snap-1", "vol-gone", "db a")
	wantError(t, err, "vol-gone, whose type, size and tags it is to have, does not exist")
	_, err = client.MakeVolume(t.Context(), "", "vol-1", "db a")
	wantError(t, err, "no snapshot is named")
}

func TestKeptVolumesHaveExactlyTheLabel(t *testing.T) {
	volume := func(id, state, kept string) string {
		return fmt.Sprintf("<volumeId>%s</volumeId><status>%s</status><snapshotId>snap-1</snapshotId>%s", id, state, tagSet("rotatord:kept", kept))
	}
	kept := "db *" + strings.Repeat("x", 300)
	client, fake := newFake(t, actions{"DescribeVolumes": inTurn(volumeSet(
		volume("vol-1", "creating", kept[:255]), volume("vol-2", "available", "db a"+kept[4:255]),
		volume("vol-3", "deleting", kept[:255]), volume("vol-4", "deleted", kept[:255]),
	))})
	got, err := client.KeptVolumes(t.Context(), kept)
	must(t, err)
	equal(t, "volumes", got, []inventory.Volume{{ID: "vol-1", State: "creating", Copied: true, Snapshot: "snap-1"}})
	equal(t, "filters", fake.calls[0].filters(), map[string][]string{"tag-key": {"rotatord:kept"}})
}

func TestKeepOutlastsTheLagOfANewVolume(t *testing.T) {
	for action, kept := range map[string]string{"CreateTags": "db a", "DeleteTags": ""} {
		synctest.Test(t, func(t *testing.T) {
			early := answer{code: "InvalidVolume.NotFound"}
			client, fake := newFake(t, actions{action: inTurn(early, early, answer{}, early)})
			must(t, client.Keep(t.Context(), "vol-1", kept))
			last := fake.calls[2]
			equal(t, "volumes", last.list("ResourceId"), []string{"vol-1"})
			equal(t, "tags", last.tags("Tag"), map[string]string{"rotatord:kept": kept})
			// With an empty value, DeleteTags would take only a tag that is empty.
			equal(t, "having a value", last.form.Has("Tag.1.Value"), kept != "")
			wantError(t, client.Keep(t.Context(), "vol-1", kept), "rotatord:kept tag of vol-1")
		})
	}
}
