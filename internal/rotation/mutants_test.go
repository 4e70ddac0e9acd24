package rotation_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"
)

var mutate = flag.Bool("mutants", false, "build each mutant, and have the simulation catch it")

// A mutant is the engine with one safeguard taken out, and what the simulation then has to say.
var mutants = []struct{ name, file, was, is, caught string }{
	{"draining after the stop", "decide/strategy.go",
		"StepPlan, StepRecheck, StepHandOver, StepDrain, StepPrepare, StepBeforeStop, StepRelease, StepApply,\n\t\t\tStepJoin, StepAfterAttach, StepHealth, StepAfterHealthy, StepBake",
		"StepPlan, StepRecheck, StepHandOver, StepPrepare, StepBeforeStop, StepRelease, StepDrain, StepApply, StepJoin, StepAfterAttach, StepHealth, StepAfterHealthy, StepBake", "stopped before it had drained"},
	{"retiring the original before its new instance is healthy", "decide/strategy.go",
		"StepAfterAttach, StepReconcile, StepHealth, StepAfterHealthy, StepBake, StepRetire,", "StepRetire, StepAfterAttach, StepReconcile, StepHealth, StepAfterHealthy, StepBake,", "before its new instance was healthy"},
	{"checking the fleet after the drain", "decide/strategy.go",
		"StepLaunch, StepRecheck, StepHandOver, StepDrain,", "StepLaunch, StepDrain, StepRecheck, StepHandOver,", "promise 4"},
	{"returning to service before the apply", "decide/strategy.go",
		"StepApply,\n\t\t\tStepJoin, StepAfterAttach, StepHealth, StepAfterHealthy, StepBake", "StepJoin, StepApply, StepAfterAttach, StepHealth, StepAfterHealthy, StepBake", "does not come to rest"},

	{"no gate for an undo", "decide/spare.go", "case s.Request.IgnoreHealth:", `case s.Request.IgnoreHealth || g.Batch.Undo != "":`, "promise 4"},
	{"a failed check passes for being out already", "decide/spare.go", "g.Problems.singleOut(g.Batch, m.Key)", "g.Problems[m.Key].Signal == Failing", "promise 4"},
	{"no last look before the stop", "step/power.go", "lastLook(ctx, t, members)", "error(nil)", "promise 4"},
	{"a member that the state has lost is forgotten", "decide/health.go", "return !present[m.Key]", "return !present[m.Key] && false", "promise 4"},
	{"bookkeeping undoes a batch", "decide/failure.go", "return false // it serves", "return true // it serves", "taken out again"},
	{"no look at the new instance", "decide/spare.go", "{NoSuccessor, noSuccessor},", "", "its new instance does not run"},
	{"no look at the image", "decide/spare.go", "{ImageGone, imageGone},", "", "an image that is gone"},
	{"a neighbour's trouble blames the image", "decide/blame.go", "case b.Sick:", "case inside.have(Failing):\nreturn true\ncase b.Sick:", "promise 8"},
	{"a failed apply blames the image", "decide/failure.go", "var problems Problems\n",
		"var problems Problems\nif x.Kind == ApplyFailed && !s.Rejected {\nreturn Decision{Step: StepReject, Ending: e}, nil\n}\n", "promise 8"},
	{"a missing program blames the image", "step/hooks.go", " || port.NotRun(err):", " && !port.NotRun(err):", "promise 8"},
	{"only an undone image is rejected", "decide/failure.go", "!s.Rejected && !r.Rollback &&", "!s.Rejected && !r.Rollback && f.Rollout.OnFailure == config.RollBack &&", "that is not rejected"},
	{"a rollback that halts rejects nothing", "decide/next.go", "d.Step == StepEnd && s.Record.Rollback &&", "false &&", "rolled back, and not rejected"},
	{"a bake hears nobody", "step/wait.go", `if t.waiting != "" && t.Clock`, `if t.waiting != "" && t.Step != decide.StepBake && t.Clock`, "the bake goes on"},
	{"a bake starts again", "step/health.go", "if t.batch().BakeUntil.IsZero() {", "if true {", "a bake began again"},
	{"an added member stays on the image", "decide/rollback.go", "if len(added) == 0 ||", "if len(added) >= 0 ||", "after a rollback"},
	{"a cancel leaves the pins empty", "decide/next.go", "if keepsMembers(f, nil, o) {", "if true {", "cancelled, and a plain apply"},
	{"a run without a journal stops an instance", "decide/salvage.go", "err := refuseToStop(a.f, b, a.o.Fleet)", "err := error(nil)", "by a run without a journal"},
	{"a tick without a journal goes on", "decide/admit.go", "case s.JournalLost() && verb != Now", "case s.JournalLost() && verb != Tick && verb != Now", "a tick without a journal"},
	{"a first tick brings a member back", "decide/salvage.go", "case b != nil && a.s.Request.Verb == Tick:", "case b != nil && false:", "a tick without a journal"},
	{"a pin alone displaces a member", "decide/lostbatch.go", "unpinned && (isDown(m) || planned.Action == guard.Replace)", "unpinned && planned.Action != guard.Forget", "was never out of service"},
	{"a lost journal leaves a sick image up to date", "decide/salvage.go", "err := refuseUnproven(a.f, a.s, a.o)", "err := error(nil)", "promise 9"},
	{"a full disk leaves members out", "decide/next.go", "&& rescues(s) {", "&& false {", "a full disk left"},
	{"a request is overwritten", "decide/pending.go", "if now.Serial != s.Found.Serial {", "if false {", "a pause was erased"},

	{"no shield for the members that wait", "decide/outdated.go", "order.targeting(own, held)", "order.targeting(own, nil)", "does not come to rest"},
	{"a surge's dependents pull in the members that wait", "decide/plans.go", "targeting(r.Batch.Changes, heldBack(r, o.Fleet))", "targeting(r.Batch.Changes, nil)", "does not come to rest"},
	{"a change of code blames the image", "decide/failure.go", ` && r.Target != "" && blames`, " && blames", "promise 8"},
	{"a dead member comes back on the variable's AMI", "decide/replacement.go", "cmp.Or(m.Instance.AMI, lastAMI(a.s, m.Key), ", "cmp.Or(", "and has ended on"},
	{"an original passes for down without the restored volumes", "decide/restore.go", `(in.ID == "" || in.ID != m.Original)`, "true", "promise 4"},
	{"a volume leaves the state unlabelled", "step/restore.go", "t.Cloud.Keep(ctx, x.Out, decide.KeptLabel(t.Fleet, t.s.Record))", "error(nil)", "neither in the state nor labelled"},
	{"a restore is withdrawn without its swap", "decide/strategy.go", "replacing.withdraw.before(StepSweep, StepSwap)", "replacing.withdraw", "the plan is not empty"},

	{"no look at the quorum", "decide/spare.go", "{CannotSpare, cannotSpare},", "", "the quorum is lost"},
	{"a batch is as large as the settings say", "decide/batches.go", " && fitTogether(o, members[:n+1])", "", "does not come to rest"},
	{"no last look at who leads", "step/gate.go", "Leaving: leaving, Stops: true}", "Leaving: leaving}", "while it leads"},
	{"a cluster is not told of a new address", "step/cluster.go", `return v.Former(key) != ""`, "return false", "does not come to rest"},
	{"an undo forgets the address in between", "decide/advance.go", `if len(m.Node.Addresses) > 0 && address != "" {`, "if false {", "does not come to rest"},
	{"a crash makes the prepared settings the cluster's own", "step/preparations.go", "; !saved {", "; !saved || saved {", "is left prepared"},
	{"a run that ends early takes nothing back", "engine.go", " || s.Owes()", "", "was not taken back"},
	{"wrong credentials blame the image", "decide/service.go", "return text, failed && (", "return text, true || (", "promise 8"},
}

