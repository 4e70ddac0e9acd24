package decide

import (
	"slices"
	"strconv"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// lostBatch rebuilds the batch that was in flight from the trail, tfvars, the state and EC2. It is nil if none was.
func (a *admission) lostBatch() (*journal.Batch, error) {
	b := &journal.Batch{
		Number: 1, Strategy: string(config.Surge), Started: a.o.Now, Touched: true,
		Undo: "the journal was lost", Moves: parkedMoves(a.f, a.s, a.o),
	}
	trail := a.s.LastSeen.Trail
	if len(b.Moves) == 0 && !anyParked(a.o.Fleet.State) && (trail == nil || len(trail.Batch) > 0) {
		plain, err := a.o.plain()
		if err != nil || plain.Rejected != nil { // the preflight will say why
			return nil, err
		}
		b.Strategy = string(config.Replace)
		if b.Moves, b.Loose = a.displaced(plain.Plan); len(b.Moves) == 0 {
			a.Unexplained = slice.Filter(plain.Plan.Changes, IsDependent)
		}
	}
	rollout, size := a.f.Rollout, max(len(a.o.Fleet.Members), len(a.s.LastSeen.Members))
	if len(b.Moves) == 0 || trail == nil && !Parks(b) && len(b.Moves) > max(rollout.Canary, rollout.BatchSize.Of(size+len(b.Moves))) {
		return nil, nil // more than a batch is not rotatord's doing
	}
	b.Moves = slice.Map(b.Moves, func(m journal.Move) journal.Move {
		if was, ok := inTrail(trail, m.Key); ok {
			m.Targets, m.Node, m.Stopped = was.Targets, was.Node, a.o.Now // nothing says that after_attach has run
			// One variable cannot say where a rollback was taking a member, or what a replaced one ran.
			if !hasPins(a.f) && (was.FromAMI == trail.Entry.Target || was.Reason != "") && !a.o.Fleet.Live[m.Original].Alive() {
				m.FromAMI, m.ToAMI = was.ToAMI, was.ToAMI
			}
			// A restore that has launched its instance goes on. Any other gets the member's own volumes back.
			if now := Current(m, a.o.Fleet); len(was.Swaps) > 0 && (!now.Alive() || now.ID == was.Original || was.Discarded != "") {
				m.Volumes, m.Swaps, m.Discarded, b.Strategy = was.Volumes, was.Swaps, was.Discarded, string(restoring)
			}
		}
		return m
	})
	return b, nil
}

func inTrail(trail *journal.Trail, key string) (journal.Move, bool) {
	if trail == nil {
		return journal.Move{}, false
	}
	m, ok := slice.Index(trail.Batch, func(m journal.Move) string { return m.Key })[key]
	return m, ok
}

// anyParked reports whether the state has a parked instance, of any fleet.
func anyParked(state inventory.State) bool {
	return slices.ContainsFunc(state.Instances, func(in inventory.StateInstance) bool {
		return inventory.Resource(in.Address) == inventory.ParkedResource
	})
}

// ParksAny reports whether the state has a parked instance of this fleet.
func ParksAny(f config.Fleet, state inventory.State) bool {
	return slices.ContainsFunc(state.Instances, func(in inventory.StateInstance) bool {
		_, ours := inventory.ParkedKey(f.Name, in.Address)
		return ours
	})
}

// parkedMoves finds a surge by its parked instances.
func parkedMoves(f config.Fleet, s State, o Observed) []journal.Move {
	var moves []journal.Move
	fleet := o.Fleet
	managed := slice.Set(slice.Map(fleet.State.Volumes, func(v inventory.StateVolume) string { return v.ID }))
	for _, in := range fleet.State.Instances {
		key, ok := inventory.ParkedKey(f.Name, in.Address)
		if !ok {
			continue
		}
		now, _ := fleet.Member(key)
		m := journal.Move{Key: key, Address: now.Address, Original: in.ID, FromAMI: in.AMI, Stopped: o.Now}
		if now.Address == "" {
			m.Address = addressOf(f, s, key)
		}
		if !fleet.Live[in.ID].Alive() && now.Instance.Alive() {
			m.FromAMI = now.Instance.AMI // the surge had all but ended
		}
		m.ToAMI = m.FromAMI
		m.Volumes = slice.Filter(fleet.State.Attachments, func(a inventory.Attachment) bool {
			return a.InstanceID == in.ID || a.InstanceID == now.Instance.ID
		})
		// An apply that was adopting the attachments may have dropped them from the state.
		for _, disk := range now.Instance.Disks {
			if (managed[disk.VolumeID] || !disk.DeleteOnTermination) && !slices.Contains(inventory.VolumeIDs(m.Volumes), disk.VolumeID) {
				m.Volumes = append(m.Volumes, inventory.Attachment{VolumeID: disk.VolumeID, Device: disk.Device})
			}
		}
		moves = append(moves, m)
	}
	return moves
}

// addressOf returns where a member belongs, going by the last run or else by the first pattern.
func addressOf(f config.Fleet, s State, key string) string {
	for _, seen := range s.LastSeen.Members {
		if seen.Key == key && seen.Address != "" {
			return seen.Address
		}
	}
	address := f.Terraform.Instances[0]
	for _, part := range strings.SplitN(key, "/", max(1, strings.Count(address, "[*]"))) {
		if _, err := strconv.Atoi(part); err != nil {
			part = strconv.Quote(part)
		}
		address = strings.Replace(address, "[*]", "["+part+"]", 1)
	}
	return address
}

// displaced finds the members that a plain plan would have to make whole.
func (a *admission) displaced(plan guard.Plan) (moves []journal.Move, loose []string) {
	f, o, fleet, values := a.f, a.o, a.o.Fleet, a.o.Values
	missing, trail := missingAttachments(plan), a.s.LastSeen.Trail
	for _, m := range fleet.Members {
		// A salvage passes no checks, so the only live instance that it may replace
		// is a failed launch: one that has no disk, while volumes wait for it.
		// One that was to be replaced for its taint may have been drained already.
		was, trailed := inTrail(trail, m.Key)
		if m.Tainted && m.Instance.Alive() && (was.Reason == "" || was.Original != m.Instance.ID) && (len(m.Instance.Disks) > 0 || len(missing[""]) == 0) {
			a.Warnings = append(a.Warnings, m.Address+" is tainted, so the next plain apply replaces it; see that it holds no data of its own, or untaint it")
			return nil, nil
		}
		whole := m.Instance.Alive() && !m.Tainted && len(missing[m.Instance.ID]) == 0
		unpinned := hasPins(f) && values.New != "" && values.AMI(m.Key) != m.Instance.AMI
		planned, _ := plan.Find(m.Address)
		// A pin alone shows nothing: with ignore_changes, a variable may have been raised long ago.
		if trailed || trail == nil && !Skipped(f, m.Key) && (!whole || unpinned && (isDown(m) || planned.Action == guard.Replace)) {
			m.Attachments = withAttachments(m.Attachments, missing[m.Instance.ID])
			move := moveBack(m, o)
			if len(missing[m.Instance.ID]) > 0 {
				move.Stopped = o.Now // a lost apply may have attached them, and after_attach has yet to run
			}
			moves = append(moves, move)
		}
	}
	for _, m := range absent(a.s, o, plan, len(moves) > 0) {
		if _, trailed := inTrail(trail, m.Key); trailed || trail == nil {
			moves = append(moves, moveBack(m, o))
		}
	}
	return moves, inventory.VolumeIDs(missing[""])
}
