package decide

import (
	"time"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// A Fact is something that a step has done or found. It says all that Advance
// needs, so the same facts always lead to the same state.
type Fact interface{ apply(*State) }

// What every step goes through.
type (
	// Intended precedes a step that needs its intent saved.
	Intended Decision
	// Saved says that the journal holds the record as it is.
	Saved struct{}
	// Announced says that the run has told of its rotation.
	Announced struct{}
	// Done follows a step that succeeded, and Failure one that did not.
	Done journal.Step
	// Ended is the last fact of a run that has no preparations to take back.
	Ended Ending
	// Restored is the last of one that has. It says what is left of them.
	Restored []string
)

// What the store held, and what a request makes of it.
type (
	// Loaded is the store's content. Damage says how a journal is torn.
	Loaded struct {
		Record   *journal.Rotation
		LastSeen journal.LastSeen
		Damage   string
		Pending  journal.PendingRequest
	}
	// Granted is the request that a pending one turns this run's into.
	Granted Request
	// Remembered replaces what was last seen.
	Remembered journal.LastSeen
	// Prepared replaces what has yet to be taken back.
	Prepared journal.Preparations
	// Confirmed says that the run may go ahead.
	Confirmed struct{}

	chose struct {
		target image.Image
		choice image.Choice
	}
	// Named is the rotation's image, for messages.
	Named image.Image
	// drafted is a rotation that is not saved yet.
	drafted struct{ record *journal.Rotation }
	// tookOver is a rollback, which ends the open rotation and inherits its batch.
	tookOver struct {
		rollback   *journal.Rotation
		superseded journal.Entry
	}
	// limited copies the request's limits into the record, where they outlive a crash.
	limited  struct{}
	approved struct{}
	unheld   struct{}
	accepted tfvars.Values
	// abandoned lets go of the batch, some of whose members have moved.
	abandoned []journal.Rotated
	// joinsRollback has a batch that is all but done rolled back like the rest.
	joinsRollback struct{}
	// homed has a mend keep some members on the instances that they have.
	homed []inventory.Member
	// endsAs is how the rotation ends once its batch is undone.
	endsAs journal.Hold
	// rewound takes a batch back to just after a step.
	rewound  journal.Step
	proposes struct{}
	idle     Ending
	// Lacking says whether the state has lost members.
	Lacking bool
)

// What happens to the files.
type (
	// Read is what tfvars holds.
	Read tfvars.Values
	// Synced says whether the checkout could be brought to the remote's head.
	Synced bool
	// FilesChanged voids what was established about the old ones.
	FilesChanged struct{}
	// Unpublished is what the remote may go on holding through an urgent write.
	Unpublished tfvars.Values
	// Wrote is a finished write.
	Wrote tfvars.Edit
	// Published says that the remote has every write.
	Published struct{}
)

// What plans show.
type (
	// StaleOutputs says whether outputs were behind before the rotation.
	StaleOutputs bool
	// Cleared is a preflight that has passed.
	Cleared struct {
		Staged     tfvars.Values
		Disposable []string
		Roster     []journal.Listed
	}
	// Outdated lists the members that a plain plan would change.
	Outdated []journal.Outdated
	// Foreseen is the standard that later plans are held to.
	Foreseen struct{ Baseline, Rehearsed []guard.Change }
	// Rehearsed is what a surge changes besides its instances.
	Rehearsed []guard.Change
	// Ready says that the batch has its saved plan or, in a surge, its last health check.
	Ready struct{}
	// Proven says that a full plan has nothing of the rotation's left.
	Proven struct{}
	// Changing says that AWS, the state or tfvars may change from here on.
	Changing struct{}
	// Locks lists the state locks that rotatord may have left behind.
	Locks []string
	// Launches lists the applies that may have left an instance outside the state.
	Launches []journal.Launch
)

// What happens to a batch.
type (
	// Last lists the members that last_command puts last.
	Last []string
	// Sick lists the members that go first, as they are out of service already.
	Sick []string
	// Gated says that the fleet can spare the next batch.
	Gated struct{}
	// OutAlready says whether the gate found the leaving instances out of service.
	OutAlready bool
	// HookSpent says whether an earlier before_stop is known to have no more effect.
	HookSpent bool
	// Began is the new batch in flight.
	Began journal.Batch
	// Draining is when the batch began to leave service, with the target groups of its leaving instances, by id.
	Draining struct {
		Members    []BatchMember
		Registered map[string][]inventory.Target
		At         time.Time
	}
	// Made is a restore's swaps, with the volumes that exist so far.
	Made []journal.Swap
	// Hooking says that before_stop is about to run.
	Hooking struct{}
	// Stopping is when some instances were asked to stop.
	Stopping struct {
		Members []BatchMember
		At      time.Time
	}
	// Attached is when a member was seen with its volumes.
	Attached struct {
		Member BatchMember
		At     time.Time
	}
	// Raised says, by member, how the version of its service has risen.
	Raised map[string]string
	// Reinstated lists the originals that serve again.
	Reinstated []BatchMember
	// Rescued lists the members that were put back in service before the run ends as decided.
	Rescued struct {
		Members []BatchMember
		Then    Decision
	}
	// Baking is when the bake ends.
	Baking time.Time
	// Healthy is when the whole batch passed its checks.
	Healthy time.Time
	// OriginalGone says that an undo has to replace a member, and so to take it out.
	OriginalGone struct{}
	// Unparked says that every member has one instance again, at its own address.
	Unparked struct{}
	// Turned turns the batch around. An Ending with an outcome is how the run then ends.
	Turned struct {
		Ending
		At time.Time
		// Members has the instance at each address then.
		Members []BatchMember
	}
	// Finished closes the batch, with its members as they are now.
	Finished []journal.Rotated
	// Closed says that the rotation has left the journal.
	Closed struct{}
	// Held keeps the rotation open for a reason.
	Held journal.Hold
)
