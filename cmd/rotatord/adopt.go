package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/adopt"
)

func newAdoptCommand() *cobra.Command {
	var o adopt.Options
	cmd := &cobra.Command{
		Use:   "adopt [DIR]",
		Short: "Edit existing Terraform code so that its fleets can be rotated",
		Long: `adopt finds the fleets in the state of DIR, and shows the edits that let them
rotate with their data: the two variables and their values, ignore_changes,
volumes in place of inline disks, and a settings file. It proves the edits with
a plan of a scratch copy, and writes them only with --write. It never applies,
and needs no settings.

Exit codes: 0 shown, written or nothing to do; 1 failed; 2 wrong usage; 3 the
edits failed their proof or no fleet could be adopted, and nothing was written.`,
		Example: `  rotatord adopt infra
  rotatord adopt infra --var-file prod.tfvars --ssm-parameter /golden/db --write`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Dir = append(args, ".")[0]
			return runAdopt(cmd, o)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.Write, "write", false, "write the edits once they are proven")
	flags.StringArrayVar(&o.Only, "only", nil, "adopt just the instances of this resource or module `address`; may be repeated")
	flags.StringArrayVar(&o.VarFiles, "var-file", nil, "a `file` that you pass to Terraform, from DIR; may be repeated")
	flags.StringVar(&o.Workspace, "workspace", "", "the Terraform workspace's `name` (default the selected one)")
	flags.StringVar(&o.Binary, "binary", "", "the `program` to run (default terraform if on PATH, else tofu)")
	flags.StringVar(&o.Image.SSMParameter, "ssm-parameter", "", "the `name` of the SSM parameter that holds the newest AMI")
	flags.StringSliceVar(&o.Image.Owners, "owners", nil, "the `accounts` that publish new AMIs; goes with --name")
	flags.StringVar(&o.Image.Name, "name", "", "the `pattern` that the names of new AMIs match; goes with --owners")
	return cmd
}

func runAdopt(cmd *cobra.Command, o adopt.Options) error {
	global := options{
		config:   cmd.Flag("config").Value.String(),
		json:     cmd.Flag("json").Value.String() == "true",
		logLevel: *cmd.Flag("log-level").Value.(*logLevel),
	}
	o.Settings, o.Log = global.config, global.logger(os.Stderr, zap.WarnLevel)
	o.Progress = func(step string) { fmt.Fprintf(os.Stderr, "%s...\n", step) }
	ctx, stop := untilSignal(cmd.Context())
	defer stop()

	report, err := adopt.Run(ctx, o)
	if _, wrong := errors.AsType[*adopt.UsageError](err); wrong {
		return misuse(err)
	} else if refusal, refused := errors.AsType[*adopt.Refusal](err); refused {
		fmt.Fprintf(os.Stderr, "rotatord: %s\n", refusal)
		return exitRefused
	} else if err != nil {
		return err
	}
	if !global.json {
		report.Print(os.Stdout)
	} else if err := writeJSON(os.Stdout, report); err != nil {
		return err
	}
	if report.Refused() {
		return exitRefused
	}
	return nil
}
