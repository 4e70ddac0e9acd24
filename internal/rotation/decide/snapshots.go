package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// The states of a set. All but the last are a snapshot's too.
const (
	Completed  = "completed"
	Pending    = "pending"
	Archived   = "archived"
	Incomplete = "incomplete"
)

// Set is the snapshots of one member in one rotation, as they are listed.
type Set struct {
	Member   string    `json:"member"`
	Rotation string    `json:"rotation"`
	Taken    time.Time `json:"taken"`
	// SizeGiB is that of the volumes together.
	SizeGiB int `json:"size_gib"`
	// State is completed if the set can be restored. Otherwise it is pending, archived or incomplete.
	State string `json:"state"`
	// Lack says what keeps it from being completed.
	Lack      string        `json:"lack,omitempty"`
	Snapshots []SetSnapshot `json:"snapshots"`
}

// SetSnapshot is a snapshot in a Set.
type SetSnapshot struct {
	ID       string `json:"id"`
	VolumeID string `json:"volume_id"`
	Device   string `json:"device"`
	SizeGiB  int    `json:"size_gib"`
	State    string `json:"state"`
}

// TakesSnapshots reports whether a rotation does. A restore keeps the volumes
// themselves, and a set of what it has just left must not become the newest.
func TakesSnapshots(f config.Fleet, r *journal.Rotation) bool {
	return f.Rollout.Snapshot && r.Restore == nil
}

// Sets returns the members' sets, by member and then newest first.
func Sets(s State, o Observed) ([]Set, error) {
	members := o.Fleet.Members
	if b := s.Batch(); b != nil {
		members = withAbsent(o.Fleet, b)
	}
	history, err := known(o.History, Need{Topic: NeedHistory})
	if err != nil {
		return nil, err
	}
	owners, restores := volumeOwners(s, members), slice.Map(history.Entries, func(e journal.Entry) *journal.Restore { return e.Restore })
	if s.Record != nil {
		restores = append(restores, s.Record.Restore)
	}
	for _, r := range slice.Filter(restores, func(r *journal.Restore) bool { return r != nil }) {
		for _, swap := range r.Swaps { // a member's sets outlast its volumes
			owners[swap.Original] = cmp.Or(owners[swap.Original], r.Member)
		}
	}
	// By volume, as another state's fleet may have the same name.
	snapshots, err := known(o.Snapshots, Need{Topic: NeedSnapshots, IDs: slices.Sorted(maps.Keys(owners))})
	if err != nil {
		return nil, err
	}
	type name struct{ member, rotation string }
	grouped := map[name][]inventory.Snapshot{}
	for _, snapshot := range snapshots {
		n := name{owners[snapshot.VolumeID], snapshot.Set.Rotation}
		grouped[n] = append(grouped[n], snapshot)
	}
	byKey := slice.Index(members, func(m inventory.Member) string { return m.Key })
	var sets []Set
	for n, snapshots := range grouped {
		sets = append(sets, newSet(n.member, n.rotation, snapshots, byKey[n.member].Attachments))
	}
	slices.SortFunc(sets, func(a, b Set) int {
		return cmp.Or(inventory.CompareKeys(a.Member, b.Member), b.Taken.Compare(a.Taken), cmp.Compare(b.Rotation, a.Rotation))
	})
	return sets, nil
}

// volumeOwners returns the member of each volume.
func volumeOwners(s State, members []inventory.Member) map[string]string {
	owners := map[string]string{}
	for _, m := range s.LastSeen.Members { // the state may have lost it since
		for _, id := range m.VolumeIDs {
			owners[id] = m.Key
		}
	}
	for _, m := range members {
		for _, a := range m.Attachments {
			owners[a.VolumeID] = m.Key
		}
	}
	return owners
}

func newSet(member, rotation string, snapshots []inventory.Snapshot, volumes []inventory.Attachment) Set {
	slices.SortFunc(snapshots, func(a, b inventory.Snapshot) int {
		return cmp.Or(cmp.Compare(a.Device, b.Device), a.Started.Compare(b.Started))
	})
	set := Set{Member: member, Rotation: rotation, Taken: snapshots[0].Started, State: Completed}
	worsen := func(state, lack string) {
		if order := []string{Completed, Pending, Archived, Incomplete}; slices.Index(order, state) > slices.Index(order, set.State) {
			set.State, set.Lack = state, lack
		}
	}
	for i, s := range snapshots {
		set.Snapshots = append(set.Snapshots, SetSnapshot{ID: s.ID, VolumeID: s.VolumeID, Device: s.Device, SizeGiB: s.SizeGiB, State: s.State})
		switch {
		case i+1 < len(snapshots) && snapshots[i+1].VolumeID == s.VolumeID:
			continue // it has failed, and was taken again
		case s.State == Completed, s.State == Pending, s.State == Archived:
			worsen(s.State, fmt.Sprintf("no volume can be made from %s yet", s.ID))
		default:
			worsen(Incomplete, fmt.Sprintf("%s of %s has failed", s.ID, s.Device))
		}
		set.SizeGiB += s.SizeGiB
	}
	for _, a := range volumes {
		if _, has := set.of(a, volumes); !has {
			worsen(Incomplete, fmt.Sprintf("it has no snapshot of %s (%s)", a.Device, a.VolumeID))
		}
	}
	return set
}

// of returns the last snapshot of one of a member's volumes, or else of one that it had at that device and has no more.
func (set Set) of(a inventory.Attachment, all []inventory.Attachment) (SetSnapshot, bool) {
	found := slice.Filter(set.Snapshots, func(s SetSnapshot) bool { return s.VolumeID == a.VolumeID })
	if len(found) == 0 {
		found = slice.Filter(set.Snapshots, func(s SetSnapshot) bool {
			return inventory.SameDevice(s.Device, a.Device) && !slices.Contains(inventory.VolumeIDs(all), s.VolumeID)
		})
	}
	if len(found) == 0 {
		return SetSnapshot{}, false
	}
	return found[len(found)-1], true
}

// Expired returns the snapshots older than each member's newest sets. An incomplete
// set does not count, and neither may a member be left with only sets that could still fail.
func Expired(sets []Set, keep int) (ids []string) {
	kept, safe := map[string]int{}, map[string]bool{}
	for _, set := range sets {
		switch {
		case kept[set.Member] >= keep && safe[set.Member]:
			ids = append(ids, slice.Map(set.Snapshots, func(s SetSnapshot) string { return s.ID })...)
		case set.State != Incomplete:
			kept[set.Member]++
			safe[set.Member] = safe[set.Member] || set.State != Pending
		}
	}
	return ids
}