// Building a mutant takes a while, so only `make soak` does. Every run sees that each still fits the code.
func TestTheSimulationCatchesEachMutant(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			source, err := os.ReadFile(m.file)
			if n := strings.Count(string(source), m.was); err != nil || n != 1 {
				t.Fatalf("%s has %q %d times, want once: %v", m.file, m.was, n, err)
			}
			if *mutate {
				wantCaught(t, m.file, strings.Replace(string(source), m.was, m.is, 1), m.caught)
			}
		})
	}
}

func wantCaught(t *testing.T, file, source, caught string) {
	dir := t.TempDir()
	mutant, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	if err := errors.Join(
		os.WriteFile(mutant, []byte(source), 0o600),
		os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, file, mutant), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-timeout=1h", "-v", "-run", "^TestSomeSeedBreaks$", ".", "-args", "-breach", caught).CombinedOutput()
	found := regexp.MustCompile(`seed \d+: .*`).Find(out)
	if err != nil || found == nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", found)
}

var breach = flag.String("breach", "", "what TestSomeSeedBreaks looks for")

// TestSomeSeedBreaks runs inside a mutant.
func TestSomeSeedBreaks(t *testing.T) {
	if *breach == "" {
		t.Skip("only a mutant has a seed that breaks")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	const seeds = 20_000
	for seed := range uint64(seeds) {
		for _, play := range []func(uint64) *world{playImage, playDayTwo, playLostJournal} {
			if w := play(seed); w.broken != nil && strings.Contains(w.broken.Error(), *breach) {
				t.Logf("seed %d: %v", seed, w.broken)
				return
			}
		}
	}
	t.Errorf("none of %d seeds reported %q", seeds, *breach)
}
