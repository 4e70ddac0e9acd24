package decide

import (
	"strconv"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/shell"
)

// Verb is what a run is asked to do.
type Verb string

const (
	// Now starts a rotation or continues one, unless it waits for a person.
	Now Verb = "now"
	// Tick is a scheduled Now. When the last run left nobody behind and there
	// is no new image, it does not start Terraform.
	Tick Verb = "tick"
	// Replace gives members new instances, from the code as it is, on the AMI that each runs.
	Replace Verb = "replace"
	// Restore gives one member volumes that are made from a snapshot set.
	Restore Verb = "restore"
	// Continue goes on with a rotation that was interrupted or waits for a window, and starts none.
	Continue Verb = "continue"
	// Resume lifts a pause or a halt, gives approval, and goes on.
	Resume Verb = "resume"
	// Rollback returns the members of the open or the last rotation to their old AMIs.
	Rollback Verb = "rollback"
	// Cancel ends the open rotation between batches, and keeps the pins.
	Cancel Verb = "cancel"
)

// purpose returns that of the rotation which a verb starts.
func (v Verb) purpose() journal.Purpose {
	return map[Verb]journal.Purpose{Replace: journal.ToReplace, Restore: journal.ToRestore}[v]
}

// Request is one run's task.
type Request struct {
	Verb    Verb     `json:"verb"`
	AMI     string   `json:"ami,omitempty"`
	Batches *int     `json:"batches,omitempty"` // nil: all
	Members []string `json:"members,omitempty"`
	// Set is the rotation whose snapshots a Restore takes. Without one, it takes the newest.
	Set string `json:"rotation,omitempty"`
	// Anytime overrides maintenance windows and freezes, for an urgent patch.
	Anytime bool `json:"anytime,omitempty"`
	// IgnoreHealth opens the gate for this run, whoever is out.
	IgnoreHealth bool `json:"ignore_health,omitempty"`
	// By names who asked. Only a daemon's own runs are not a person's.
	By string `json:"by,omitempty"`

	// Confirm, if set, is asked before the first change.
	Confirm func(Preview) bool `json:"-"`
	// Stop, once closed, ends the run at the next point where every member has
	// its instance and its volumes. Ending the run's context ends it at once.
	Stop <-chan struct{} `json:"-"`
}

// Preview is what a run would do.
type Preview struct {
	Fleet string `json:"fleet"`
	// With a Purpose there is no Target.
	Purpose    journal.Purpose    `json:"purpose,omitempty"`
	Strategy   string             `json:"strategy"`
	Target     image.Image        `json:"target"`
	PassedOver []image.PassedOver `json:"passed_over,omitempty"`
	// Rotation is the id of the open rotation that the run would continue.
	Rotation string `json:"rotation,omitempty"`
	Back     bool   `json:"back,omitempty"`
	// Mend says that the one batch brings back members that are down.
	Mend    bool              `json:"mend,omitempty"`
	Batches [][]PlannedMember `json:"batches"`
	// Shrunk says that the clusters cannot spare as many members at once as the settings ask.
	Shrunk bool `json:"shrunk,omitempty"`
	// Left lists the members that are behind, and that this run would leave so.
	Left []string `json:"left,omitempty"`
	// Outdated lists the members that have a change of code pending, which their new instances would get.
	Outdated []journal.Outdated `json:"outdated,omitempty"`
	Restore  *journal.Restore   `json:"restore,omitempty"`
	// Cautions says, a sentence each, what a person has to know before saying yes.
	Cautions []string `json:"cautions,omitempty"`
	// Out lists the members that are out of service, if the run would ignore that.
	Out        []OutMember     `json:"out,omitempty"`
	Dependents []guard.Change  `json:"dependents"`
	Pending    []guard.Change  `json:"pending"`
	Findings   []guard.Finding `json:"findings"`
}

// PlannedMember is a member in a Preview.
type PlannedMember struct {
	Key        string   `json:"key"`
	InstanceID string   `json:"instance_id"`
	Zone       string   `json:"zone"`
	FromAMI    string   `json:"from_ami"`
	ToAMI      string   `json:"to_ami"`
	VolumeIDs  []string `json:"volume_ids"`
	// Reason is empty if it moves for its image.
	Reason journal.Reason `json:"reason,omitempty"`
	// Role is its service's word. Leads says that it goes last, and HandsOver that it gives way first.
	Role      string `json:"role,omitempty"`
	Leads     bool   `json:"leads,omitempty"`
	HandsOver bool   `json:"hands_over,omitempty"`
}

// OutMember is a member that is out of service.
type OutMember struct {
	Key     string `json:"key"`
	Problem string `json:"problem"`
}

// UsageError is a request that names something that does not exist.
type UsageError struct{ Problem string }

func (e *UsageError) Error() string { return e.Problem }

// Command writes a request for a fleet as it is typed.
func (req Request) Command(fleet string) string {
	words := []string{"rotate", string(req.Verb), fleet}
	if req.AMI != "" {
		words = append(words, "--ami", req.AMI)
	}
	for _, key := range req.Members {
		words = append(words, "--member", key)
	}
	if req.Set != "" {
		words = append(words, "--rotation", req.Set)
	}
	if req.Batches != nil {
		words = append(words, "--batches", strconv.Itoa(*req.Batches))
	}
	if req.Anytime {
		words = append(words, "--anytime")
	}
	if req.IgnoreHealth {
		words = append(words, "--ignore-health")
	}
	return shell.Line(words...)
}

// Command writes the request that is nothing but this verb.
func (v Verb) Command(fleet string) string { return Request{Verb: v}.Command(fleet) }
