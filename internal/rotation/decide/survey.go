package decide

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// Survey says whether a fleet is as it should be. Both `status` and a run that
// has no work go by it.
type Survey struct {
	// Everyone has the members that the state has lost too. Members describes each of them.
	Everyone   []inventory.Member
	Members    []MemberStatus
	Rejections []journal.Rejection
	// Last is what a rollback would take back, and Origins where it would take each member.
	Last    journal.Entry
	Origins map[string]string
	// Raised has the members whose data would refuse those.
	Raised  Raised
	Notices []journal.Notice
	// LostJournal says why nothing records a batch that may be in flight.
	LostJournal string
}

// MemberStatus is a member in a Survey.
type MemberStatus struct {
	Key        string      `json:"key"`
	Address    string      `json:"address"`
	InstanceID string      `json:"instance_id"`
	State      string      `json:"state"`
	Zone       string      `json:"zone"`
	AMI        image.Image `json:"ami"`
	VolumeIDs  []string    `json:"volume_ids"`
	// Detached lists those of VolumeIDs that its instance does not have.
	Detached []string `json:"detached_volume_ids,omitempty"`
	// Down says why it is not running with its volumes.
	Down    string `json:"down,omitempty"`
	Tainted bool   `json:"tainted,omitempty"`
	Pinned  bool   `json:"pinned"`
	Skipped bool   `json:"skipped,omitempty"`
	// Behind says that it should run another image, also for the two reasons below.
	Behind bool `json:"behind"`
	// OnRejected says that its image is rejected or denied.
	OnRejected bool `json:"on_rejected,omitempty"`
	// Lacks is the rejected image that it would otherwise have moved to.
	Lacks string `json:"lacks,omitempty"`
	// Role and Lag are in its service's words, and Trouble says why that does not see it serve.
	Role    string `json:"role,omitempty"`
	Lag     string `json:"lag,omitempty"`
	Trouble string `json:"trouble,omitempty"`
	// Notices is what EC2 has scheduled for its instance.
	Notices []journal.Notice `json:"scheduled_events,omitempty"`
}

// TakeSurvey describes a fleet whose target is known.
func TakeSurvey(f config.Fleet, s State, o Observed) (v Survey, err error) {
	if s.JournalLost() {
		v.LostJournal = cmp.Or(s.Damage, "the journal is missing, though a rotation was open")
	}
	if !s.Opened && ParksAny(f, o.Fleet.State) {
		v.LostJournal = cmp.Or(v.LostJournal, "the journal is missing, though a surge has parked a member")
	}
	if s.Opened && s.Batch() != nil {
		v.Everyone = withAbsent(o.Fleet, s.Batch())
	} else if v.Everyone, err = Everyone(s, o); err != nil {
		return v, err
	}
	if v.Rejections, err = known(o.Rejections, Need{Topic: NeedRejections}); err != nil {
		return v, err
	}
	if len(v.Rejections)+len(f.Image.Deny) > 0 {
		// With its history damaged, a fleet is offered another way off a rejected image.
		history, err := known(o.History, Need{Topic: NeedHistory})
		if err != nil {
			return v, err
		}
		v.Last, v.Origins = lastMove(history.Entries)
		v.Raised = raisedBy(history.Entries, v.Last.Target)
	}
	scheduled, err := known(o.Notices, Need{Topic: NeedNotices})
	if err != nil {
		return v, err
	}
	v.Notices = NoticesFor(slice.Map(v.Everyone, func(m inventory.Member) journal.SeenMember {
		return journal.SeenMember{Key: m.Key, InstanceID: m.Instance.ID}
	}), scheduled)
	err = o.needImages(slices.Concat(
		slice.Map(v.Everyone, func(m inventory.Member) string { return m.Instance.AMI }), []string{o.Values.New, v.Last.Previous},
		slice.Map(v.Rejections, func(x journal.Rejection) string { return x.AMI }), slices.Collect(maps.Values(v.Origins)))...)
	v.Members = slice.Map(v.Everyone, func(m inventory.Member) MemberStatus { return v.member(f, s, o, m) })
	return v, err
}

