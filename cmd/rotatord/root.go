package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rotatord/rotatord/internal/config"
)

const exitHelp = `Exit codes: 0 done or nothing to do; 1 failed, rolled back or not; 2 wrong usage
or settings; 3 refused, nothing changed; 4 paused, waiting or busy.`

// newProgram returns the commands of the binary when it is run under a name.
func newProgram(name string) *cobra.Command {
	o := new(options)
	root := newRotateCommand(o)
	if name != "rotate" {
		rotate := root
		root = &cobra.Command{
			Use:   "rotatord",
			Short: "Keep Terraform-managed stateful EC2 fleets on fresh AMIs",
			Long: `rotatord moves Terraform-managed EC2 fleets to each new AMI a batch at a time,
with their data volumes, and leaves Terraform with nothing to do.

Without FLEET, a command covers every fleet in the settings.

` + exitHelp,
		}
		root.AddCommand(rotate, newDaemonCommand(o), newAdoptCommand(), newManCommand())
	}
	root.AddCommand(newStatusCommand(o), newHistoryCommand(o), newSnapshotsCommand(o), newCheckCommand(o), newVersionCommand(o))

	root.Version = thisBuild().String()
	root.SilenceErrors, root.SilenceUsage, root.DisableAutoGenTag = true, true, true
	flags := root.PersistentFlags()
	flags.StringVarP(&o.config, "config", "c", "", "settings `file` (default ./rotatord.hcl, then /etc/rotatord/rotatord.hcl)")
	flags.BoolVar(&o.json, "json", false, "write JSON instead of text")
	flags.Var(&o.logLevel, "log-level", "log to stderr from this `level` up: debug, info, warn or error")
	cobra.CheckErr(errors.Join(
		root.MarkPersistentFlagFilename("config", "hcl"),
		root.RegisterFlagCompletionFunc("log-level", cobra.FixedCompletions(logLevels, cobra.ShellCompDirectiveNoFileComp)),
	))
	return root
}

// execute runs the command line. Whatever cobra rejects before a command has
// begun is wrong usage, and comes back as a *usageError.
func execute(root *cobra.Command) error {
	root.InitDefaultCompletionCmd()
	begun := false
	var prepare func(*cobra.Command)
	prepare = func(cmd *cobra.Command) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				begun = true
				return run(cmd, args)
			}
		} else if cmd.HasSubCommands() {
			// Left to itself, cobra answers `rotatord rotate nwo` with help and exit code 0.
			cmd.Args, cmd.RunE, cmd.SuggestionsMinimumDistance = cobra.ArbitraryArgs, needsCommand, 2
		}
		for _, sub := range cmd.Commands() {
			prepare(sub)
		}
	}
	prepare(root)

	cmd, err := root.ExecuteC()
	if code := exitCode(0); err != nil && !begun && !errors.As(err, &code) {
		return &usageError{err, cmd.CommandPath()}
	}
	return err
}

func needsCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.SetOut(cmd.ErrOrStderr())
		return errors.Join(cmd.Help(), exitUsage)
	}
	near := cmd.SuggestionsFor(args[0])
	for _, group := range cmd.Commands() {
		if sub, _, _ := group.Find(args[:1]); sub != group {
			near = []string{group.Name() + " " + sub.Name()}
		}
	}
	if len(near) == 0 {
		return fmt.Errorf("unknown command %q", args[0])
	}
	return fmt.Errorf("unknown command %q; did you mean `%s %s`?", args[0], cmd.CommandPath(), near[0])
}

// options are the flags that every command takes.
type options struct {
	config   string
	json     bool
	logLevel logLevel
}

func (o *options) settings() (*config.Config, error) {
	path, err := config.Find(o.config)
	if err != nil {
		return nil, misuse(err)
	}
	settings, err := config.Load(path)
	if err != nil {
		return nil, misuse(err)
	}
	return settings, nil
}

func (o *options) completeFleet(_ *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if settings, err := o.settings(); err == nil && len(args) == 0 {
		for _, fleet := range settings.Fleets {
			if strings.HasPrefix(fleet.Name, prefix) {
				names = append(names, fleet.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// logger logs from --log-level up, or else from the command's usual level.
func (o *options) logger(w io.Writer, usual zapcore.Level) *zap.Logger {
	level := usual
	if o.logLevel.set {
		level = o.logLevel.Level
	}
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(format)
	if o.json {
		encoder = zapcore.NewJSONEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), level), zap.ErrorOutput(os.Stderr))
}

var logLevels = []string{"debug", "info", "warn", "error"}

// logLevel is a flag that knows whether it was given.
type logLevel struct {
	zapcore.Level
	set bool
}

func (l *logLevel) Set(name string) error {
	level, err := zapcore.ParseLevel(name)
	if err != nil || level > zapcore.ErrorLevel {
		return errors.New("use one of " + strings.Join(logLevels, ", "))
	}
	*l = logLevel{level, true}
	return nil
}

func (l *logLevel) String() string {
	if !l.set {
		return ""
	}
	return l.Level.String()
}

func (*logLevel) Type() string { return "level" }
