package e2e

import (
	"syscall"
	"testing"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// killPoint is a call at which rotatord and its Terraform lose power.
type killPoint struct {
	name string
	// match is given the member's first instance, as strays are stopped and terminated too.
	match func(original lab.Instance) proxy.Match
}

func killOnOriginal(name, action string) killPoint {
	return killPoint{name, func(original lab.Instance) proxy.Match { return call(action, original.ID) }}
}

func killOnOther(name, action string) killPoint {
	return killPoint{name, func(original lab.Instance) proxy.Match {
		return proxy.Action(action).And(func(c proxy.Call) bool { return !c.Mentions(original.ID) })
	}}
}

// killCase is the kills that one fleet goes through.
type killCase struct {
	name   string
	s3     bool
	before bool // the call never takes effect
	points []killPoint
}

// killCases kills one rotation at every point in turn, on each of the backends.
// A soak takes both, kills before the effects too, and gives each point a fresh fleet.
func killCases(points []killPoint, backends ...string) []killCase {
	if soak {
		backends = []string{"local", "s3"}
	}
	var cases []killCase
	for _, backend := range backends {
		for _, when := range withSoak([]string{"after"}, "before") {
			add := func(name string, points ...killPoint) {
				cases = append(cases, killCase{backend + "/" + when + "/" + name, backend == "s3", when == "before", points})
			}
			add("each", points...)
			for _, point := range withSoak(nil, points...) {
				add(point.name, point)
			}
		}
	}
	return cases
}

// killAtPoint runs `rotate` up to a point of member a's batch.
func (f *fleet) killAtPoint(c killCase, point killPoint, args ...string) {
	f.t.Helper()
	kill := f.killAfter
	if c.before {
		kill = f.killBefore
	}
	f.t.Logf("killed at %s", kill(point.match(f.original("a")), args...))
}

// killSkipB keeps member b as a bystander, which costs no batch.
const killSkipB = "fleet {\nrollout { skip = [\"b\"] }\n}"

func TestKillDuringReplace(t *testing.T) {
	t.Parallel()
	points := []killPoint{
		killOnOriginal("stop", "StopInstances"),
		killOnOriginal("detach", "DetachVolume"),
		killOnOriginal("terminate", "TerminateInstances"),
		killOnOther("launch", "RunInstances"),
		killOnOther("attach", "AttachVolume"),
	}
	for _, c := range killCases(points, "local", "s3") {
		t.Run(c.name, func(t *testing.T) {
			f := newFleet(t, spec{Members: "a b", NoDNS: true, S3Backend: c.s3, Settings: killSkipB})
			ami := f.publish()

			for _, point := range c.points {
				f.killAtPoint(c, point)
			}
			t.Log(f.rotate("now", "--yes").wantExit(0).Output)

			f.wantAMI(ami, "a")
			f.wantOriginal("b")
			f.wantMostDown(1)
			f.wantSettled() // the plan takes the state lock, so none is left behind
		})
	}
}

func TestFirstSIGTERMLetsTheApplyFinish(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true})
	ami := f.publish()

	// The old instance is gone and the new one is not launched: the worst moment to give up.
	hold := f.Proxy.HoldAfter(t.Context(), proxy.Action("TerminateInstances").And(proxy.By(proxy.Terraform)))
	p := f.start("rotate", "now", "--yes")
	p.reach(hold)
	noError(t, p.Signal(syscall.SIGTERM))
	p.untilOutput("Stopping as soon as")
	hold.Release()
	t.Log(p.wait().wantExit(4).wantOutput("every member has its instance and its volumes", "rotate now").Output)

	f.wantAMI(ami)
	f.wantSameVolumes()
	f.wantNoStray()
	launched := f.member("a").ID

	f.rotate("now", "--yes").wantExit(0)
	equal(t, "the member's instance", f.member("a").ID, launched)
	f.wantRotated(ami)
}
