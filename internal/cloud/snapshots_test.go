package cloud

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/inventory"
)

var setOfA = inventory.SnapshotSet{Fleet: "db", Member: "a", Rotation: "r2"}

func snapshot(volume, fleet, rotationID, state string) string {
	return fmt.Sprintf(`<item><snapshotId>snap-of-%[1]s</snapshotId><volumeId>%[1]s</volumeId><status>%[4]s</status>
		<startTime>2026-01-02T03:04:05.000Z</startTime><volumeSize>20</volumeSize><tagSet>
		<item><key>rotatord:device</key><value>/dev/sdf</value></item>
		<item><key>rotatord:fleet</key><value>%[2]s</value></item>
		<item><key>rotatord:member</key><value>a</value></item>
		<item><key>rotatord:rotation</key><value>%[3]s</value></item></tagSet></item>`, volume, fleet, rotationID, state)
}

func snapshots(items ...string) answer {
	return answer{body: "<snapshotSet>" + strings.Join(items, "") + "</snapshotSet>"}
}

func TestSnapshotTakesWhatIsMissingAllAtOnce(t *testing.T) {
	inASecond := func(a answer) func(call) answer {
		return func(call) answer { time.Sleep(time.Second); return a }
	}
	synctest.Test(t, func(t *testing.T) {
		client, fake := newFake(t, actions{
			"DescribeSnapshots": inASecond(snapshots(
				snapshot("vol-done", "db", "r2", "pending"),
				snapshot("vol-earlier", "db", "r1", "completed"),
				snapshot("vol-failed", "db", "r2", "error"),
			)),
			"DescribeVolumes": inASecond(answer{}),
			"CreateSnapshot":  inASecond(answer{}),
		})
		var volumes []inventory.Attachment
		for _, id := range []string{"vol-done", "vol-earlier", "vol-failed", "vol-new"} {
			volumes = append(volumes, inventory.Attachment{VolumeID: id, Device: "/dev/sdf"})
		}
		start := time.Now()
		must(t, client.Snapshot(t.Context(), setOfA, volumes))
		equal(t, "virtual time taken", time.Since(start), 2*time.Second)

		var taken []string
		for _, c := range fake.callsOf("CreateSnapshot") {
			taken = append(taken, c.form.Get("VolumeId"))
			equal(t, "tags", c.tags("TagSpecification.1.Tag"), map[string]string{
				"rotatord:fleet": "db", "rotatord:member": "a", "rotatord:rotation": "r2",
				"rotatord:device": "/dev/sdf", "Name": "db a /dev/sdf",
			})
		}
		slices.Sort(taken)
		equal(t, "volumes", taken, []string{"vol-earlier", "vol-failed", "vol-new"})
	})
}

func TestSnapshotTooSoonAfterAnother(t *testing.T) {
	tooSoon := answer{code: "SnapshotCreationPerVolumeRateExceeded"}
	for name, c := range map[string]struct {
		creates []answer
		later   answer
		calls   int
		want    string
	}{
		"our own, whose answer was lost": {[]answer{{lost: true}, tooSoon}, snapshots(snapshot("vol-1", "db", "r2", "pending")), 2, ""},
		"a backup job's":                 {[]answer{tooSoon, tooSoon, {}}, snapshots(), 3, ""},
		"for good":                       {[]answer{tooSoon}, snapshots(), snapshotTries, "taking a snapshot of vol-1"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, fake := newFake(t, actions{"CreateSnapshot": inTurn(c.creates...), "DescribeSnapshots": inTurn(snapshots(), c.later), "DescribeVolumes": always("")})
				wantError(t, client.Snapshot(t.Context(), setOfA, []inventory.Attachment{{VolumeID: "vol-1"}}), c.want)
				equal(t, "calls", len(fake.callsOf("CreateSnapshot")), c.calls)
			})
		})
	}
}

