package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/term"
)

func newRotateCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Plan, run and steer rotations",
		Long: `Moves fleets to their newest AMI a batch at a time, with their data volumes.
In the same way it replaces members, or restores one from its snapshots.

When a daemon is running, it does the work, and these commands follow it.

` + exitHelp,
	}
	cmd.AddCommand(newNowCommand(o), newPlanCommand(o), newReplaceCommand(o), newRestoreCommand(o),
		newPauseCommand(o), newResumeCommand(o), newCancelCommand(o), newRollbackCommand(o))
	return cmd
}

func newNowCommand(o *options) *cobra.Command {
	var scope scope
	var yes bool
	cmd := &cobra.Command{
		Use:   "now [FLEET]",
		Short: "Start a rotation, or continue an interrupted one",
		Long: `Shows the plan, asks, and rotates. Without FLEET it takes every fleet in turn.

The first Ctrl-C stops at the next point where every member has its instance and
its volumes. A second stops at once. Run the command again to go on.`,
		Example: `  rotate now db                # ask, then rotate every member that is behind
  rotate now db --batches 1    # only the canary
  rotate now db --batches 0    # new members get the new AMI; the rest stay
  rotate now --yes             # every fleet, unattended`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: o.completeFleet,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, req, err := scope.resolve(cmd, o, args)
			if err != nil {
				return err
			}
			return s.runConfirmed(cmd, req, yes)
		},
	}
	scope.addFlags(cmd)
	cmd.Flags().BoolVar(&scope.anytime, "anytime", false, "ignore maintenance windows and freezes, for an urgent patch")
	addYesFlag(cmd, &yes)
	return cmd
}

func newPlanCommand(o *options) *cobra.Command {
	var scope scope
	cmd := &cobra.Command{
		Use:   "plan [FLEET]",
		Short: "Show what a rotation would do",
		Long: `Shows the target, the batches, the dependents and the findings of what
"rotate now" would do with the same flags. It changes nothing.

Exits 3 if the rotation would be refused.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: o.completeFleet,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, req, err := scope.resolve(cmd, o, args)
			if err != nil {
				return err
			}
			return planReport(req).run(cmd.Context(), s)
		},
	}
	scope.addFlags(cmd)
	return cmd
}

func newRollbackCommand(o *options) *cobra.Command {
	return confirmed(o, &rotation.Request{Verb: rotation.Rollback}, &cobra.Command{
		Use:   "rollback FLEET",
		Short: "Return rotated members to their old AMIs",
		Long: `Returns the members of the open rotation, or else of the last one, to the AMIs
that they ran before, a batch at a time, and rejects the image. It shows the plan
and asks first. A rotation that is running makes way for it.

While a replacement or a restore is open, it undoes the batch in flight, if that
can still be done, and cancels the rest.

No member that may be serving is stopped while another is out of service.`,
	})
}

// confirmed makes cmd ask, and then carry out req on a single fleet. Flags may still fill req in.
func confirmed(o *options, req *rotation.Request, cmd *cobra.Command) *cobra.Command {
	var yes bool
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), o.completeFleet
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := o.chooseOne(args, cmd.Name())
		if err != nil {
			return err
		}
		return s.runConfirmed(cmd, *req, yes)
	}
	cmd.Flags().BoolVar(&req.IgnoreHealth, "ignore-health", false, "stop members even while others are out of service; the plan names those")
	addYesFlag(cmd, &yes)
	return cmd
}

func newResumeCommand(o *options) *cobra.Command {
	return steer(o, rotation.Resume, &cobra.Command{
		Use:   "resume FLEET",
		Short: "Lift a pause or a halt, give approval, and go on",
	})
}

func newCancelCommand(o *options) *cobra.Command {
	return steer(o, rotation.Cancel, &cobra.Command{
		Use:   "cancel FLEET",
		Short: "End the open rotation between batches, and leave each member on its AMI",
	})
}

func steer(o *options, verb rotation.Verb, cmd *cobra.Command) *cobra.Command {
	cmd.Long = cmd.Short + ".\n\nIf another run holds the Terraform state, the request is left for it."
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), o.completeFleet
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := o.chooseOne(args, cmd.Name())
		if err != nil {
			return err
		}
		return s.run(cmd.Context(), rotation.Request{Verb: verb}, quietly)
	}
	return cmd
}

func addYesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "do not ask; required in a pipe and with --json")
}

func (s *session) runConfirmed(cmd *cobra.Command, req rotation.Request, yes bool) error {
	switch {
	case yes:
		return s.run(cmd.Context(), req, showPlan)
	case s.json:
		return misuse(errors.New("--json leaves no room for the question; pass --yes"))
	case !term.IsTerminal(os.Stdin) || !term.IsTerminal(os.Stdout):
		return misuse(fmt.Errorf("`%s` asks before it changes anything, and this is no terminal; pass --yes to go ahead", cmd.CommandPath()))
	}
	return s.run(cmd.Context(), req, askFirst)
}

// chooseOne is choose for what must never reach several fleets by omission.
func (o *options) chooseOne(args []string, what string) (*session, error) {
	s, err := o.choose(args)
	if err != nil || len(s.fleets) == 1 {
		return s, err
	}
	names := make([]string, len(s.fleets))
	for i, f := range s.fleets {
		names[i] = f.Name
	}
	return nil, misuse(fmt.Errorf("%s needs a single fleet; name one of %s", what, strings.Join(names, ", ")))
}

// scope holds the flags that shape a rotation.
type scope struct {
	ami     string
	batches int
	members []string
	anytime bool
}

func (sc *scope) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&sc.ami, "ami", "", "move to the AMI with this `id`, even an older or a rejected one")
	flags.IntVar(&sc.batches, "batches", 0, "stop after `n` batches; 0 only stages (default all)")
	flags.StringArrayVar(&sc.members, "member", nil, "rotate only the member with this `key`; may be repeated")
	completeNothing(cmd, "ami", "batches", "member")
}

func completeNothing(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions))
	}
}

var errEmptyMember = errors.New("--member is empty; give a key as `rotatord status` lists it")

var amiID = regexp.MustCompile(`^ami-[0-9a-f]+$`)

func (sc *scope) resolve(cmd *cobra.Command, o *options, args []string) (s *session, req rotation.Request, err error) {
	given := cmd.Flags().Changed
	switch {
	case given("ami") && !amiID.MatchString(sc.ami):
		err = misuse(fmt.Errorf("--ami %q is not an AMI id, such as ami-0123456789abcdef0", sc.ami))
	case sc.batches < 0:
		err = misuse(fmt.Errorf("--batches %d is negative; leave it out to run all batches", sc.batches))
	case slices.Contains(sc.members, ""):
		err = misuse(errEmptyMember)
	case given("ami"):
		s, err = o.chooseOne(args, "--ami")
	case given("member"):
		s, err = o.chooseOne(args, "--member")
	default:
		s, err = o.choose(args)
	}
	if err != nil {
		return nil, req, err
	}
	req = rotation.Request{Verb: rotation.Now, AMI: sc.ami, Members: sc.members, Anytime: sc.anytime}
	if given("batches") {
		req.Batches = &sc.batches
	}
	return s, req, nil
}
