package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

// sixth is all that it takes to add a service. Its addresses say what answers there: CLUSTER/NODE, or an error.
type sixth struct{ driver.Access }

func (d sixth) Identify(_ context.Context, address string) (driver.Peer, error) {
	switch of, node, _ := strings.Cut(address, "/"); {
	case d.Username != "" && d.Password != "right":
		return driver.Peer{}, errors.New("wrong password")
	case of == "refused":
		return driver.Peer{}, fmt.Errorf("dial: %w", syscall.ECONNREFUSED)
	case of == "curt":
		return driver.Peer{}, io.EOF
	case of == "stranger":
		return driver.Peer{}, driver.ErrStranger
	default:
		return driver.Peer{Address: address, Cluster: of, Node: node}, nil
	}
}

func (sixth) Survey(_ context.Context, peers []driver.Peer) (cluster.Cluster, error) {
	if peers[0].Cluster == "broken" {
		return cluster.Cluster{}, errors.New("not\nallowed")
	}
	return cluster.Cluster{Nodes: slice.Map(peers, func(p driver.Peer) cluster.Node { return cluster.Node{ID: p.Node, State: cluster.Serving} })}, nil
}

func clientOf(settings config.Service) *Client {
	return &Client{settings, func(a driver.Access) driver.Driver { return sixth{a} }}
}

func TestEveryKindHasADriver(t *testing.T) {
	if diff := cmp.Diff(slices.Sorted(maps.Keys(config.UsualPorts)), slices.Sorted(maps.Keys(drivers))); diff != "" {
		t.Error(diff)
	}
}

func TestASurveySortsAFleetIntoClusters(t *testing.T) {
	up := func(member, address string) cluster.Instance {
		return cluster.Instance{Member: member, Address: address, Up: true}
	}
	empty := up("empty", "z/1")
	empty.Seat = cluster.Seat{Cluster: "x", Node: "3"}
	v := clientOf(config.Service{}).Survey(t.Context(), []cluster.Instance{
		up("a", "x/1"), up("b", "y/1"), up("c", "x/2"), up("dead", "refused"), up("alone", "stranger"), up("denied", "broken/1"), up("nowhere", ""),
		up("plain", "curt"), empty, {Member: "stopped", Address: "x/4"},
	})

	var got []string
	for _, part := range v.Parts(slices.Sorted(maps.Keys(v.Places))) {
		got = append(got, fmt.Sprint(part.ID, len(part.Peers), part.Members))
	}
	for _, member := range []string{"dead", "alone", "denied", "nowhere", "plain", "empty"} {
		problem, failed := v.Problem(member)
		got = append(got, fmt.Sprint(problem, " ", failed))
	}
	want := []string{
		"x2 [a c empty]", "y1 [b]",
		"no server listens at refused, and the cluster has no member at that address true",
		"it is not a member of a cluster false",
		`not\nallowed false`,
		"its instance has no private address false",
		"EOF; the server hung up, as it does if only one side uses TLS false",
		"it answers for cluster z and not for x; has it started without its data? false",
	}
	if diff := cmp.Diff(want, got); diff != "" || v.Can != (cluster.Abilities{}) {
		t.Errorf("abilities %+v\n%s", v.Can, diff)
	}
}

func TestSecretsAreReadForEachSurvey(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	c := clientOf(config.Service{Username: "rotatord", PasswordFile: file})
	for _, step := range []struct{ content, want string }{
		{"", "password_file: open " + file + ": no such file or directory"}, {"stale\n", "wrong password"}, {"right\r\n", ""},
	} {
		if step.content != "" {
			if err := os.WriteFile(file, []byte(step.content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		problem, failed := c.Survey(t.Context(), []cluster.Instance{{Member: "a", Address: "x/1", Up: true}}).Problem("a")
		if problem != step.want || failed {
			t.Errorf("with %q: got %q, failed %t", step.content, problem, failed)
		}
	}
}