func (v Survey) member(f config.Fleet, s State, o Observed, m inventory.Member) MemberStatus {
	in, ids := m.Instance, inventory.VolumeIDs(m.Attachments)
	out := MemberStatus{
		Key: m.Key, Address: m.Address, InstanceID: in.ID, State: cmp.Or(string(in.Power), "absent"), Zone: in.Zone,
		AMI: o.Images[in.AMI], VolumeIDs: ids, Down: AttachmentProblem(in, ids), Tainted: m.Tainted,
		Skipped: Skipped(f, m.Key), OnRejected: v.Barred(f, in.AMI),
	}
	out.Detached = slice.Filter(ids, func(id string) bool { return !in.Alive() || !in.Holds(id) })
	_, node, _ := o.Clusters.Find(m.Key)
	out.Role, out.Lag = node.Role, node.Lag
	out.Trouble, _ = o.Clusters.Problem(m.Key)
	out.Notices = slice.Filter(v.Notices, func(n journal.Notice) bool { return n.Member == m.Key })
	_, out.Pinned = o.Values.Pins[m.Key]
	due := in.AMI != "" && Behind(s.Record, m) || s.Opened && MarkOf(s.Record, m) != ""
	if !due && !out.OnRejected && in.AMI != "" {
		out.Lacks = v.lacks(f, s.Choice, o, out.AMI)
	}
	out.Behind = due || out.OnRejected || out.Lacks != ""
	return out
}

// Rejection returns the rejection of an AMI, if it has one.
func (v Survey) Rejection(ami string) (journal.Rejection, bool) {
	if i := slices.IndexFunc(v.Rejections, func(x journal.Rejection) bool { return x.AMI == ami }); i >= 0 {
		return v.Rejections[i], true
	}
	return journal.Rejection{}, false
}

// Barred reports whether an AMI is rejected or denied.
func (v Survey) Barred(f config.Fleet, ami string) bool {
	_, rejected := v.Rejection(ami)
	return rejected || slices.Contains(f.Image.Deny, ami)
}

// lacks returns the newest image that nothing but its rejection keeps from a
// member. One that a person has denied as well is not missed any more.
func (v Survey) lacks(f config.Fleet, choice image.Choice, o Observed, runs image.Image) string {
	for _, over := range choice.PassedOver {
		x, rejected := v.Rejection(over.ID)
		if rejected && !slices.Contains(f.Image.Deny, over.ID) && cmp.Or(o.Images[over.ID].Created, x.At).After(runs.Created) {
			return over.ID
		}
	}
	return ""
}

// IdleFindings says why a fleet with no member to move is still not up to date.
func IdleFindings(f config.Fleet, s State, o Observed, everyone []inventory.Member) []guard.Finding {
	down := DownFindings(f, s, slice.Filter(everyone, isDown))
	if s.Request.Verb == Rollback {
		return down
	}
	return append(down, NoImage(f, o)...)
}

// Idle decides how a run with no member to move ends. It is sound if the fleet is whole.
func Idle(f config.Fleet, s State, o Observed, v Survey) (e Ending, sound bool) {
	if findings := IdleFindings(f, s, o, v.Everyone); len(findings) > 0 {
		e = Fail(s, Failure{Kind: Refused, Err: Refusal(findings)}).Ending
		if findings[0].Name == guard.MemberDown {
			e.Next = findings[0].Snippet
		}
		return e, false
	}
	e = *s.Idle
	e.Stranded = slice.Set(KeysWhere(v.Members, func(m MemberStatus) bool { return m.OnRejected || m.Lacks != "" }))
	if slices.ContainsFunc(v.Members, func(m MemberStatus) bool { return m.OnRejected && !m.Skipped }) {
		e.Outcome, e.Reason = journal.AwaitsPerson, "rotatord takes no member back to an older image unless it is asked to"
	}
	return e, true
}

// KeysWhere returns the keys of the members that keep accepts.
func KeysWhere(members []MemberStatus, keep func(MemberStatus) bool) []string {
	return slice.Map(slice.Filter(members, keep), func(m MemberStatus) string { return m.Key })
}
