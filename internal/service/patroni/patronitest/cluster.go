// Package patronitest runs real PostgreSQL under real Patroni, with one etcd as its DCS.
package patronitest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/rotatord/rotatord/internal/lab/server"
)

// Cluster is a server.Cluster in synchronous mode, so that an acknowledged write outlives a killed leader too.
type Cluster struct {
	// Env is added to the environment of each member that boots from now on. PATRONI_ variables override its settings.
	Env []string

	patroni, binDir, dcsAddress string
	dcs                         server.Server

	mu     sync.Mutex
	writer *pgx.Conn
}

var _ server.Cluster = (*Cluster)(nil)

// Open starts the DCS.
func Open(dir string, within server.Range) (*Cluster, error) {
	patroni, noPatroni := server.Tool("patroni", "bin", "patroni")
	binDir, noPostgres := server.Tool("postgresql", "bin")
	etcd, noEtcd := server.Tool("etcd", "bin", "etcd")
	dir = filepath.Join(dir, "dcs")
	if err := errors.Join(noPatroni, noPostgres, noEtcd, os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	address := within.Address(200)
	clients, peers := "http://"+address+":2379", "http://"+address+":2380"
	dcs, err := server.Start(dir, nil, etcd, "--name=dcs", "--data-dir=data", "--initial-cluster=dcs="+peers,
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers)
	if err != nil {
		return nil, err
	}
	return &Cluster{patroni: patroni, binDir: binDir, dcsAddress: address, dcs: dcs}, nil
}

// Kind implements server.Cluster.
func (*Cluster) Kind() string { return "patroni" }

// A short loop_wait lets members join sooner. A switchover does not wait for it: members watch the leader's key.
// retry_timeout is as long as the default ttl allows, for a starved machine.
const settings = `
scope: lab
name: %[1]q
restapi: {listen: "%[2]s:8008", connect_address: "%[2]s:8008"}
etcd3: {hosts: "%[3]s:2379"}
watchdog: {mode: "off"}
bootstrap:
  initdb: [no-sync, {locale: C}, {encoding: UTF8}]
  dcs:
    loop_wait: 2
    retry_timeout: 14
    synchronous_mode: true
    postgresql: {use_pg_rewind: true}
postgresql:
  listen: "%[2]s:5432"
  connect_address: "%[2]s:5432"
  bin_dir: %[4]q
  data_dir: %[5]q
  authentication: {superuser: {username: postgres}, replication: {username: replicator}}
  basebackup: [no-sync, {checkpoint: fast}]
  pg_hba: [host all all 127.0.0.0/8 trust, host replication all 127.0.0.0/8 trust]
  parameters: {shared_buffers: 16MB, dynamic_shared_memory_type: mmap, unix_socket_directories: ""}
`

// Boot implements server.Cluster.
func (c *Cluster) Boot(m server.Machine) (server.Server, error) {
	file, data := filepath.Join(m.Volume, "patroni.yml"), filepath.Join(m.Volume, "data")
	if err := os.WriteFile(file, fmt.Appendf(nil, settings, m.Key, m.Address, c.dcsAddress, c.binDir, data), 0o600); err != nil {
		return nil, err
	}
	// Process ids start anew at each boot, so that of a killed server may be in use.
	if err := os.Remove(filepath.Join(data, "postmaster.pid")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// Outside a namespace for it, a killed server's shared memory would stay for good.
	return server.Start(m.Volume, c.Env, "unshare", "--map-current-user", "--ipc", c.patroni, file)
}

// Close ends the DCS.
func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropWriter()
	c.dcs.Kill()
	return nil
}
