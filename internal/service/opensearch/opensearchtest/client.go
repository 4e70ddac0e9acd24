package opensearchtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/lab/server"
)

// shards is enough for each of three members to start with a primary.
const shards = 3

// Form creates the index, with a copy on every member.
func (c *Cluster) Form(ctx context.Context, at server.Addresses) error {
	index := fmt.Sprintf(`{"settings": {"number_of_shards": %d, "number_of_replicas": %d, "max_result_window": 1000000}}`, shards, len(at)-1)
	err := server.Await(ctx, func() error {
		// An index that is made before all have joined has its primaries on too few.
		if _, err := askAny[struct{}](ctx, c, at, fmt.Sprintf("/_cluster/health?wait_for_nodes=%d&timeout=2s", len(at))); err != nil {
			return err
		}
		_, err := call[struct{}](ctx, c, http.MethodPut, addresses(at)[0], "/numbers", index)
		if err != nil && strings.Contains(err.Error(), "resource_already_exists_exception") {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return server.Await(ctx, func() error { return c.Whole(ctx, at) })
}

// Whole wants every member to see a green cluster of all, at their present addresses.
func (c *Cluster) Whole(ctx context.Context, at server.Addresses) error {
	for key, address := range at {
		nodes, err := call[[]struct{ Name, IP string }](ctx, c, http.MethodGet, address, "/_cat/nodes?format=json&h=name,ip&cluster_manager_timeout=1s", "")
		if err != nil {
			return err
		}
		known := server.Addresses{}
		for _, n := range nodes {
			known[n.Name] = n.IP
		}
		if !maps.Equal(known, at) {
			return fmt.Errorf("%s knows the nodes %v, not %v", key, known, at)
		}
		health, err := call[struct{ Status string }](ctx, c, http.MethodGet, address, "/_cluster/health?local=true", "")
		if err != nil {
			return err
		}
		if health.Status != "green" {
			return fmt.Errorf("%s sees a %s cluster", key, health.Status)
		}
	}
	return nil
}

// Leader returns the elected manager.
func (c *Cluster) Leader(ctx context.Context, at server.Addresses) (string, error) {
	managers, err := askAny[[]struct{ Node string }](ctx, c, at, "/_cat/cluster_manager?format=json&cluster_manager_timeout=1s")
	if err != nil {
		return "", err
	}
	if len(managers) != 1 || at[managers[0].Node] == "" {
		return "", fmt.Errorf("no member is the manager: %v", managers)
	}
	return managers[0].Node, nil
}

// Settings returns the persistent and the transient settings.
func (c *Cluster) Settings(ctx context.Context, at server.Addresses) (string, error) {
	settings, err := askAny[json.RawMessage](ctx, c, at, "/_cluster/settings?flat_settings=true&cluster_manager_timeout=5s")
	return string(settings), err
}

// Write keeps to one member until that fails. By default, success means that every copy in sync has it on disk.
func (c *Cluster) Write(ctx context.Context, at server.Addresses, n int) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	address := addresses(at)[int(c.failures.Load())%len(at)]
	_, err := call[struct{}](ctx, c, http.MethodPut, address, fmt.Sprintf("/numbers/_doc/%d?timeout=250ms", n), "{}")
	if err != nil {
		c.failures.Add(1)
	}
	return err
}

// Read searches only the copies that one member holds.
func (c *Cluster) Read(ctx context.Context, address string) ([]int, error) {
	if _, err := call[struct{}](ctx, c, http.MethodPost, address, "/numbers/_refresh", ""); err != nil {
		return nil, err
	}
	found, err := call[struct {
		Shards struct{ Successful int } `json:"_shards"`
		Hits   struct {
			Hits []struct {
				N int `json:"_id,string"`
			}
		}
	}](ctx, c, http.MethodGet, address, "/numbers/_search?preference=_only_local&size=1000000&_source=false&filter_path=_shards,hits.hits._id", "")
	if err != nil {
		return nil, err
	}
	if found.Shards.Successful != shards {
		return nil, fmt.Errorf("%s holds only %d of %d shards", address, found.Shards.Successful, shards)
	}
	var numbers []int
	for _, hit := range found.Hits.Hits {
		numbers = append(numbers, hit.N)
	}
	slices.Sort(numbers)
	return numbers, nil
}

// Close ends the client's connections.
func (c *Cluster) Close() error {
	c.client.CloseIdleConnections()
	return nil
}

func addresses(at server.Addresses) []string { return slices.Sorted(maps.Values(at)) }

func askAny[Answer any](ctx context.Context, c *Cluster, at server.Addresses, path string) (answer Answer, failures error) {
	for _, address := range addresses(at) {
		answer, err := call[Answer](ctx, c, http.MethodGet, address, path, "")
		if err == nil {
			return answer, nil
		}
		failures = errors.Join(failures, err)
	}
	return answer, failures
}

func call[Answer any](ctx context.Context, c *Cluster, method, address, path, body string) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+address+":9200"+path, strings.NewReader(body))
	if err != nil {
		return answer, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.client.Do(req)
	if err != nil {
		return answer, err
	}
	defer func() { _ = resp.Body.Close() }()
	said, err := io.ReadAll(resp.Body)
	if err != nil {
		return answer, err
	}
	if resp.StatusCode/100 != 2 {
		return answer, fmt.Errorf("%s %s: %s: %.300s", method, req.URL, resp.Status, said)
	}
	err = json.Unmarshal(said, &answer)
	return answer, err
}
