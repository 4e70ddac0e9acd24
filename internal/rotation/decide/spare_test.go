package decide

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
)

// A scene is member a in a batch, on its second instance, beside b and c.
func scene(undo string) (config.Fleet, State, Observed, *journal.Batch) {
	f := config.Fleet{Name: "db", Rollout: config.Rollout{OnFailure: config.RollBack}}
	b := &journal.Batch{
		Strategy: string(config.Replace), Touched: true, Undo: undo, Done: StepAfterAttach,
		Moves: []journal.Move{{Key: "a", Original: "i-gone", FromAMI: "old", ToAMI: "new"}},
	}
	o := Observed{Fleet: fleetOf("a:x:new b:x:old c:x:old"), Images: map[string]image.Image{"old": {ID: "old", State: image.Available}}}
	for i, m := range o.Fleet.Members {
		o.Fleet.Members[i].Instance.ID, o.Fleet.Members[i].Instance.Power = "i-"+m.Key, inventory.Running
	}
	s := State{Record: &journal.Rotation{Target: "new", Batch: b}, Memory: Memory{Admitted: true, Confirmed: true, Looked: true, Opened: true}}
	return f, s, o, b
}

// problemsOf reads key:what, where that is a signal or else the checks that fail, with commas.
func problemsOf(text string) Problems {
	all := Problems{}
	for field := range strings.FieldsSeq(text) {
		key, what, _ := strings.Cut(field, ":")
		p := Problem{Text: what, Signal: map[string]Signal{"down": Down, "crashed": Crashed, "unknown": Unknown}[what]}
		if p.Signal == 0 {
			p.Signal, p.Fails = Failing, strings.Split(what, ",")
		}
		all[key] = p
	}
	return all
}

func TestTheGate(t *testing.T) {
	for _, c := range []struct {
		problems       string
		hooked, ignore bool
		open           bool
	}{
		{problems: "", open: true},
		{problems: "a:port", open: true},
		{problems: "b:port"},
		{problems: "b:unknown"},
		{problems: "b:down", ignore: true, open: true},
		{problems: "a:quorum b:quorum c:quorum"},
		{problems: "a:port b:down"},
		{problems: "a:unknown b:port"},
		{problems: "a:down b:down", open: true},
		{problems: "a:crashed b:quorum", open: true},
		{problems: "a:port,quorum b:quorum c:quorum", open: true},
		{problems: "a:quorum b:quorum c:quorum", hooked: true, open: true},
		{problems: "a:quorum b:port,quorum", hooked: true},
		{problems: "a:quorum b:down", hooked: true},
	} {
		f, s, o, b := scene("it failed")
		b.Hooked, s.Request.IgnoreHealth = c.hooked, c.ignore
		if blocked := Spare(f, s, o, Going{Batch: b, Leaving: Leaving(b, o.Fleet), Problems: problemsOf(c.problems)}); (blocked == nil) != c.open {
			t.Errorf("%+v: the gate says %v", c, blocked)
		}
	}
}

func TestWhatFollowsAFailure(t *testing.T) {
	for _, c := range []struct {
		kind     Kind
		problems string
		want     string
	}{
		{Unhealthy, "a:port", "reject, undo rolled-back"},
		{Unhealthy, "a:crashed b:quorum", "reject, undo rolled-back"},
		{Unhealthy, "a:port,quorum b:quorum c:quorum", "reject, undo rolled-back"},
		{Unhealthy, "a:crashed b:crashed", "undo halted"},
		{Unhealthy, "a:down", "undo halted"},
		{Unhealthy, "a:quorum b:quorum", "end halted"},
		{Unhealthy, "a:quorum b:down", "end halted"},
		{Unhealthy, "a:unknown", "end halted"},
		{HookFailed, "", "reject, undo rolled-back"},
		{HookFailed, "b:down", "end halted"},
		{ApplyFailed, "", "retry, retry, end halted"},
		{Passing, "", "retry, retry, end failed"},
		{NeedsPerson, "", "end halted"},
		{Killed, "", "quit interrupted"},
	} {
		f, s, o, _ := scene("")
		o.Health = new(problemsOf(c.problems))
		var got []string
		for d := (Decision{Step: StepRetry}); d.Step == StepRetry || d.Step == StepReject; s = Advance(s, Done(d.Step)) {
			if s.Failure == nil {
				s = Advance(s, Failure{Step: StepHealth, Kind: c.kind, Err: errors.New("it failed")}, Done(StepLook))
			}
			if d = Next(f, s, o); d.Step == StepReject {
				d.Outcome = ""
			}
			got = append(got, strings.TrimSpace(string(d.Step)+" "+string(d.Outcome)))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("kind %d with %q leads to %v, want %s", c.kind, c.problems, got, c.want)
		}
	}
}

func TestAdvanceLeavesItsArgumentAsItWas(t *testing.T) {
	_, s, o, b := scene("")
	_, before, _, _ := scene("")
	members, at := Arriving(b, o.Fleet), time.Unix(1, 0)
	after := Advance(s,
		Intended{Step: StepDrain}, Draining{Members: members, At: at}, Stopping{members, at}, Attached{members[0], at},
		Healthy(at), Locks{"lock"}, Turned{Ending: Ending{Reason: "it failed"}, At: at}, Finished{}, Held{Outcome: journal.Halted})
	if diff := cmp.Diff(before.Record, s.Record); diff != "" || after.Record.Undone != 1 {
		t.Errorf("the facts led to %+v, and changed the old record:\n%s", after.Record, diff)
	}
}
