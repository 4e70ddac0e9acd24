package cloud

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
)

var setOfA = inventory.SnapshotSet{Fleet: "db", Member: "a", Rotation: "r2"}

func snapshot(volume, fleet, rotationID, state string) string {
	return fmt.Sprintf(`<item><snapshotId>snap-of-%[1]s</snapshotId><volumeId>%[1]s</volumeId><status>%[4]s</status>
		<startTime>2026-01-02T03:04:05.000Z</startTime><tagSet>
		<item><key>rotatord:fleet</key><value>%[2]s</value></item>
		<item><key>rotatord:member</key><value>a</value></item>
		<item><key>rotatord:rotation</key><value>%[3]s</value></item></tagSet></item>`, volume, fleet, rotationID, state)
}

func snapshots(items ...string) answer {
	return answer{body: "<snapshotSet>" + strings.Join(items, "") + "</snapshotSet>"}
}

func TestSnapshotTakesWhatIsMissingAllAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, fake := newFake(t, actions{
			"DescribeSnapshots": inTurn(snapshots(
				snapshot("vol-done", "db", "r2", "pending"),
				snapshot("vol-earlier", "db", "r1", "completed"),
				snapshot("vol-failed", "db", "r2", "error"),
			)),
			"CreateSnapshot": func(call) answer { time.Sleep(time.Second); return answer{} },
		})
		var volumes []inventory.Attachment
		for _, id := range []string{"vol-done", "vol-earlier", "vol-failed", "vol-new"} {
			volumes = append(volumes, inventory.Attachment{VolumeID: id, Device: "/dev/sdf"})
		}
		start := time.Now()
		must(t, client.Snapshot(t.Context(), setOfA, volumes))
		equal(t, "virtual time taken", time.Since(start), time.Second)

		var taken []string
		for _, c := range fake.callsOf("CreateSnapshot") {
			taken = append(taken, c.form.Get("VolumeId"))
			tags := map[string]string{}
			for i := range 5 {
				prefix := fmt.Sprint("TagSpecification.1.Tag.", i+1)
				tags[c.form.Get(prefix+".Key")] = c.form.Get(prefix + ".Value")
			}
			equal(t, "tags", tags, map[string]string{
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
				client, fake := newFake(t, actions{"CreateSnapshot": inTurn(c.creates...), "DescribeSnapshots": inTurn(snapshots(), c.later)})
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
		{ID: "snap-of-vol-1", Set: setOfA, Started: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), State: "completed"},
	})
	equal(t, "owners", fake.calls[0].list("Owner"), []string{"self"})
	equal(t, "volumes", fake.calls[0].filters()["volume-id"], []string{"vol-1", "vol-2", "vol-3"})
}

func TestDeleteSnapshot(t *testing.T) {
	for code, want := range map[string]string{"": "", "InvalidSnapshot.NotFound": "", "InvalidSnapshot.InUse": "deleting snapshot snap-1"} {
		client, _ := newFake(t, actions{"DeleteSnapshot": refuse(code)})
		wantError(t, client.DeleteSnapshot(t.Context(), "snap-1"), want)
	}
}
