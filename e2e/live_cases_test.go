//go:build live

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/lab/boot"
	"github.com/rotatord/rotatord/internal/lab/proxy"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

func (f *liveFleet) rotatesWhole() {
	ami := f.publish()
	f.underWrites(func() {
		f.wantRolesInStatus()
		f.wantLeaderLastInPlan()
		first := f.leader()
		run := f.rotate("now", "--yes", "--json").wantExit(0)
		f.wantLeaderLast(first, handedOver(run))
	})

	f.wantRotated(ami)
	f.wantMostDown(1)
	f.wantNoLeaderStopped()
	if c, rebalances := f.servers.Cluster.(interface{ Balanced() bool }); rebalances && !c.Balanced() {
		f.t.Error("some member has not got its share of the work again")
	}
	for _, old := range f.created {
		if f.member(boot.Key(old)).PrivateIP == old.PrivateIP {
			f.t.Errorf("%s kept its address, so the cluster had no new one to learn", old.Name)
		}
	}
}

func (f *liveFleet) wantRolesInStatus() {
	type status struct {
		Members []struct{ Key, Role, Lag string }
	}
	var (
		table outcome
		shown status
	)
	leader := f.underOneLeader(func() {
		table, shown = f.rotatord("status").wantExit(0), onlyFleet[status](f.rotatord("status", "--json").wantExit(0))
	})
	f.t.Log(table.wantOutput("ROLE", "LAG").Output)
	equal(f.t, "the number of members in status", len(shown.Members), len(f.created))
	for _, m := range shown.Members {
		if table.wantOutput(m.Role); m.Role == "" || m.Key != leader && m.Lag == "" {
			f.t.Errorf("while %s leads, status shows %s with the role %q and the lag %q", leader, m.Key, m.Role, m.Lag)
		}
	}
}

func (f *liveFleet) wantLeaderLastInPlan() {
	type member struct {
		Key       string
		Leads     bool
		HandsOver bool `json:"hands_over"`
	}
	type plan struct{ Batches [][]member }
	var (
		table outcome
		order []member
	)
	leader := f.underOneLeader(func() {
		table, order = f.rotate("plan").wantExit(0), slices.Concat(onlyFleet[plan](f.rotate("plan", "--json").wantExit(0)).Batches...)
	})
	f.t.Log(table.Output)

	var want []member
	for _, key := range f.followers(leader) {
		want = append(want, member{Key: key})
	}
	if want = append(want, member{leader, true, f.handsOver}); !slices.Equal(order, want) {
		f.t.Errorf("the plan's order is %+v, want %+v", order, want)
	}
	table.wantOutput(leader + " leads")
	equal(f.t, "whether the plan shows a handover", strings.Contains(table.Stdout, "hands over"), f.handsOver)
}

func (f *liveFleet) followers(leader string) []string {
	return slice.Filter(slice.Map(f.created, boot.Key), func(key string) bool { return key != leader })
}

// handedOver returns the members that a run has had hand over.
func handedOver(run outcome) (keys []string) {
	for line := range strings.Lines(run.Stdout) {
		var e event.Event
		if noError(run.t, json.Unmarshal([]byte(line), &e)); e.Kind == event.StepStarted && e.Step == decide.StepHandOver {
			keys = append(keys, e.Members[0].Key)
		}
	}
	return keys
}

// wantLeaderLast asserts that the first leader went last, unless it had lost the lead by itself.
func (f *liveFleet) wantLeaderLast(first string, handedOver []string) {
	stops := f.stops()
	f.t.Logf("%s led at first; the stops were %+v, and %v handed over", first, stops, handedOver)
	if len(stops) != len(f.created) {
		f.t.Fatalf("%d servers were stopped, want each once", len(stops))
	}
	early := func(s boot.Stop) bool {
		return s.Key == first && (s.Leader == first || slices.Contains(handedOver, first))
	}
	if slices.ContainsFunc(stops[:len(stops)-1], early) {
		f.t.Errorf("%s still led when its turn came, and was not the last", first)
	}
}

