package rotation_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// service is the database of a scenario: a mix of what the real ones do.
type service struct {
	clustered bool
	noChecks  bool // the service block is all that the fleet has
	outsider  bool // one voter is not a member of the fleet
	byAddress bool // a node is cut off until the cluster is told of its address
	handsOver bool
	prepares  bool          // while it is prepared, a node that has been away does not catch up
	catchUp   time.Duration // from a node's return
	anchored  bool          // the cluster cannot be told of a new address
	upgrades  bool          // the target has a newer version, whose data refuses the old one

	rotationHooks bool
}

const outsider = "arbiter"

// database is port.Service, and the state of its one cluster.
type database struct {
	hosts        map[string]string
	leader       string
	ledSince     time.Time
	allocation   string
	away         map[string]time.Time // when each node was last seen absent
	starved      map[string]bool      // it has been away since the cluster was prepared
	surveyed     map[string]bool      // the addresses that some run has left in the store
	outsiderDown bool
	lockedOut    bool
	silenced     bool // by before_rotation
	shut         error
	edit         func(*cluster.Cluster) // what a story adds to each survey
	stubborn     bool                   // every handover fails
	outcomes     []journal.Outcome      // that after_rotation was given
	gated        []string
}

const ownAllocation, preparedAllocation = "the user's", "primaries"

func (w *world) formCluster() {
	w.hosts, w.away, w.starved, w.allocation = map[string]string{}, map[string]time.Time{}, map[string]bool{}, ownAllocation
	w.surveyed = map[string]bool{}
	for _, m := range w.members {
		w.hosts[m.key] = w.instanceOf(m.key).PrivateIP
	}
	if w.rotationHooks {
		w.fleet.Hooks = append(w.fleet.Hooks, config.Hook{Point: config.BeforeRotation}, config.Hook{Point: config.AfterRotation})
	}
	if w.clustered {
		w.fleet.Service, w.leader = &config.Service{Kind: "db"}, w.members[0].key
		if len(w.voters()) < 3 {
			w.fleet.Accept = guard.Accepted{{Name: guard.CannotSpare}}
		}
	}
}

func (w *world) voters() []string {
	keys := slice.Map(w.members, func(m member) string { return m.key })
	if w.outsider {
		keys = append(keys, outsider)
	}
	return keys
}

// votes reports whether a node is up, and within its cluster's reach.
func (w *world) votes(key string) bool {
	if key == outsider {
		return !w.outsiderDown
	}
	in := w.working(key)
	return in != nil && (!w.byAddress || w.hosts[key] == in.PrivateIP)
}

func (w *world) elect(key string) {
	if w.clustered && w.votes(key) {
		w.leader, w.ledSince = key, w.now
	}
}

func (w *world) node(key string) cluster.Node {
	n := cluster.Node{ID: key, Name: key, Hosts: []string{w.hosts[key]}, Role: "follower", Lag: "0", Version: "1.9.0", Heir: key != outsider, State: cluster.Serving}
	n.Anchor = plain.When(w.anchored, "it would have no leader")
	switch {
	case !w.votes(key):
		w.away[key], w.starved[key] = w.now, w.allocation == preparedAllocation
		n.State, n.Problem, n.Version = cluster.Absent, "it is cut off", ""
		return n
	case w.starved[key] || w.now.Sub(w.away[key]) < w.catchUp:
		n.State, n.Problem, n.Lag = cluster.CatchingUp, "it is behind", "7"
	}
	if in := w.working(key); w.upgrades && in != nil && in.AMI == targetAMI {
		n.Version = "1.10.0"
	}
	if !w.votes(w.leader) {
		w.elect(key)
	}
	if n.Leader = w.leader == key; n.Leader {
		n.Role = "leader"
	}
	return n
}

