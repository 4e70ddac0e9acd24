package cluster

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/slice"
)

func letters(text string) []string { return strings.Split(text, "") }

func TestWhatAQuorumLacks(t *testing.T) {
	for _, c := range []struct {
		nodes, ready, going string
		needs               int
		want                string
	}{
		{"abc", "abc", "b", 2, ""},
		{"abc", "ac", "b", 2, ""},
		{"abc", "a", "z", 2, ""},
		{"abc", "ab", "b", 2, "only 1 of the other 2 voters is healthy"},
		{"abc", "a", "b", 2, "only 1 of the other 2 voters is healthy"},
		{"abc", "b", "b", 2, "none of the other 2 voters is healthy"},
		{"abcde", "abc", "b", 3, "only 2 of the other 4 voters are healthy"},
		{"abc", "abc", "ab", 2, "that would leave 1 of the 3 voters, and it takes 2"},
		{"ab", "a", "a", 1, "the other voter is not healthy"},
		{"a", "a", "a", 1, "there is no other voter"},
	} {
		p := Part{Going: slice.Map(letters(c.going), func(id string) Node { return Node{ID: id} })}
		p.Quorums = []Quorum{{One: "voter", Many: "voters", Are: "healthy", Nodes: letters(c.nodes), Ready: letters(c.ready), Needs: c.needs}}
		if got := strings.Join(slice.Map(p.Short(), p.Lack), ""); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestWhatASurveySaysOfAMember(t *testing.T) {
	clusters := []Cluster{{ID: "x", Nodes: []Node{
		{ID: "up", Hosts: []string{"192.0.2.1"}, State: Serving},
		{ID: "down", Hosts: []string{"192.0.2.2"}, Problem: "it is cut off"},
		{ID: "slow", State: CatchingUp, Problem: "it is behind"},
	}}}
	type verdict struct {
		Node, Problem string
		Failed        bool
	}
	for name, c := range map[string]struct {
		reply         Reply
		address, node string
		want          verdict
	}{
		"serving":                 {Named, "", "up", verdict{"up", "", false}},
		"cut off":                 {Named, "", "down", verdict{"down", "it is cut off", true}},
		"catching up":             {Named, "", "slow", verdict{"slow", "it is behind", false}},
		"removed":                 {Named, "", "gone", verdict{"", "it calls itself gone, and its cluster has no such member", false}},
		"dead, found by address":  {Refused, "192.0.2.2", "", verdict{"down", "cause", true}},
		"dead at a new address":   {Refused, "192.0.2.1", "down", verdict{"down", "cause", true}},
		"dead and unknown":        {Refused, "192.0.2.9", "", verdict{"", "cause, and the cluster has no member at that address", true}},
		"seen only by the others": {Refused, "192.0.2.1", "", verdict{"up", "cause", false}},
		"recovering, and silent":  {Refused, "", "slow", verdict{"slow", "it is behind", false}},
		"wrong credentials":       {Unclear, "192.0.2.2", "", verdict{"down", "cause", false}},
	} {
		p := Place{Instance: Instance{Member: "m", Address: c.address}, Reply: c.reply, Cause: "cause"}
		if c.node != "" {
			p.Seat = Seat{"x", c.node}
		}
		s := NewSurvey([]Place{p}, clusters, Abilities{})
		_, n, _ := s.Find("m")
		got := verdict{Node: n.ID}
		got.Problem, got.Failed = s.Problem("m")
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
