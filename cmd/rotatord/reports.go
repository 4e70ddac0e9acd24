package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rotatord/rotatord/internal/check"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/term"
)

// report is a command that asks each fleet one question.
type report[D document] struct {
	fetch func(context.Context, *session, config.Fleet) (D, exitCode, error)
	show  func(*term.Printer, D)
}

// run goes on after a fleet that fails, and ends with the worst exit code.
func (r report[D]) run(ctx context.Context, s *session) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	if err := s.connect(ctx); err != nil {
		return err
	}
	code, shown := exitOK, false
	var documents []json.RawMessage
	for _, f := range s.fleets {
		doc, result, err := r.fetch(ctx, s, f)
		if err != nil && ctx.Err() != nil {
			s.errs.Say("Interrupted.")
			return worst(code, exitWaiting)
		}
		var encoded json.RawMessage
		switch {
		case err != nil:
			result = exitFor(err)
			s.errs.Error(fmt.Errorf("%s: %w", f.Name, err))
			encoded, err = json.Marshal(failureReport{f.Name, err.Error()})
		case s.json:
			encoded, err = json.Marshal(doc)
		default:
			if shown {
				s.out.Gap()
			}
			r.show(s.out, doc)
			shown = true
		}
		if err != nil {
			return err
		}
		code, documents = worst(code, result), append(documents, encoded)
	}
	if s.json {
		if err := writeJSON(os.Stdout, documents); err != nil {
			return err
		}
	}
	return code.err()
}

// attach makes the report what a command does.
func (r report[D]) attach(o *options, cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), o.completeFleet
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := o.choose(args)
		if err != nil {
			return err
		}
		return r.run(cmd.Context(), s)
	}
	return cmd
}

func planReport(req rotation.Request) report[rotation.Preview] {
	return report[rotation.Preview]{
		fetch: func(ctx context.Context, s *session, f config.Fleet) (rotation.Preview, exitCode, error) {
			p, err := s.Preview(ctx, f, req)
			p.Batches, p.Dependents, p.Pending, p.Findings = orEmpty(p.Batches), orEmpty(p.Dependents), orEmpty(p.Pending), orEmpty(p.Findings)
			return p, exitForFindings(p.Findings), err
		},
		show: (*term.Printer).Plan,
	}
}

func newStatusCommand(o *options) *cobra.Command {
	var strict bool
	cmd := report[statusReport]{
		fetch: func(ctx context.Context, s *session, f config.Fleet) (statusReport, exitCode, error) {
			status, err := s.Status(ctx, f)
			status.Members = orEmpty(status.Members)
			r := statusReport{Status: status, Daemon: s.HasDaemon()}
			if f.Schedule != nil {
				r.Schedule = f.Schedule.String()
			}
			if strict && !status.Sound() {
				return r, exitWaiting, err
			}
			return r, exitOK, err
		},
		show: func(p *term.Printer, r statusReport) {
			p.Status(r.Status.Status, term.Timetable{Schedule: r.Schedule, Daemon: r.Daemon, Running: r.Running, NextRun: r.NextRun})
		},
	}.attach(o, &cobra.Command{
		Use:   "status [FLEET]",
		Short: "Show members, their AMIs, the current step and the next run",
	})
	cmd.Flags().BoolVar(&strict, "check", false, "exit 4 unless every member is up, with its volumes, on the image that it should run")
	return cmd
}

func newHistoryCommand(o *options) *cobra.Command {
	return report[historyReport]{
		fetch: func(ctx context.Context, s *session, f config.Fleet) (historyReport, exitCode, error) {
			entries, err := s.History(ctx, f)
			return historyReport{f.Name, orEmpty(entries)}, exitOK, err
		},
		show: func(p *term.Printer, r historyReport) { p.History(r.Fleet, r.Rotations) },
	}.attach(o, &cobra.Command{
		Use:   "history [FLEET]",
		Short: "Show past rotations, and who asked for them",
	})
}

func newSnapshotsCommand(o *options) *cobra.Command {
	return report[snapshotsReport]{
		fetch: func(ctx context.Context, s *session, f config.Fleet) (snapshotsReport, exitCode, error) {
			sets, err := s.Snapshots(ctx, f)
			return snapshotsReport{f.Name, orEmpty(sets)}, exitOK, err
		},
		show: func(p *term.Printer, r snapshotsReport) { p.Snapshots(r.Fleet, r.Sets) },
	}.attach(o, &cobra.Command{
		Use:   "snapshots [FLEET]",
		Short: "List the snapshot sets that a member can be restored from",
		Long: `Lists the snapshots that rotatord has taken, by member and then newest first. A
set holds those of one member's data volumes in one rotation, and "rotate restore"
takes one that is completed. It changes nothing.`,
		Example: `  rotatord snapshots db           # each set, with its age, size and state
  rotatord snapshots db --json    # with the id of each snapshot`,
	})
}

func newCheckCommand(o *options) *cobra.Command {
	return report[checkReport]{
		fetch: func(ctx context.Context, s *session, f config.Fleet) (checkReport, exitCode, error) {
			findings, err := s.Check(ctx, f)
			accepted := slices.DeleteFunc(slices.Clone(findings), func(f guard.Finding) bool { return !f.Accepted })
			return checkReport{f.Name, orEmpty(guard.Unaccepted(findings)), accepted, check.CanSurge(findings)}, exitForFindings(findings), err
		},
		show: func(p *term.Printer, r checkReport) { p.Check(r.Fleet, r.Findings, len(r.Accepted), r.CanSurge) },
	}.attach(o, &cobra.Command{
		Use:   "check [FLEET]",
		Short: "List everything that would make a rotation unsafe, each with its fix",
		Long: `Lists everything that would make a rotation unsafe, each with its fix, and says
whether the fleet can surge. It needs no new AMI, and changes nothing.

Exits 3 if a finding is an error. Warnings alone exit 0.`,
	})
}

func newPauseCommand(o *options) *cobra.Command {
	return report[pauseReport]{
		fetch: func(ctx context.Context, s *session, f config.Fleet) (pauseReport, exitCode, error) {
			return pauseReport{f.Name, true}, exitOK, s.Pause(ctx, f)
		},
		show: func(p *term.Printer, r pauseReport) {
			p.Say(fmt.Sprintf("%s: paused. A member that is down is brought back, and no other is stopped until `rotate resume %[1]s`.", r.Fleet))
		},
	}.attach(o, &cobra.Command{
		Use:   "pause [FLEET]",
		Short: "Stop no further member",
		Long: `Holds the fleet until "rotate resume", whether or not it is rotating, and returns
at once. A run that waits or bakes ends within seconds, a batch that has stopped
nobody is turned back, and members that are down get their instances first.`,
	})
}
