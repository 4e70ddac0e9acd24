package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rotatord/rotatord/internal/rotation"
)

func newReplaceCommand(o *options) *cobra.Command {
	req := rotation.Request{Verb: rotation.Replace}
	var batches int
	cmd := confirmed(o, &req, &cobra.Command{
		Use:   "replace FLEET",
		Short: "Give members new instances, on the AMIs that they run",
		Long: `Gives members new instances from the Terraform code as it is, a batch at a time.
Each keeps its data volumes and the AMI that it runs. It shows the plan and asks
first.

Use it for a member that is terminated, stopped, tainted or sick, for one whose
host EC2 retires, and for a change of user data or instance type, which a plain
apply would bring to every member at once.

A terminated member is brought back first, at any hour. The others wait for
windows and approval, as in "rotate now". Run the command again to go on.`,
		Example: `  rotate replace db --member b     # a new instance for b
  rotate replace db                # roll a change of code out to every member
  rotate replace db --batches 1    # try it on the canary`,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			switch limited := cmd.Flags().Changed("batches"); {
			case slices.Contains(req.Members, ""):
				return errEmptyMember
			case limited && batches < 1:
				return fmt.Errorf("--batches %d would replace nobody; give 1 or more, or leave it out to run all batches", batches)
			case limited:
				req.Batches = &batches
			}
			return nil
		},
	})
	flags := cmd.Flags()
	flags.StringArrayVar(&req.Members, "member", nil, "replace only the member with this `key`; may be repeated")
	flags.IntVar(&batches, "batches", 0, "stop after `n` batches (default all)")
	flags.BoolVar(&req.Anytime, "anytime", false, "ignore maintenance windows and freezes")
	completeNothing(cmd, "member", "batches")
	return cmd
}

func newRestoreCommand(o *options) *cobra.Command {
	req := rotation.Request{Verb: rotation.Restore}
	var sets []string
	cmd := confirmed(o, &req, &cobra.Command{
		Use:   "restore FLEET --member KEY",
		Short: "Give a member the data of one of its snapshot sets",
		Long: `Makes volumes from a member's snapshots, puts them into the Terraform state, and
gives the member a new instance with them. It shows the plan and asks first.

What was written since the snapshots stays on the former volumes, which are kept
and tagged rotatord:kept. A member of a cluster will disagree with its peers.

It waits for no window and no approval, but a pause holds it. Run the command
again to go on.`,
		Example: `  rotatord snapshots db                       # list the sets
  rotate restore db --member b                # from the newest set
  rotate restore db --member b --rotation ID  # from the set of this rotation`,
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case len(req.Members) != 1:
				return errors.New("a restore takes exactly one --member; give a key as `rotatord snapshots` lists it")
			case req.Members[0] == "":
				return errEmptyMember
			case len(sets) > 1 || slices.Contains(sets, ""):
				return errors.New("--rotation takes one id, as `rotatord snapshots` lists it; leave it out for the newest set")
			case len(sets) == 1:
				req.Set = sets[0]
			}
			return nil
		},
	})
	// Both are lists, or the last of several would win in silence.
	cmd.Flags().StringArrayVar(&req.Members, "member", nil, "restore the member with this `key`; required")
	cmd.Flags().StringArrayVar(&sets, "rotation", nil, "take the snapshots of the rotation with this `id` (default the newest set)")
	completeNothing(cmd, "member", "rotation")
	return cmd
}
