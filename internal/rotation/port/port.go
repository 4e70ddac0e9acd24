// Package port declares all that a rotation needs from the outside world. The
// product implements it with Terraform, AWS and git, and the simulation in memory.
package port

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Set is a fleet with all of its ports.
type Set struct {
	Fleet     config.Fleet
	Terraform Terraform
	Cloud     Cloud
	Variables Variables
	Reviewer  Reviewer // nil unless the fleet is in review mode
	Finder    Finder
	Probes    Probes
	Service   Service // nil unless the fleet has one
	Inspector Inspector
	Journal   Journal
	Clock     Clock
	Events    event.Sink
	// Serial makes one call at a time, so that a simulation can be repeated.
	Serial bool
}

// Terraform runs Terraform in a fleet's directory and workspace. When a context
// ends, the process is gone before the call returns.
type Terraform interface {
	State(ctx context.Context) (inventory.State, error)
	// Plan may be called for several rehearsals at once. A plan that Terraform
	// rejects gives a *guard.PlanError.
	Plan(ctx context.Context, req PlanRequest) (guard.Plan, error)
	// Apply gives up with ErrApplyTimeout, and reports an unsaved state as *UnsavedStateError.
	Apply(ctx context.Context, plan guard.Approved) error
	// OnWarning names a function that hears what an apply warns of, before Apply returns.
	OnWarning(func(text string))
	// Discard removes a plan's files, which hold secrets.
	Discard(plan guard.Plan)
	// Move and Forget are `state mv` and `state rm`.
	Move(ctx context.Context, from, to string) error
	Forget(ctx context.Context, addresses []string) error
	// Import records a resource that exists at a free address.
	Import(ctx context.Context, address, id string) error
	// OnLock names a function that hears the id of each state lock before
	// Terraform takes it. A lock that is in the way gives a *LockedError.
	OnLock(func(id string))
	Unlock(ctx context.Context, id string) error
	// CommandLine is what a person would type to run Terraform there.
	CommandLine(args ...string) string
}

// PlanRequest describes a plan.
type PlanRequest struct {
	// Rehearsal marks a plan that is never applied. It takes no lock and keeps no file.
	Rehearsal bool
	// Override replaces the two variables through a temporary var file.
	Override *tfvars.Values
	Replace  []string
	Targets  []string
}

// ErrApplyTimeout means that an apply was interrupted at its deadline.
var ErrApplyTimeout = errors.New("terraform apply passed its deadline")

// LockedError means that somebody holds the state lock.
type LockedError struct{ ID, Who string }

func (e *LockedError) Error() string {
	return fmt.Sprintf("the Terraform state is locked by %s (lock %s)", e.Who, e.ID)
}

// UnsavedStateError means that Terraform left its state in File, as it could
// not write it to the backend. Every call gives it for as long as the file exists.
type UnsavedStateError struct {
	File string
	// Push is the command that pushes File, and removes it only if that worked.
	Push string
	// Risk says why File may not last. It is empty if it will.
	Risk string
}

func (e *UnsavedStateError) Error() string {
	text := fmt.Sprintf("Terraform could not save its state, and the only copy is %s; once the backend works again, run `%s`", e.File, e.Push)
	if e.Risk != "" {
		text += ". " + e.Risk
	}
	return text
}

