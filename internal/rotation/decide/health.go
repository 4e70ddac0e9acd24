package decide

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// Subject is a member that a check or a hook is about.
type Subject struct {
	Member        string
	Instance      inventory.Instance
	VolumeIDs     []string
	OldInstanceID string // both empty outside a batch
	OldPrivateIP  string
	// Groups lists the target groups that it has to be in.
	Groups []inventory.Target
	// Idle says that it has yet to get its volumes, so only EC2 can be asked about it.
	Idle bool
	// Node is who it was in its cluster when its batch began.
	Node journal.Node
	// Peers lists every member of the fleet, this one too.
	Peers []Peer
}

// Peer is a member as commands are told of it. One without an instance has only its key.
type Peer struct {
	Key        string `json:"key"`
	InstanceID string `json:"instance_id"`
	PrivateIP  string `json:"private_ip"`
}

// Subject returns the member as checks and hooks see it.
func (m BatchMember) Subject() Subject {
	return Subject{Member: m.Key, Instance: m.Instance, VolumeIDs: m.Volumes.IDs(), OldInstanceID: m.Original, OldPrivateIP: m.OriginalIP, Groups: m.Targets, Node: m.Node}
}

// Others returns the members outside a batch, which may be nil, that the fleet
// counts on. One that the state has lost has no instance.
func Others(f config.Fleet, r *journal.Rotation, b *journal.Batch, fleet inventory.Fleet) []Subject {
	all := slice.Map(fleet.Members, func(m inventory.Member) Subject {
		return Subject{Member: m.Key, Instance: m.Instance, VolumeIDs: inventory.VolumeIDs(m.Attachments)}
	})
	if r != nil {
		present := slice.Set(keysOf(fleet.Members))
		for _, m := range slice.Filter(r.Roster, func(m journal.Listed) bool { return !present[m.Key] }) {
			all = append(all, Subject{Member: m.Key})
		}
	}
	skip := slice.Set(f.Rollout.Skip)
	return slice.Filter(all, func(s Subject) bool { return !skip[s.Member] && !InBatch(b, s.Member) })
}

// Subjects returns all the members that the fleet counts on, those of the batch in flight first.
func Subjects(f config.Fleet, s State, fleet inventory.Fleet) (all []Subject) {
	if b := s.Batch(); b != nil {
		all = slice.Map(Arriving(b, fleet), BatchMember.Subject)
	}
	return append(all, Others(f, s.Record, s.Batch(), fleet)...)
}

// Peers returns every member by key. Of one that has two instances, a subject says which counts.
func Peers(f config.Fleet, s State, fleet inventory.Fleet, subjects []Subject) []Peer {
	peers := slice.Map(Company(f, s, fleet, subjects), func(s Subject) Peer { return Peer{s.Member, s.Instance.ID, s.Instance.PrivateIP} })
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.Key, b.Key) })
	return peers
}

// IsMember reports whether a key is a member's, even one's that the state has lost.
func IsMember(s State, fleet inventory.Fleet, key string) bool {
	_, present := fleet.Member(key)
	return present || slices.ContainsFunc(s.LastSeen.Members, func(m journal.SeenMember) bool { return m.Key == key }) ||
		s.Record != nil && slices.ContainsFunc(s.Record.Roster, func(m journal.Listed) bool { return m.Key == key })
}

// Roster returns the members as a record lists them, with those that only a plain plan knows of.
func Roster(s State, o Observed, plan guard.Plan) []journal.Listed {
	return slice.Map(WithDropped(s, o, plan), func(m inventory.Member) journal.Listed {
		if !m.Instance.Alive() { // a plan does not show which of the loose volumes are its own
			m.Attachments = withAttachments(m.Attachments, missingAttachments(plan)[""])
		}
		return journal.Listed{Key: m.Key, Addresses: append([]string{m.Address}, slice.Map(m.Attachments, func(a inventory.Attachment) string { return a.Address })...)}
	})
}

// Signal is how a member's problem shows, which decides what can be concluded from it.
type Signal int

const (
	// Unknown: nothing shows that it is well, or that it is not.
	Unknown Signal = iota + 1
	// Failing: checks or target groups say so. They may be speaking of the cluster.
	Failing
	// Down: it does not run with its volumes, or its host has failed.
	Down
	// Crashed: its operating system does not answer, or has shut down.
	Crashed
)

// Problem is what is wrong with a member. The zero value is none.
type Problem struct {
	Text   string
	Signal Signal
	// Fails names the checks and the target groups that say Failing.
	Fails []string
}

// Problems holds the members that have one, by key.
type Problems map[string]Problem

func (all Problems) String() string {
	return plain.List(slice.Map(sortedKeys(all), func(key string) string { return key + " (" + all[key].Text + ")" }))
}

// Split parts the problems of a batch's members from the rest.
func (all Problems) Split(b *journal.Batch) (inside, outside Problems) {
	inside, outside = Problems{}, Problems{}
	for key, p := range all {
		if InBatch(b, key) {
			inside[key] = p
		} else {
			outside[key] = p
		}
	}
	return inside, outside
}

// Out lists the problems for a preview.
func (all Problems) Out() []OutMember {
	return slice.Map(sortedKeys(all), func(key string) OutMember { return OutMember{key, all[key].Text} })
}

func (all Problems) have(signals ...Signal) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(all)), func(p Problem) bool { return slices.Contains(signals, p.Signal) })
}

// FailedCheck is a check of the fleet's settings that did not pass.
type FailedCheck struct {
	Name   string
	Err    error
	NotRun bool
}

// InstanceProblem says what EC2 has against a member. If it has anything, no check is worth running.
func InstanceProblem(s Subject, status inventory.Impairment) Problem {
	switch text := AttachmentProblem(s.Instance, s.VolumeIDs); {
	case text != "" && s.Instance.Power != inventory.Running && strings.HasPrefix(s.Instance.Reason, "Client.InstanceInitiatedShutdown"):
		return Problem{Text: text, Signal: Crashed}
	case text != "":
		return Problem{Text: text, Signal: Down}
	case status.Host:
		return Problem{Text: status.Text, Signal: Down}
	case status.Guest:
		return Problem{Text: status.Text, Signal: Crashed}
	case status.Text != "":
		return Problem{Text: status.Text, Signal: Unknown}
	}
	return Problem{}
}

// ServiceProblem says what its cluster, its target groups and its checks have against a member.
func ServiceProblem(f config.Fleet, s Subject, v cluster.Survey, targets []inventory.Target, checks []FailedCheck) (p Problem) {
	note := func(text, name string, speaks bool) {
		p.Text, p.Signal = cmp.Or(p.Text, text), max(p.Signal, Unknown)
		if speaks {
			p.Signal, p.Fails = Failing, append(p.Fails, name)
		}
	}
	if text, failed := nodeProblem(v, s); text != "" {
		note(f.Service.Kind+": "+text, serviceCheck, failed)
	}
	for _, t := range s.Groups {
		if !Listed(targets, t) {
			note("it is not in target group "+t.GroupName(), "", false)
		}
	}
	for _, t := range targets {
		if t.Problem != "" && !slices.Contains(f.Health.IgnoreTargetGroups, t.GroupName()) {
			note(t.Problem, t.Group, !t.Draining)
		}
	}
	for _, c := range checks {
		note(c.Err.Error(), c.Name, !c.NotRun)
	}
	return p
}

// Listed reports whether a registration is among some.
func Listed(targets []inventory.Target, t inventory.Target) bool {
	return slices.ContainsFunc(targets, func(u inventory.Target) bool { return u.Group == t.Group && u.Port == t.Port })
}
