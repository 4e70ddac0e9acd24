package step

import (
	"context"
	"fmt"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/explain"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// observe starts a turn that only reads.
func observe(ctx context.Context, w *World, req decide.Request) (*turn, error) {
	w.readOnly = true
	t := &turn{World: w, s: decide.State{Request: req}}
	if err := load(ctx, t); err != nil {
		return nil, err
	}
	if err := readFiles(t); err != nil {
		return nil, err
	}
	return t, lookAtFleet(ctx, t)
}

// Preview says what a request would do.
func (w *World) Preview(ctx context.Context, req decide.Request) (decide.Preview, error) {
	t, err := observe(ctx, w, req)
	if err != nil {
		return decide.Preview{}, err
	}
	err = open(ctx, t, decide.Open)
	switch findings := decide.FindingsOf(err); {
	case len(findings) > 0:
		refused := t.run()
		refused.Record = nil
		return refused.Preview(decide.Foreseen{}, findings), nil
	case err == nil && t.s.Idle != nil:
		everyone, err := ask(ctx, t, func(o decide.Observed) ([]inventory.Member, error) { return decide.Everyone(t.s, o) })
		return t.run().Preview(decide.Foreseen{}, decide.IdleFindings(t.Fleet, t.s, t.seen, everyone)), err
	case err != nil || t.batch() != nil:
		return withOut(ctx, t, t.run().Outline(), err)
	}
	fc, err := foresee(ctx, t)
	return withOut(ctx, t, t.run().Preview(fc.Foreseen, fc.findings), err)
}

func withOut(ctx context.Context, t *turn, p decide.Preview, err error) (decide.Preview, error) {
	if err != nil {
		return p, err
	}
	out, err := whoIsOut(ctx, t)
	p.Out = out.Out()
	return p, err
}

// rehearsalAMI stands in for the next image. A plan does not look an AMI up.
const rehearsalAMI = "ami-00000000000000000"

// Check returns every finding about a rotation of the whole fleet.
func (w *World) Check(ctx context.Context) ([]guard.Finding, error) {
	t, err := observe(ctx, w, decide.Request{Verb: decide.Now})
	if err != nil {
		return nil, err
	}
	if t.batch() != nil {
		return []guard.Finding{{
			Name:  guard.RotationOpen,
			Cause: fmt.Sprintf("rotation %s has a batch in flight, so a plan says little about the fleet", t.s.Record.ID),
			Fix:   "Check again when the batch has ended",
		}}, nil
	}
	if r := t.s.Record; r != nil && r.Purpose != journal.ToImage {
		fc, err := foresee(ctx, t) // of what is left of it, since no other rotation can begin
		return fc.findings, err
	}
	t.learn(decide.Remembered(decide.Settled(t.s))) // what a lost journal calls for is no finding about the code
	if err := open(ctx, t, decide.Open); len(decide.FindingsOf(err)) > 0 {
		return w.Inspector.Inspect(ctx, port.Inspection{Fleet: t.seen.Fleet, Findings: decide.FindingsOf(err), Report: true})
	} else if err != nil {
		return nil, err
	}

	// Members that are on the target say nothing about following the variables,
	// so unless all are due, all are moved to a stand-in.
	due, variable := 0, t.seen.Values.New
	if r := t.s.Record; r != nil && !r.Rollback {
		due = len(decide.Due(t.Fleet, r, t.seen.Fleet))
	}
	target, previous := rehearsalAMI, variable
	if due == 0 {
		t.learn(decide.Named{})
	} else if due == len(t.seen.Fleet.Members) {
		target, previous = t.s.Record.Target, t.s.Record.Previous
	}
	t.learn(decide.Suppose(t.s, t.Seen(), target, previous))
	fc, err := foresee(ctx, t)
	if fc.rejected != nil && target == rehearsalAMI && !strings.Contains(fc.rejected.Error(), "prevent_destroy") {
		// The configuration may look the AMI up, or validate it. Rehearse with the one it has.
		t.learn(decide.Suppose(t.s, t.Seen(), variable, variable))
		fc, err = foreseeFor(ctx, t, t.seen.Fleet.Members)
	}
	return fc.findings, err
}

// Status describes the fleet as it is now.
func (w *World) Status(ctx context.Context) (explain.Status, error) {
	t, err := observe(ctx, w, decide.Request{Verb: decide.Now})
	if err != nil {
		return explain.Status{}, err
	}
	if t.s.Record != nil {
		nameTarget(ctx, t)
	} else if findings := guard.Members(t.seen.Fleet, t.seen.Patterns); len(findings) > 0 && !decide.ParksAny(t.Fleet, t.seen.Fleet.State) {
		err = decide.Refusal(findings)
	} else {
		err = open(ctx, t, decide.Draft)
	}
	if err != nil {
		return explain.Status{}, err
	}
	v, err := survey(ctx, t)
	return t.run().Status(v), err
}

// Snapshots lists the members' sets.
func (w *World) Snapshots(ctx context.Context) ([]decide.Set, error) {
	t, err := observe(ctx, w, decide.Request{Verb: decide.Now})
	if err != nil {
		return nil, err
	}
	return listSets(ctx, t)
}