func TestSnapshotsAreOnlyThoseOfThisAccountAndFleet(t *testing.T) {
	client, fake := newFake(t, actions{"DescribeSnapshots": inTurn(snapshots(
		snapshot("vol-1", "db", "r2", "completed"),
		snapshot("vol-2", "db2", "r2", "completed"),
		snapshot("vol-3", "db", "", "completed"), // a backup that copied a volume's tags
	))})
	got, err := client.Snapshots(t.Context(), "db", []string{"vol-1", "vol-2", "vol-3"})
	must(t, err)
	equal(t, "snapshots", got, []inventory.Snapshot{
		{ID: "snap-of-vol-1", Set: setOfA, VolumeID: "vol-1", Device: "/dev/sdf", SizeGiB: 20, Started: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), State: "completed"},
	})
	equal(t, "owners", fake.calls[0].list("Owner"), []string{"self"})
	equal(t, "volumes", fake.calls[0].filters()["volume-id"], []string{"vol-1", "vol-2", "vol-3"})
}

func TestASnapshotAndItsDryRunCarryTheVolumesTags(t *testing.T) {
	pairs := []string{"Name", "data", "aws:backup:source", "x", "rotatord:kept", "x", "rotatord:fleet", "other"}
	want := map[string]string{"Name": "data", "rotatord:fleet": "db", "rotatord:member": "a", "rotatord:rotation": "dry-run", "rotatord:device": "/dev/sdf"}
	for _, key := range numbered("Cost", 47) { // These sort before Name.
		if pairs = append(pairs, key, "7"); len(want) < 50 {
			want[key] = "7"
		}
	}
	client, fake := newFake(t, actions{
		"DescribeSnapshots": always(""), "CreateSnapshot": always(""),
		"DescribeVolumes": inTurn(volumeSet("<volumeId>vol-1</volumeId>" + tagSet(pairs...))),
	})
	volume := inventory.Attachment{VolumeID: "vol-1", Device: "/dev/sdf"}
	disks, err := client.Disks(t.Context(), []string{"vol-1"})
	must(t, err)
	_, err = client.DryRun(t.Context(), dryrun.Call{Action: dryrun.Snapshot, Volume: volume, Fleet: "db", Member: "a", Tags: disks["vol-1"].Tags})
	must(t, err)
	must(t, client.Snapshot(t.Context(), setOfA, []inventory.Attachment{volume}))

	calls := fake.callsOf("CreateSnapshot")
	equal(t, "tags of the dry run", calls[0].tags("TagSpecification.1.Tag"), want)
	want["rotatord:rotation"] = "r2"
	equal(t, "tags", calls[1].tags("TagSpecification.1.Tag"), want)
}

func TestSnapshotStates(t *testing.T) {
	const archive, restored = "<storageTier>archive</storageTier>", "<restoreExpiryTime>2026-02-01T00:00:00.000Z</restoreExpiryTime>"
	for _, c := range []struct{ state, more, want string }{
		{"pending", "", "pending"},
		{"completed", "<storageTier>standard</storageTier>", "completed"},
		{"completed", archive, "archived"},
		{"completed", archive + restored, "completed"},
		{"recoverable", archive, "error"},
		{"recovering", "", "error"},
	} {
		item := strings.Replace(snapshot("vol-1", "db", "r2", c.state), "<tagSet>", c.more+"<tagSet>", 1)
		client, _ := newFake(t, actions{"DescribeSnapshots": inTurn(snapshots(item))})
		got, err := client.Snapshots(t.Context(), "db", []string{"vol-1"})
		must(t, err)
		equal(t, c.state+c.more, got[0].State, c.want)
	}
}

func TestDeleteSnapshot(t *testing.T) {
	for code, want := range map[string]string{"": "", "InvalidSnapshot.NotFound": "", "InvalidSnapshot.InUse": "deleting snapshot snap-1"} {
		client, _ := newFake(t, actions{"DeleteSnapshot": refuse(code)})
		wantError(t, client.DeleteSnapshot(t.Context(), "snap-1"), want)
	}
}