func (w *world) Survey(_ context.Context, instances []cluster.Instance) cluster.Survey {
	c := cluster.Cluster{ID: "one", Nodes: slice.Map(w.voters(), w.node), OneWay: true}
	ready := slice.Filter(c.Nodes, func(n cluster.Node) bool { return n.State == cluster.Serving })
	c.Quorums = []cluster.Quorum{{
		One: "voter", Many: "voters", Are: "healthy", Needs: cluster.Majority(len(c.Nodes)),
		Nodes: w.voters(), Ready: slice.Map(ready, func(n cluster.Node) string { return n.ID }),
	}}
	if w.edit != nil {
		w.edit(&c)
	}
	var clusters []cluster.Cluster
	places := slice.Map(instances, func(asked cluster.Instance) cluster.Place {
		switch in := w.working(asked.Member); {
		case !asked.Up:
			return cluster.Place{Instance: asked}
		case w.lockedOut && in != nil:
			return cluster.Place{Instance: asked, Reply: cluster.Unclear, Cause: "wrong password"}
		case in == nil || in.PrivateIP != asked.Address:
			return cluster.Place{Instance: asked, Reply: cluster.Refused, Cause: "check failed"}
		}
		asked.Seat, clusters = cluster.Seat{Cluster: c.ID, Node: asked.Member}, []cluster.Cluster{c}
		return cluster.Place{Instance: asked, Reply: cluster.Named}
	})
	return cluster.NewSurvey(places, clusters, cluster.Abilities{HandOver: w.handsOver, Readdress: w.byAddress, Prepare: w.prepares, Rebalance: true})
}

// act is a request to the cluster, which may fail before or after its effect.
func (w *world) act(ctx context.Context, action, what string, change func()) error {
	return w.effect(ctx, action+" "+what, func() error {
		if w.lockedOut || w.chance("refusal", w.faults.refusal) {
			return errors.New("the cluster refuses")
		}
		w.happened[action]++
		if change(); w.chance("lost answer", w.faults.lostAnswer) {
			return errors.New("connection reset")
		}
		return nil
	})
}

func (w *world) HandOver(ctx context.Context, _ cluster.Cluster, leader, heir cluster.Node) error {
	if w.stubborn {
		return errors.New("503")
	}
	return w.act(ctx, "handover", leader.ID+" "+heir.ID, func() {
		if slices.Contains(w.announced, heir.ID) && !w.lost {
			w.breach("the lead was handed to " + heir.ID + ", which is about to go")
		}
		w.elect(heir.ID)
	})
}

func (w *world) Readdress(ctx context.Context, _ cluster.Cluster, node cluster.Node, from, to string) error {
	return w.act(ctx, "readdress", node.ID+" "+to, func() {
		if w.hosts[node.ID] == from {
			w.hosts[node.ID] = to
		}
	})
}

func (w *world) Settings(ctx context.Context, _ cluster.Cluster) (string, error) {
	if w.allocation == "none" {
		return "", errors.New("allocation is off")
	}
	return w.allocation, ctx.Err()
}

func (w *world) Prepare(ctx context.Context, _ cluster.Cluster) error {
	return w.act(ctx, "prepare", "", func() { w.allocation = preparedAllocation })
}

func (w *world) Restore(ctx context.Context, _ cluster.Cluster, settings string) error {
	return w.act(ctx, "restore", settings, func() { w.allocation, w.starved = settings, map[string]bool{} })
}

func (w *world) Rebalance(ctx context.Context, _ cluster.Cluster) error {
	return w.act(ctx, "rebalance", "", func() {})
}

func (w *world) Gate(_ context.Context, s decide.Subject, batch []string) error {
	w.gated = append(w.gated, s.Member+" of "+strings.Join(batch, "+"))
	return w.shut
}

func (w *world) RotationHook(ctx context.Context, point config.HookPoint, run decide.Occasion) error {
	return w.effect(ctx, "hook "+string(point), func() error {
		w.happened[string(point)]++
		w.silenced = w.silenced || point == config.BeforeRotation
		if w.chance("hook failure", w.faults.hookFailure) {
			return errors.New("hook failed")
		}
		if point == config.AfterRotation {
			w.silenced, w.outcomes = false, append(w.outcomes, run.Outcome)
		}
		return nil
	})
}

