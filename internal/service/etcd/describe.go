package etcd

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// id is that of a member or a cluster. The gateway has it in decimal, and etcdctl in hex.
type id uint64

func (i id) String() string { return strconv.FormatUint(uint64(i), 16) }

type member struct {
	ID                   id `json:",string"`
	Name                 string
	PeerURLs, ClientURLs []string
	IsLearner            bool
}

// name has a member's id until its first start.
func (m member) name() string { return cmp.Or(m.Name, m.ID.String()) }

// status is what a member says of itself.
type status struct {
	Header struct {
		Cluster id `json:"cluster_id,string"`
		Member  id `json:"member_id,string"`
	}
	Version   string
	Leader    id     `json:",string"`
	Term      uint64 `json:"raftTerm,string"`
	Committed uint64 `json:"raftIndex,string"`
	Applied   uint64 `json:"raftAppliedIndex,string"`
	Errors    []string
}

// compare puts the member that knows less first.
func (s status) compare(other status) int {
	switch leads := s.Leader == s.Header.Member; {
	case s.Term != other.Term:
		return cmp.Compare(s.Term, other.Term)
	case leads == (other.Leader == other.Header.Member):
		return cmp.Compare(s.Committed, other.Committed)
	case leads:
		return 1
	}
	return -1
}

func (s status) follows(witness status) bool {
	return s.Leader == witness.Leader && s.Term == witness.Term
}

func (s status) reached(witness status) bool {
	return s.follows(witness) && s.Applied >= witness.Committed
}

// report is a member's status, or why there is none.
type report struct {
	status
	err error
}

// from discards an answer of anybody but the member that was meant.
func (r report) from(cluster, member string) report {
	if r.err == nil && (r.Header.Cluster.String() != cluster || r.Header.Member.String() != member) {
		return report{err: fmt.Errorf("member %s of cluster %s answers in its place", r.Header.Member, r.Header.Cluster)}
	}
	return r
}

var errNoLeader = errors.New("the cluster has no leader")

// view is the cluster as one member, the witness, sees it.
type view struct {
	witness string // its address
	status  status
	members []member
	// stuck says why the witness could not show that the cluster commits.
	stuck error
}

func (v view) member(node cluster.Node) (member, error) {
	for _, m := range v.members {
		if m.ID.String() == node.ID {
			return m, nil
		}
	}
	return member{}, fmt.Errorf("%s is no longer a member of the cluster", node.Name)
}

// describe reads a view, and the later report of each of its members.
func describe(v view, reports []report) cluster.Cluster {
	c := cluster.Cluster{ID: v.status.Header.Cluster.String(), Trouble: trouble(v, reports)}
	voters := cluster.Quorum{One: "voter", Many: "voters", Are: "healthy"}
	for i, m := range v.members {
		n := node(v, m, reports[i])
		c.Nodes = append(c.Nodes, n)
		if m.IsLearner {
			continue
		}
		voters.Nodes = append(voters.Nodes, n.ID)
		if n.State == cluster.Serving {
			voters.Ready = append(voters.Ready, n.ID)
		}
	}
	voters.Needs = cluster.Majority(len(voters.Nodes))
	c.Quorums = []cluster.Quorum{voters}
	return c
}

func node(v view, m member, r report) cluster.Node {
	n := cluster.Node{ID: m.ID.String(), Name: m.name(), Hosts: hosts(m.PeerURLs), Role: "follower", Version: r.Version}
	switch {
	case m.IsLearner:
		n.Role = "learner"
	case m.ID == v.status.Leader && v.stuck == nil:
		n.Role, n.Leader = "leader", true
	}
	switch {
	case r.err != nil:
		n.Problem = r.err.Error()
	case r.Leader == 0:
		n.Problem = "it knows no leader"
	case v.stuck != nil:
		n.Problem = "it reaches no quorum"
	case r.Term > v.status.Term:
		n.State, n.Problem = cluster.CatchingUp, "it has only just got a new leader"
	case !r.follows(v.status):
		n.Problem = fmt.Sprintf("it is still in term %d, and the leader in term %d", r.Term, v.status.Term)
	case !r.reached(v.status):
		behind := v.status.Committed - r.Applied
		n.Lag = fmt.Sprintf("%d entr%s%s", behind, plain.When(behind == 1, "y"), plain.When(behind != 1, "ies"))
		n.State, n.Problem = cluster.CatchingUp, "it is "+n.Lag+" behind the leader"
	default:
		n.State, n.Lag, n.Heir = cluster.Serving, plain.When(!n.Leader, "0 entries"), !n.Leader && !m.IsLearner
	}
	return n
}

var alarm = regexp.MustCompile(`alarm: ?(\w+)`)

func trouble(v view, reports []report) string {
	if v.stuck != nil {
		return v.stuck.Error()
	}
	var alarms []string
	for _, found := range alarm.FindAllStringSubmatch(strings.Join(v.status.Errors, " "), -1) {
		alarms = append(alarms, found[1])
	}
	if len(alarms) > 0 {
		return "the cluster has raised the alarm " + plain.List(slice.Distinct(alarms))
	}
	changed := slices.ContainsFunc(reports, func(r report) bool { return r.Leader != 0 && r.Term > v.status.Term })
	return plain.When(changed, "the leader has only just changed")
}

func hosts(urls []string) []string {
	var found []string
	for _, raw := range urls {
		if u, err := url.Parse(raw); err == nil {
			found = append(found, u.Hostname())
		}
	}
	return slice.Distinct(found)
}

// moved returns peer URLs with one address in place of another. A name follows its member by itself.
func moved(urls []string, from, to string) []string {
	var result []string
	for _, raw := range urls {
		if u, err := url.Parse(raw); err == nil && u.Hostname() == from && net.ParseIP(from) != nil {
			u.Host = net.JoinHostPort(to, u.Port())
			raw = u.String()
		}
		if !slices.Contains(result, raw) {
			result = append(result, raw)
		}
	}
	return result
}
