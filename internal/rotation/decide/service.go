package decide

import (
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// What follows from a survey of the fleet's service for its members. What follows for a stop is in spare.go.

// serviceCheck is the name under which the service speaks among the checks, of which none has an empty one.
const serviceCheck = ""

// Company returns some subjects, and after them the rest of the fleet: a cluster is known through all of its members.
func Company(f config.Fleet, s State, fleet inventory.Fleet, subjects []Subject) (all []Subject) {
	if b := s.Batch(); b != nil { // in a surge, the original may still be the one with the data
		subjects = slices.Concat(subjects, slice.Map(Rescuable(f, b, fleet), BatchMember.Subject))
	}
	f.Rollout.Skip = nil
	named := map[string]bool{}
	for _, s := range slices.Concat(subjects, Subjects(f, s, fleet)) {
		if !named[s.Member] {
			all, named[s.Member] = append(all, s), true
		}
	}
	return all
}

// Rival returns the original of a member that has no volume to show which of its instances counts, such as an arbiter.
func (s Subject) Rival() string {
	return plain.When(len(s.VolumeIDs) == 0 && s.OldInstanceID != s.Instance.ID, s.OldInstanceID)
}

// Surveyed returns a subject as a survey is told of it. A rival is the member for as long as it runs.
func (s Subject) Surveyed(live map[string]inventory.Instance, seen journal.LastSeen) cluster.Instance {
	rival := live[s.Rival()]
	if s.Instance = live[s.Instance.ID]; rival.Power == inventory.Running {
		s.Instance = rival
	}
	in := cluster.Instance{
		Member: s.Member, Address: s.Instance.PrivateIP, Seat: cluster.Seat{Cluster: s.Node.Cluster, Node: s.Node.ID}, Addresses: s.Node.Addresses,
		Up: !s.Idle && AttachmentProblem(s.Instance, s.VolumeIDs) == "",
	}
	if i := slices.IndexFunc(seen.Members, func(m journal.SeenMember) bool { return m.Key == s.Member }); i >= 0 {
		in.Addresses = slices.Concat(in.Addresses, seen.Members[i].Addresses)
	}
	return in
}

// addressesOf returns those that a member's cluster may know it by. They outlast
// a batch in what was last seen, for a mend, a cancel or a cluster that is down.
func addressesOf(v cluster.Survey, key string, before []string) []string {
	p, surveyed := v.Places[key]
	switch _, n, seated := v.Find(key); {
	case !surveyed:
		return before
	case !v.Can.Readdress:
		return nil
	case seated && v.Former(key) == "":
		return p.Among(n.Hosts)
	}
	// A cluster that is about to be told of the present one may not get to say that it was.
	return slice.Distinct(slice.Filter(slices.Concat(p.Addresses, []string{p.Address}), func(address string) bool { return address != "" }))
}

// nodeOf records who a member is in its cluster, since an instance on which nothing starts cannot say so.
func nodeOf(v cluster.Survey, key string) journal.Node {
	node := journal.Node{Addresses: addressesOf(v, key, nil)}
	if c, n, seated := v.Find(key); seated {
		node.Cluster, node.ID, node.Version = c.ID, n.ID, plain.When(c.OneWay, n.Version)
	}
	return node
}

// misaddressed reports whether a member's cluster may still know it by a former address.
func misaddressed(v cluster.Survey, key string) bool {
	c, _, _ := v.Find(key)
	p := v.Places[key]
	moved := slices.ContainsFunc(p.Addresses, func(address string) bool { return address != p.Address })
	return v.Former(key) != "" || v.Can.Readdress && moved && c.ID == "" && p.Reply != cluster.Refused
}

// Misaddressed returns the members of which that is so.
func Misaddressed(v cluster.Survey) []string {
	return slice.Filter(slices.Sorted(maps.Keys(v.Places)), func(key string) bool { return v.Places[key].Up && misaddressed(v, key) })
}

// nodeProblem says what the service has against a member, and whether its server is known to have failed.
func nodeProblem(v cluster.Survey, s Subject) (text string, failed bool) {
	text, failed = v.Problem(s.Member)
	// A server that has come up as another node may lack nothing but its data.
	return text, failed && (s.Node.ID == "" || v.Places[s.Member].Seat.Node == s.Node.ID)
}

// Joined reports whether each of some members has its place in its cluster again, if not yet all its data.
func Joined(v cluster.Survey, members []string) bool {
	return slice.All(members, func(key string) bool {
		_, n, _ := v.Find(key)
		return v.Places[key].Reply == cluster.Named && n.State != cluster.Absent
	})
}

// Unfinished adds to a round's problems what else a batch has to wait for: its clusters'
// trouble, and whatever could not be done for them. Neither says anything about the batch.
func Unfinished(f config.Fleet, b *journal.Batch, v cluster.Survey, problems Problems, undone error) Problems {
	problems = maps.Clone(problems)
	for _, key := range BatchKeys(b) {
		c, _, _ := v.Find(key)
		switch p := problems[key]; {
		case undone != nil && p.Signal <= Unknown:
			problems[key] = Problem{Text: undone.Error(), Signal: Unknown}
		case c.Trouble != "" && p.Text == "":
			problems[key] = Problem{Text: f.Service.Kind + ": " + c.Trouble, Signal: Unknown}
		}
	}
	return problems
}

// Handover is a leader that has to give way, and the node to ask to take over.
type Handover struct {
	cluster.Part
	Leader, Heir cluster.Node
}

// Handovers returns those that have to come before some members go. The heir is
// one that has had its turn, if there is one, so that leadership moves only once.
func Handovers(f config.Fleet, s State, o Observed, members []string) (all []Handover) {
	if !o.Clusters.Can.HandOver {
		return nil
	}
	due := slice.Set(slice.Map(Due(f, s.Record, o.Fleet), func(m inventory.Member) string { return o.Clusters.Places[m.Key].Seat.Node }))
	for _, part := range o.Clusters.Parts(members) {
		if leader, heirs, _ := part.Succession(); len(heirs) > 0 {
			best := max(0, slices.IndexFunc(heirs, func(n cluster.Node) bool { return !due[n.ID] }))
			all = append(all, Handover{part, leader, heirs[best]})
		}
	}
	return all
}

// AwaitsApproval reports whether a person has yet to approve the leader's turn.
func AwaitsApproval(f config.Fleet, r *journal.Rotation) bool {
	return f.Rollout.Approval == config.ApproveLeader && !r.Approved && !r.Rollback && (r.Batch == nil || r.Batch.Undo == "")
}

// Owes reports whether a run that has ended has preparations to take back, and may do so.
func (s State) Owes() bool {
	forbidden := s.Failure != nil && (s.Failure.Kind == Killed || s.Failure.Kind == Declined)
	return !s.Restored && !forbidden && s.Preparations.Any()
}

// opensHook reports whether before_rotation has yet to run, or after_rotation to be promised.
func opensHook(f config.Fleet, s State) bool {
	open := s.Preparations.Hook
	return (open == nil || !open.Done) && (HasHook(f, config.BeforeRotation) || HasHook(f, config.AfterRotation))
}

// HookMayFail reports whether a run goes on after a failed before_rotation: it is on a way back, or members may be away.
func HookMayFail(s State, o Observed) bool {
	return s.Batch() != nil || s.Record.Rollback || s.Record.Ending != nil || cancelled(s.Record, o.Pending)
}