// readdressByHand is the operator's part where rotatord asks for it, has lost its whole store, has never seen the
// member at its former address, or did not move it.
func (w *world) readdressByHand() {
	for _, m := range w.members {
		if in := w.whole(m.key, w.alive); in != nil && (w.wiped || slices.Contains(w.harmed, m.key) && !w.surveyed[w.hosts[m.key]] || w.happened["colleague moved a member"] > 0 || w.toldOf(m.key+" is at "+in.PrivateIP) || w.toldOf("and not as "+in.PrivateIP)) {
			if w.hosts[m.key] != in.PrivateIP {
				w.log("by hand: readdress %s %s", m.key, in.PrivateIP)
			}
			w.hosts[m.key] = in.PrivateIP
		}
	}
	if w.wiped {
		w.allocation, w.starved, w.silenced = ownAllocation, map[string]bool{}, false
		w.owed.Settings = nil
	}
}

func (w *world) toldOf(words string) bool {
	e := w.events[len(w.events)-1]
	if halts := slice.Filter(w.events, func(e event.Event) bool { return e.Outcome == journal.Halted }); e.Outcome == journal.Cancelled && len(halts) > 0 {
		e.Situation = slices.Concat(e.Situation, halts[len(halts)-1].Situation) // no resume is to follow
	}
	return e.Outcome != journal.Halted && strings.Contains(fmt.Sprint(e.Message, e.Situation, e.Findings), words)
}

// checkQuorum holds, at the moment when a node that votes is taken out, that the cluster goes on without it.
func (w *world) checkQuorum(key string) {
	if !w.clustered || !w.votes(key) || w.req.IgnoreHealth || w.now.Sub(w.working(key).sickUntil) < graceTime {
		return
	}
	unseen := func(other string) bool {
		return w.now.Sub(w.troubled[other]) < graceTime || !w.troubled[other].IsZero() && w.amidHooks(w.troubled[other])
	}
	staying := slice.Filter(w.voters(), func(other string) bool { return other != key && (w.votes(other) || unseen(other)) })
	if n := len(w.voters()); n >= 3 && len(staying) <= n/2 {
		w.breach("promise 4: the quorum is lost without " + key)
	}
	heirs := slice.Filter(w.voters(), func(other string) bool {
		return other != outsider && !slices.Contains(w.announced, other) && w.votes(other) && !w.starved[other] && w.now.Sub(w.away[other]) > w.catchUp+time.Minute
	})
	// A drain follows the handover at once, and the last look comes after it.
	drained := !w.balanced || w.working(key).target.at(w.now) != "healthy"
	if w.handsOver && w.leader == key && len(heirs) > 0 && drained && w.now.Sub(w.ledSince) > graceTime && !w.amidHooks(w.ledSince) {
		w.breach(key + " is taken out while it leads")
	}
	if w.rotationHooks && !w.silenced && !w.wiped && !slices.Contains(w.faultsInRun, "second run") && w.happened["full disk"]+w.happened["long full disk"] == 0 {
		w.breach(key + " is taken out with no before_rotation")
	}
}

// checkTakenBack holds that a run which ends by itself leaves nothing prepared, or says so.
func (w *world) checkTakenBack(e event.Event) {
	for _, m := range w.note.Members {
		maps.Copy(w.surveyed, slice.Set(m.Addresses))
	}
	said := strings.Join(e.Situation, "\n")
	if !w.wiped && (w.allocation != ownAllocation && !strings.Contains(said, "still be prepared") || w.silenced && !strings.Contains(said, "after_rotation again")) {
		w.breach("a preparation was not taken back, and the cluster is left prepared")
	}
}

func (w *world) checkClusterAtRest() {
	if w.readdressByHand(); !w.clustered {
		return
	}
	if w.allocation != ownAllocation {
		w.breach("the cluster is left prepared at the end")
	}
	for _, m := range w.members {
		if in := w.instanceOf(m.key); w.byAddress && in.power.at(w.now) == inventory.Running && w.hosts[m.key] != in.PrivateIP {
			w.breach("the cluster knows " + m.key + " as " + cmp.Or(w.hosts[m.key], "nothing") + " at the end")
		}
	}
}
