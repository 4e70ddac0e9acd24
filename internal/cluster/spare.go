package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

func (p Part) goes(id string) bool {
	return slices.ContainsFunc(p.Going, func(n Node) bool { return n.ID == id })
}

func (p Part) staying(ids []string) int {
	return len(slice.Filter(ids, func(id string) bool { return !p.goes(id) }))
}

// Short returns the quorums that would have too few without the nodes that go.
// A node that is not ready counts all the same: one that lags may still cast the deciding vote.
func (p Part) Short() []Quorum {
	return slice.Filter(p.Quorums, func(q Quorum) bool { return slices.ContainsFunc(q.Nodes, p.goes) && p.staying(q.Ready) < q.Needs })
}

// Tight reports whether a quorum needs every node, and so can never spare one.
func (q Quorum) Tight() bool { return len(q.Nodes) <= q.Needs }

// Lack says what is left of a quorum that is short.
func (p Part) Lack(q Quorum) string {
	others, ready := p.staying(q.Nodes), p.staying(q.Ready)
	switch {
	case others == 0:
		return "there is no other " + q.One
	case ready == others:
		return fmt.Sprintf("that would leave %d of the %d %s, and it takes %d", others, len(q.Nodes), q.Many, q.Needs)
	case others == 1:
		return fmt.Sprintf("the other %s is not %s", q.One, q.Are)
	}
	some, are := "only "+strconv.Itoa(ready), "are"
	if ready == 0 {
		some = "none"
	}
	if ready <= 1 {
		are = "is"
	}
	return fmt.Sprintf("%s of the other %d %s %s %s", some, others, q.Many, are, q.Are)
}

// Succession returns the leader, if it is among the nodes that go, and the nodes that could take over, the best first.
func (p Part) Succession() (leader Node, heirs []Node, leads bool) {
	i := slices.IndexFunc(p.Going, func(n Node) bool { return n.Leader })
	if i < 0 {
		return Node{}, nil, false
	}
	return p.Going[i], slice.Filter(p.Nodes, func(n Node) bool { return n.Heir && n.State == Serving && !p.goes(n.ID) }), true
}

// Unready names, in brackets, a node that stays and does not count for a quorum, and says why.
func (s Survey) Unready(p Part, q Quorum) string {
	for _, n := range p.Nodes {
		if !slices.Contains(q.Nodes, n.ID) || slices.Contains(q.Ready, n.ID) || p.goes(n.ID) {
			continue
		}
		for member, place := range s.Places {
			if problem, _ := s.Problem(member); place.Seat == (Seat{p.ID, n.ID}) {
				n.Name, n.Problem = member, cmp.Or(problem, n.Problem)
			}
		}
		return " (" + n.Name + plain.When(n.Problem != "", ": "+n.Problem) + ")"
	}
	return ""
}