func (f *liveFleet) wantNoLeaderStopped() {
	for _, stop := range f.stops() {
		if f.handsOver && (stop.Leader == stop.Key || stop.Leader == "") {
			f.t.Errorf("%s was stopped while the leader was %q, want another member", stop.Key, stop.Leader)
		}
	}
}

func (f *liveFleet) stopsNothingWhileAServerIsDead() {
	f.publish()
	f.underWrites(func() {
		// Not the one whose turn is first, so that going on would take a second server out.
		dead := f.followers(f.leader())[1]
		restart := f.servers.Kill(dead)
		f.t.Log(f.rotate("now", "--yes").wantExit(3).wantOutput("member-unhealthy", fmt.Sprintf("aws_instance.db[%q]", dead)).Output)
		noError(f.t, restart())
	})

	equal(f.t, "the number of calls to stop an instance", len(f.calls().Where(proxy.Action("StopInstances"))), 0)
	f.wantOriginal("a", "b", "c")
	f.wantRejected(0)
}

// awaitServer keeps a slow machine's time to start the original's server out of the short health.timeout.
const awaitServer = `#!/bin/bash
[ "$ROTATORD_AMI" = %s ] || until (: <"/dev/tcp/$ROTATORD_PRIVATE_IP/%d") 2>/dev/null; do sleep 0.5; done
`

func (f *liveFleet) undoesASickImage() {
	sick := f.publish()
	f.servers.Sicken(sick)
	defer f.write("rotatord.hcl", f.read("rotatord.hcl"))
	f.write("await-server.sh", fmt.Sprintf(awaitServer, sick, config.UsualPorts[f.servers.Cluster.Kind()]))
	f.configure(failureHealth, `hook "after_attach" { command = ["./await-server.sh"] }`)

	f.underWrites(func() {
		f.t.Log(f.rotate("now", "--yes").wantExit(1).wantOutput("rolled back").Output)
	})

	f.wantOrder(call("RunInstances", sick), proxy.Action("AttachVolume"), proxy.Action("StartInstances"))
	f.wantOriginal("a", "b", "c")
	f.wantRejected(1)
	f.wantMostDown(1)
	f.wantNoLeaderStopped()
	f.wantSettled()
}

func (f *liveFleet) restoresSettingsAfterAKill() {
	ami, before := f.publish(), f.settings()
	f.underWrites(func() {
		f.killAfter(proxy.Action("StopInstances"))
		equal(f.t, "whether the killed run left the settings changed", f.settings() != before, f.prepares)
		f.t.Log(f.rotate("now", "--yes", "--batches", "1").wantExit(4).Output)
	})

	f.wantAMI(ami, f.stops()[0].Key)
	f.wantMostDown(1)
	f.wantNoLeaderStopped()
	f.wantSettled()
}

// No run has seen the fleet before, so only the state says where the member was.
func (f *liveFleet) mendsATerminatedMember() {
	f.underWrites(func() {
		dead := f.followers(f.leader())[0]
		f.terminate(f.original(dead).ID)
		f.t.Log(f.rotate("replace", "--member", dead, "--yes").wantExit(0).Output)
		f.wantOriginal(f.followers(dead)...)
	})
	f.wantRotated(f.created[0].AMI)
}

func (f *liveFleet) rollsAChangeOfType() {
	f.changeInstances(`instance_type = "t3.large"`)
	f.underWrites(func() {
		first := f.leader()
		f.wantLeaderLast(first, handedOver(f.rotate("replace", "--yes", "--json").wantExit(0)))
	})

	f.wantType("t3.large", "a", "b", "c")
	f.wantRotated(f.created[0].AMI)
	f.wantNothingChangedInPlace()
	f.wantMostDown(1)
	f.wantNoLeaderStopped()
}
