package rotation

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// Status is a fleet as it is now.
type Status struct {
	Fleet   string         `json:"fleet"`
	Target  image.Image    `json:"target"` // of the open rotation, or else the newest that qualifies
	Members []MemberStatus `json:"members"`
	// Rotation is the open rotation, if there is one.
	Rotation *Progress           `json:"rotation,omitempty"`
	Paused   bool                `json:"paused"`
	Rejected []journal.Rejection `json:"rejected,omitempty"`
	// Problems says, a sentence each, what is wrong that no rotation will put right by itself.
	Problems []string `json:"problems,omitempty"`
	// Next is the command that a person would run next.
	Next string `json:"next,omitempty"`
}

// MemberStatus is a member in a Status.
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
}

// Progress is how far an open rotation has come.
type Progress struct {
	ID      string        `json:"id"`
	By      string        `json:"by"`
	Back    bool          `json:"back,omitempty"`
	Rotated []string      `json:"rotated"`
	Batch   []string      `json:"batch,omitempty"` // the keys in flight
	Step    journal.Step  `json:"step,omitempty"`
	Hold    *journal.Hold `json:"hold,omitempty"`
}

// Sound reports whether every member is there and runs what it should.
func (s Status) Sound() bool {
	return len(s.Problems) == 0 && (s.Rotation == nil || len(s.Rotation.Batch) == 0) &&
		!slices.ContainsFunc(s.Members, func(m MemberStatus) bool { return m.Behind || m.State != string(inventory.Running) })
}

// Status describes the fleet as it is now. It changes nothing.
func (e *Engine) Status(ctx context.Context) (Status, error) {
	r, err := e.observe(ctx, Request{Verb: Now})
	if err != nil {
		return Status{}, err
	}
	if r.rot != nil {
		r.target, err = r.image(ctx, r.rot.Target)
	} else if findings := guard.Members(r.seen.Fleet, r.patterns); len(findings) > 0 && !r.parksAny() {
		err = refusal(findings)
	} else {
		err = r.openNew(ctx)
	}
	if err != nil {
		return Status{}, err
	}
	facts, err := r.survey(ctx)
	return facts.status(), err
}

// survey gathers what a status rests on, once the target is known.
func (r *run) survey(ctx context.Context) (survey, error) {
	s := survey{
		settings: r.Fleet, seen: r.seen, rot: r.rot, open: r.opened, target: r.target, choice: r.choice,
		noImage: r.noImage(), lostJournal: r.torn, terraform: r.Terraform.CommandLine,
	}
	if !r.opened && r.parksAny() {
		s.lostJournal = cmp.Or(s.lostJournal, "the journal is missing, though a surge has parked a member")
	}
	var err error
	if r.opened && r.rot.Batch != nil {
		s.members = withAbsent(r.seen.Fleet, r.rot.Batch)
	} else if s.members, err = r.everyMember(ctx); err != nil {
		return s, err
	}
	if s.rejections, err = r.Journal.Rejected(ctx); err != nil {
		return s, err
	}
	ids := append(slice.Map(s.members, func(m inventory.Member) string { return m.Instance.AMI }), r.seen.Values.New)
	ids = append(ids, slice.Map(s.rejections, func(x journal.Rejection) string { return x.AMI })...)
	if len(s.rejections)+len(r.Fleet.Image.Deny) > 0 {
		// Without its history, a fleet is offered another way off a rejected image.
		history, err := r.Journal.History(ctx)
		if err != nil && !errors.Is(err, journal.ErrTorn) {
			return s, err
		}
		s.last, s.origins = lastMove(history)
		for _, ami := range s.origins {
			ids = append(ids, ami)
		}
	}
	s.images, err = r.images(ctx, ids)
	return s, err
}

// parksAny reports whether the state has a parked instance of this fleet.
func (r *run) parksAny() bool {
	return slices.ContainsFunc(r.seen.Fleet.State.Instances, func(in inventory.StateInstance) bool {
		_, ours := inventory.ParkedKey(r.Fleet.Name, in.Address)
		return ours
	})
}

// withAbsent returns the members, with what only the journal knows of those in the batch.
func withAbsent(fleet inventory.Fleet, b *journal.Batch) []inventory.Member {
	members := slice.Filter(fleet.Members, func(m inventory.Member) bool { return !inBatch(b, m.Key) })
	for _, m := range b.Moves {
		in, ids := current(m, fleet), inventory.VolumeIDs(m.Volumes)
		if original := fleet.Live[m.Original]; original.Alive() && (in.ID == "" || attachmentProblem(original, ids) == "") {
			in = original // parked, and its new instance has yet to take over
		}
		members = append(members, inventory.Member{Key: m.Key, Address: m.Address, Instance: in, Attachments: m.Volumes})
	}
	return byKey(members)
}

func byKey(members []inventory.Member) []inventory.Member {
	slices.SortStableFunc(members, func(a, b inventory.Member) int { return inventory.CompareKeys(a.Key, b.Key) })
	return members
}
