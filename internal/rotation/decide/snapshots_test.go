package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
)

func TestExpiredSnapshots(t *testing.T) {
	for _, tc := range []struct {
		name, states string // of one member's sets, oldest first
		keep         int
		want         []string
	}{
		{"the newest stay", "completed completed completed", 2, []string{"0"}},
		{"a pending set counts", "completed completed pending", 2, []string{"0"}},
		{"but is never all that is left", "completed completed pending", 1, []string{"0"}},
		{"a failed set does not count", "completed completed error completed", 2, []string{"0"}},
		{"too few", "completed", 2, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			snapshots := []inventory.Snapshot{{ID: "of another member", VolumeID: "vol-b", State: "completed"}}
			for i, state := range strings.Fields(tc.states) {
				id := fmt.Sprint(i)
				snapshots = append(snapshots, inventory.Snapshot{ID: id, VolumeID: "vol-a", Set: inventory.SnapshotSet{Rotation: id}, Started: time.Unix(int64(i), 0), State: state})
			}
			o := Observed{History: &History{}, Snapshots: &snapshots}
			for _, key := range []string{"a", "b"} {
				o.Fleet.Members = append(o.Fleet.Members, inventory.Member{Key: key, Attachments: []inventory.Attachment{{VolumeID: "vol-" + key}}})
			}
			sets, err := Sets(State{}, o)
			if got := Expired(sets, tc.keep); err != nil || !slices.Equal(got, tc.want) {
				t.Errorf("got %v, %v; want %v", got, err, tc.want)
			}
		})
	}
}

func TestASnapshotThatWasTakenAgainCompletesItsSet(t *testing.T) {
	volume := inventory.Attachment{VolumeID: "vol-a", Device: "/dev/sdf"}
	set := newSet("a", "r", []inventory.Snapshot{
		{ID: "again", VolumeID: "vol-a", SizeGiB: 8, Started: time.Unix(2, 0), State: Completed},
		{ID: "failed", VolumeID: "vol-a", SizeGiB: 8, Started: time.Unix(1, 0), State: "error"},
	}, []inventory.Attachment{volume})
	if taken, _ := set.of(volume, nil); set.State != Completed || set.SizeGiB != 8 || taken.ID != "again" {
		t.Errorf("the set is %+v, and the volume would be made from %s", set, taken.ID)
	}
}

func TestShieldsNameEachBlockOnce(t *testing.T) {
	got := shields([]string{`aws_instance.db["a"]`, `aws_instance.db["b"]`, `aws_instance.solo`, `module.db["aws_instance.x"].aws_instance.this[0]`})
	want := []string{`aws_instance.db["rotatord-none"]`, `aws_instance.solo["rotatord-none"]`, `module.db["aws_instance.x"].aws_instance.this["rotatord-none"]`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
