package patronitest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rotatord/rotatord/internal/lab/server"
)

const (
	writeTimeout = 2 * time.Second
	readTimeout  = 20 * time.Second
)

// Form implements server.Cluster.
func (c *Cluster) Form(ctx context.Context, at server.Addresses) error {
	if err := server.Await(ctx, func() error { return c.Whole(ctx, at) }); err != nil {
		return err
	}
	// It has no key: a repeated write that changed nothing would not wait for the standby.
	return server.Await(ctx, func() error { return c.exec(ctx, at, "CREATE TABLE IF NOT EXISTS numbers (n bigint)") })
}

// Whole implements server.Cluster.
func (c *Cluster) Whole(ctx context.Context, at server.Addresses) error {
	leader, err := c.Leader(ctx, at)
	if err != nil {
		return err
	}
	streaming, err := column[string](ctx, at[leader], "SELECT application_name FROM pg_stat_replication WHERE state = 'streaming'")
	if err != nil {
		return err
	}
	type member struct{ Name, Role, State, Host string }
	listed, err := ask[struct{ Members []member }](ctx, at[leader], "/cluster")
	if err != nil {
		return err
	}
	for key, address := range at {
		if key != leader && !slices.Contains(streaming, key) {
			return fmt.Errorf("%s does not stream from %s", key, leader)
		}
		if !slices.ContainsFunc(listed.Members, func(m member) bool { return m.Name == key && m.Host == address && m.State == "running" }) {
			return fmt.Errorf("%s is not listed as running at %s: %v", key, address, listed.Members)
		}
	}
	if len(at) > 1 && !slices.ContainsFunc(listed.Members, func(m member) bool { return m.Role == "sync_standby" }) {
		return errors.New("there is no synchronous standby")
	}
	return nil
}

// Leader implements server.Cluster.
func (*Cluster) Leader(ctx context.Context, at server.Addresses) (string, error) {
	failures := []error{errors.New("no member leads")}
	for key, address := range at {
		_, err := ask[struct{}](ctx, address, "/primary")
		if err == nil {
			return key, nil
		}
		failures = append(failures, err)
	}
	return "", errors.Join(failures...)
}

// Settings implements server.Cluster.
func (c *Cluster) Settings(ctx context.Context, at server.Addresses) (string, error) {
	leader, err := c.Leader(ctx, at)
	if err != nil {
		return "", err
	}
	config, err := ask[json.RawMessage](ctx, at[leader], "/config")
	return string(config), err
}

// Write implements server.Cluster.
func (c *Cluster) Write(ctx context.Context, at server.Addresses, n int) error {
	return c.exec(ctx, at, fmt.Sprintf("INSERT INTO numbers VALUES (%d)", n))
}

// Read implements server.Cluster.
func (*Cluster) Read(ctx context.Context, address string) ([]int, error) {
	return column[int](ctx, address, "SELECT DISTINCT n FROM numbers ORDER BY n")
}

// exec keeps its connection until that fails, and then takes whichever member accepts writes.
func (c *Cluster) exec(ctx context.Context, at server.Addresses, sql string) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if c.writer == nil {
		if c.writer, err = connect(ctx, "read-write", slices.Collect(maps.Values(at))...); err != nil {
			return err
		}
	}
	if _, err = c.writer.Exec(ctx, sql); err != nil {
		c.dropWriter()
	}
	return err
}

func (c *Cluster) dropWriter() {
	if c.writer != nil {
		_ = c.writer.Close(context.Background()) // It may be broken already.
		c.writer = nil
	}
}

func connect(ctx context.Context, session string, addresses ...string) (*pgx.Conn, error) {
	return pgx.Connect(ctx, "user=postgres dbname=postgres port=5432 sslmode=disable target_session_attrs="+session+" host="+strings.Join(addresses, ","))
}

func column[T any](ctx context.Context, address, sql string) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	conn, err := connect(ctx, "any", address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	rows, _ := conn.Query(ctx, sql) // The rows carry its error.
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

var client = &http.Client{Timeout: readTimeout, Transport: &http.Transport{DisableKeepAlives: true}}

func ask[Answer any](ctx context.Context, address, path string) (answer Answer, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+":8008"+path, nil)
	if err != nil {
		return answer, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return answer, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("%s: %s", req.URL, resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&answer)
	return answer, err
}