// Cloud acts on EC2 and its load balancers. No call waits for its effect, and
// no description fails on an id that does not exist: it leaves it out.
type Cloud interface {
	Instances(ctx context.Context, ids []string) ([]inventory.Instance, error)
	// InstancesOf lists the instances of these AMIs that are not terminated.
	InstancesOf(ctx context.Context, amis []string) ([]inventory.Instance, error)
	Volumes(ctx context.Context, ids []string) ([]inventory.Volume, error)
	// Images includes deprecated and disabled ones.
	Images(ctx context.Context, ids []string) ([]image.Image, error)
	// Impaired says, by instance, why its status checks do not all pass.
	Impaired(ctx context.Context, ids []string) (map[string]inventory.Impairment, error)
	// Notices lists the events that EC2 has scheduled for any instance, in one call.
	Notices(ctx context.Context) ([]inventory.Notice, error)

	Stop(ctx context.Context, ids []string) error // never by force
	Start(ctx context.Context, ids []string) error
	Terminate(ctx context.Context, ids []string) error
	Detach(ctx context.Context, volumeID, instanceID string) error // never by force
	Attach(ctx context.Context, volumeID, instanceID, device string) error

	// Targets lists, by instance id, the target groups that the instances are in.
	Targets(ctx context.Context, of []inventory.Instance) (map[string][]inventory.Target, error)
	Register(ctx context.Context, instance inventory.Instance, in inventory.Target) error
	Deregister(ctx context.Context, instance inventory.Instance, from inventory.Target) error

	// Snapshot starts a snapshot of each volume that has none in this set yet.
	Snapshot(ctx context.Context, set inventory.SnapshotSet, volumes []inventory.Attachment) error
	// Snapshots lists those that rotatord made of these volumes for a fleet.
	Snapshots(ctx context.Context, fleet string, volumeIDs []string) ([]inventory.Snapshot, error)
	// SnapshotsInTheWay names the pending snapshots that would make EC2 refuse one more of these volumes.
	SnapshotsInTheWay(ctx context.Context, volumeIDs []string) ([]string, error)
	DeleteSnapshot(ctx context.Context, id string) error

	// MakeVolume makes one like another from a snapshot, labelled as kept. A repeated call makes no second one.
	MakeVolume(ctx context.Context, snapshotID, likeVolumeID, kept string) (id string, err error)
	// Keep labels a volume as one that is outside the state. An empty label takes that off.
	Keep(ctx context.Context, volumeID, kept string) error
	KeptVolumes(ctx context.Context, kept string) ([]inventory.Volume, error)
}

// Variables is a fleet's tfvars file, and the repository that it may be in.
type Variables interface {
	// Sync brings the checkout to the remote's head, and publishes urgent
	// edits that are still local. It reports whether any file changed.
	Sync(ctx context.Context) (changed bool, err error)
	Read() (tfvars.Values, error)
	// Write makes and publishes an edit, or leaves the values as they were. It
	// gives tfvars.ErrStale, with the checkout brought up to date, if the file
	// does not hold edit.From or the remote has moved.
	Write(ctx context.Context, edit tfvars.Edit) error
}

// Reviewer offers an edit for review instead of making it.
type Reviewer interface {
	// Propose returns the branch that holds the edit. It is safe to repeat.
	Propose(ctx context.Context, edit tfvars.Edit) (branch string, err error)
}

// Finder finds the newest image that qualifies and is not among the rejected.
type Finder interface {
	Newest(ctx context.Context, rejected []string) (image.Choice, error)
}

// Probes runs the checks and hooks of a fleet's settings.
type Probes interface {
	// Check runs the checks once, and returns those that fail. Unless it has to
	// be thorough, it ends at the first.
	Check(ctx context.Context, s decide.Subject, thorough bool) []decide.FailedCheck
	// Hook gives a NotRunError if the hook did not get as far as the member.
	Hook(ctx context.Context, point config.HookPoint, s decide.Subject) error
	// Gate asks the gates about a member that is to go with a batch, up to the first that says no.
	Gate(ctx context.Context, s decide.Subject, batch []string) error
	// RotationHook runs the hooks of a point that is about no member.
	RotationHook(ctx context.Context, point config.HookPoint, run decide.Occasion) error
	// Missing finds the programs that could not be started.
	Missing() []guard.Finding
	// Last runs last_command, and returns the keys that it prints.
	Last(ctx context.Context) ([]string, error)
}

