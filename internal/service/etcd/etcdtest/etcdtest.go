// Package etcdtest runs a real etcd cluster for the lab.
package etcdtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rotatord/rotatord/internal/lab/server"
)

const (
	// A write that is forwarded to a leader in mid-handover is dropped without an answer.
	writeTimeout = 500 * time.Millisecond
	readTimeout  = 10 * time.Second
)

// Cluster is a server.Cluster whose members know each other by address.
type Cluster struct {
	program string
	client  http.Client
	// failures picks the member to write to, so that the client stays with one that works.
	failures atomic.Int64
}

// Open finds the program. etcd needs no servers beside its members.
func Open(string, server.Range) (*Cluster, error) {
	program, err := server.Tool("etcd", "bin", "etcd")
	if err != nil {
		return nil, err
	}
	return &Cluster{program: program, client: http.Client{Transport: &http.Transport{}, Timeout: readTimeout}}, nil
}

// Kind implements server.Cluster.
func (*Cluster) Kind() string { return "etcd" }

// Boot implements server.Cluster. etcd reads the --initial flags only while its volume is empty.
func (c *Cluster) Boot(m server.Machine) (server.Server, error) {
	var initial []string
	for key, address := range m.Peers {
		initial = append(initial, key+"="+peerURL(address))
	}
	process, err := server.Start(m.Volume, []string{"GOMAXPROCS=1"}, c.program,
		"--name", m.Key, "--data-dir", filepath.Join(m.Volume, "etcd"), "--logger", "zap",
		"--listen-client-urls", clientURL(m.Address), "--advertise-client-urls", clientURL(m.Address),
		"--listen-peer-urls", peerURL(m.Address), "--initial-advertise-peer-urls", peerURL(m.Address),
		"--initial-cluster", strings.Join(initial, ","),
		// A starved machine must start no election. A handover does not wait for this timeout.
		"--election-timeout", "5000", "--pre-vote",
	)
	if err != nil {
		return nil, err
	}
	return process, nil
}

func clientURL(address string) string { return "http://" + address + ":2379" }
func peerURL(address string) string   { return "http://" + address + ":2380" }

// Form implements server.Cluster.
func (c *Cluster) Form(ctx context.Context, at server.Addresses) error {
	return server.Await(ctx, func() error { return c.Whole(ctx, at) })
}

// Whole implements server.Cluster.
func (c *Cluster) Whole(ctx context.Context, at server.Addresses) error {
	for key, address := range at {
		if _, err := c.call(ctx, address, "kv/range", request{Key: []byte("none")}); err != nil {
			return fmt.Errorf("%s does not serve: %w", key, err)
		}
		list, err := c.call(ctx, address, "cluster/member/list", request{})
		if err != nil {
			return err
		}
		if len(list.Members) != len(at) {
			return fmt.Errorf("%s knows %d members of %d", key, len(list.Members), len(at))
		}
		for _, m := range list.Members {
			if !slices.Equal(m.PeerURLs, []string{peerURL(at[m.Name])}) {
				return fmt.Errorf("%s is at %s, and %s knows it as %v", m.Name, at[m.Name], key, m.PeerURLs)
			}
		}
	}
	return nil
}

// Leader implements server.Cluster.
func (c *Cluster) Leader(ctx context.Context, at server.Addresses) (string, error) {
	leader, term := "", uint64(0)
	for key, address := range at {
		status, err := c.call(ctx, address, "maintenance/status", request{})
		if err == nil && status.Leader == status.Header.Member && status.RaftTerm > term {
			leader, term = key, status.RaftTerm
		}
	}
	if leader == "" {
		return "", errors.New("no member leads")
	}
	return leader, nil
}

// Settings implements server.Cluster: who is a member, and who votes.
func (c *Cluster) Settings(ctx context.Context, at server.Addresses) (string, error) {
	leader, err := c.Leader(ctx, at)
	if err != nil {
		return "", err
	}
	list, err := c.call(ctx, at[leader], "cluster/member/list", request{})
	var lines []string
	for _, m := range list.Members {
		lines = append(lines, fmt.Sprintf("%s id=%s learner=%t", m.Name, m.ID, m.IsLearner))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n"), err
}

// Write implements server.Cluster. Any member takes a write, and answers once a majority has it on disk.
func (c *Cluster) Write(ctx context.Context, at server.Addresses, n int) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	keys := slices.Sorted(maps.Keys(at))
	address := at[keys[int(c.failures.Load())%len(keys)]]
	_, err := c.call(ctx, address, "kv/put", request{Key: fmt.Appendf(nil, "n/%d", n)})
	if err != nil {
		c.failures.Add(1)
	}
	return err
}

// Read implements server.Cluster. A member answers from its own store, once that is up to date.
func (c *Cluster) Read(ctx context.Context, address string) ([]int, error) {
	found, err := c.call(ctx, address, "kv/range", request{Key: []byte("n/"), End: []byte("n0")})
	if err != nil {
		return nil, err
	}
	numbers := make([]int, len(found.KVs))
	for i, kv := range found.KVs {
		if numbers[i], err = strconv.Atoi(strings.TrimPrefix(string(kv.Key), "n/")); err != nil {
			return nil, err
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

// Close implements server.Cluster.
func (c *Cluster) Close() error {
	c.client.CloseIdleConnections()
	return nil
}

type request struct {
	Key []byte `json:"key,omitempty"`
	End []byte `json:"range_end,omitempty"`
}

// answer has the fields of every call that is made here.
type answer struct {
	Header struct {
		Member string `json:"member_id"`
	}
	Leader   string
	RaftTerm uint64 `json:",string"`
	KVs      []struct{ Key []byte }
	Members  []struct {
		ID, Name  string
		PeerURLs  []string
		IsLearner bool
	}
}

func (c *Cluster) call(ctx context.Context, address, path string, r request) (a answer, err error) {
	body, _ := json.Marshal(r) // Bytes always encode.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, clientURL(address)+"/v3/"+path, bytes.NewReader(body))
	if err != nil {
		return a, err
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return a, err
	}
	defer func() { _ = resp.Body.Close() }()
	if body, err = io.ReadAll(resp.Body); err != nil {
		return a, err
	}
	if resp.StatusCode != http.StatusOK {
		return a, fmt.Errorf("%s: %s: %s", req.URL, resp.Status, body)
	}
	err = json.Unmarshal(body, &a)
	return a, err
}
