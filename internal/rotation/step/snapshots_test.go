package step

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
			snapshots := []inventory.Snapshot{{ID: "of another member", Set: inventory.SnapshotSet{Member: "b"}, State: "completed"}}
			for i, state := range strings.Fields(tc.states) {
				id := fmt.Sprint(i)
				snapshots = append(snapshots, inventory.Snapshot{ID: id, Set: inventory.SnapshotSet{Member: "a", Rotation: id}, Started: time.Unix(int64(i), 0), State: state})
			}
			if got := expired(snapshots, tc.keep); !slices.Equal(got, tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}