// Service knows the software that a fleet runs. Each action is safe to repeat,
// and is only for a service whose survey says that it has the ability.
type Service interface {
	// Survey has no error: what it could not find out is part of its answer.
	Survey(ctx context.Context, instances []cluster.Instance) cluster.Survey
	HandOver(ctx context.Context, in cluster.Cluster, leader, heir cluster.Node) error
	Readdress(ctx context.Context, in cluster.Cluster, node cluster.Node, from, to string) error
	// Settings returns what Prepare would change, and Restore puts that back.
	Settings(ctx context.Context, of cluster.Cluster) (string, error)
	Prepare(ctx context.Context, in cluster.Cluster) error
	Restore(ctx context.Context, in cluster.Cluster, settings string) error
	Rebalance(ctx context.Context, in cluster.Cluster) error
}

// NotRunError is a check or a hook that could not be started, and so says nothing about its member.
type NotRunError struct{ Err error }

func (e NotRunError) Error() string { return e.Err.Error() }
func (e NotRunError) Unwrap() error { return e.Err }

// Exited returns the error of a script with an exit status. A shell says with
// 126 and 127 that it could not run what the script names.
func Exited(status int, err error) error {
	if status == 126 || status == 127 {
		return NotRunError{err}
	}
	return err
}

// NotRun reports whether an error is a NotRunError.
func NotRun(err error) bool {
	_, is := errors.AsType[NotRunError](err)
	return is
}

// Inspector looks for hazards that no single plan shows as a change.
type Inspector interface {
	Inspect(ctx context.Context, in Inspection) ([]guard.Finding, error)
}

// Inspection is what is known of a rotation before it starts.
type Inspection struct {
	Fleet inventory.Fleet
	// Rotating lists the members that would be replaced.
	Rotating []inventory.Member
	// Purpose is the rotation's. Unless that is an image, each member keeps the AMI that it runs.
	Purpose journal.Purpose
	// Target has no ID when there is no image to move to.
	Target image.Image
	// Swaps lists the volumes that a restore would put others in the place of.
	Swaps []journal.Swap
	// Whole is the rehearsal that replaces all of Rotating. If Terraform
	// rejected it, it is empty and Rejected says why.
	Whole    guard.Plan
	Rejected *guard.PlanError
	// Plain is the plan of the files as they are, or nil if there is none.
	Plain *guard.Plan
	// Findings holds what the guard found. Inspect returns them among its own,
	// with file and line added where it can.
	Findings []guard.Finding
	// Report says that no run follows, so the credentials may well be read-only.
	Report bool
}

// Journal is a fleet's part of the store.
type Journal interface {
	// Load returns the open rotation, or nil. A journal that cannot be read
	// gives journal.ErrTorn, until a Save replaces it.
	Load(ctx context.Context) (*journal.Rotation, error)
	// Save is durable when it returns. Nil closes the rotation.
	Save(ctx context.Context, r *journal.Rotation) error
	// History is oldest first. Record replaces an entry with the same id.
	History(ctx context.Context) ([]journal.Entry, error)
	Record(ctx context.Context, e journal.Entry) error
	Rejected(ctx context.Context) ([]journal.Rejection, error)
	SetRejected(ctx context.Context, all []journal.Rejection) error
	// Pending and UpdatePending need no lock.
	Pending(ctx context.Context) (journal.PendingRequest, error)
	UpdatePending(ctx context.Context, change func(journal.PendingRequest) journal.PendingRequest) error
	LastSeen(ctx context.Context) (journal.LastSeen, error)
	SetLastSeen(ctx context.Context, n journal.LastSeen) error
	Preparations(ctx context.Context) (journal.Preparations, error)
	SetPreparations(ctx context.Context, p journal.Preparations) error
}

// Clock is time, which the simulation replaces.
type Clock interface {
	Now() time.Time
	// Sleep returns the context's error if that ends first.
	Sleep(ctx context.Context, d time.Duration) error
}
