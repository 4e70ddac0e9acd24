package decide

import (
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Observed is everything outside the run that a decision rests on.
type Observed struct {
	Now time.Time
	// Patterns and Allow are the fleet's instances and allow_changes, parsed.
	Patterns, Allow inventory.Patterns

	Fleet    inventory.Fleet
	Values   tfvars.Values
	HasFiles bool // Values has been read
	Pending  journal.PendingRequest
	Stopping bool // a signal has asked the run to end
	HasPlan  bool // the batch has a saved plan to apply
	// Problems says what was wrong with each member when it was last checked.
	Problems Problems
	// Clusters is the last survey of the fleet's service. Every round of checks takes one.
	Clusters cluster.Survey

	// The rest costs a call or a plan, and is nil until a decision has asked for it.

	// Images holds every AMI that was asked about. One that is gone has only its id.
	Images     map[string]image.Image
	Choice     *image.Choice
	Rejections *[]journal.Rejection
	History    *History
	Plain      *Plain
	// Familiar holds the instances that the members had when they were last seen.
	Familiar map[string]inventory.Instance
	// Groups holds the target groups of each member, by instance id.
	Groups *map[string][]inventory.Target
	// Lookalikes lists the instances that match a launch, or hold its volumes.
	Lookalikes *[]inventory.Instance
	Hazards    *[]guard.Finding
	// Notices is what EC2 has scheduled for any instance.
	Notices   *[]inventory.Notice
	Snapshots *[]inventory.Snapshot
	Volumes   *[]inventory.Volume
	// Health is one thorough round of checks on every member, since the last step.
	Health *Problems
}

// History is the rotations that have ended, or why they cannot be read.
type History struct {
	Entries []journal.Entry
	Damage  error
}

// Plain is the plan of the files as they are, or why Terraform rejected it.
type Plain struct {
	Plan     guard.Plan
	Rejected *guard.PlanError
}

// HasFleet reports whether the state and EC2 have been read.
func (o Observed) HasFleet() bool { return o.Fleet.Live != nil }

// Need is the error of a function that cannot go on without something that has
// not been observed yet. Its caller looks that up, and calls it again.
type Need struct {
	Topic Topic
	// IDs are AMIs for Images, instances for Familiar, and volumes for Lookalikes, Snapshots and Volumes.
	IDs      []string
	Specs    []journal.LaunchSpec // for Lookalikes
	Members  []inventory.Member   // for Hazards: those that would get an instance
	Findings []guard.Finding      // for Hazards: what the guard has found
}

// Topic names the part of Observed that is needed.
type Topic string

const (
	NeedFiles      Topic = "the variables"
	NeedFleet      Topic = "the fleet"
	NeedImages     Topic = "images"
	NeedChoice     Topic = "the newest image"
	NeedRejections Topic = "the rejected images"
	NeedHistory    Topic = "the history"
	NeedPlain      Topic = "a plain plan"
	NeedFamiliar   Topic = "the instances last seen"
	NeedLookalikes Topic = "stray instances"
	NeedHealth     Topic = "the members' health"
	NeedGroups     Topic = "target groups"
	NeedHazards    Topic = "hazards"
	NeedNotices    Topic = "scheduled events"
	NeedSnapshots  Topic = "snapshots"
	NeedVolumes    Topic = "volumes"
)

func (n *Need) Error() string { return fmt.Sprintf("nobody has looked up %s", n.Topic) }

// known returns an answer, or the need for it.
func known[T any](answer *T, need Need) (value T, err error) {
	if answer == nil {
		return value, &need
	}
	return *answer, nil
}

// needImages returns nil once Images holds each of some AMIs.
func (o Observed) needImages(ids ...string) error {
	unknown := slice.Filter(slice.Distinct(ids), func(id string) bool { return id != "" && o.Images[id].ID == "" })
	if len(unknown) == 0 {
		return nil
	}
	return &Need{Topic: NeedImages, IDs: unknown}
}

func (o Observed) health() (Problems, error) { return known(o.Health, Need{Topic: NeedHealth}) }

func (o Observed) plain() (Plain, error) { return known(o.Plain, Need{Topic: NeedPlain}) }

// rejected returns the AMIs that discovery passes over.
func (o Observed) rejected() ([]string, error) {
	all, err := known(o.Rejections, Need{Topic: NeedRejections})
	return slice.Map(all, func(x journal.Rejection) string { return x.AMI }), err
}
