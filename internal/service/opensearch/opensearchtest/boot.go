// Package opensearchtest runs a real OpenSearch cluster on loopback.
package opensearchtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rotatord/rotatord/internal/lab/server"
)

// Cluster is a server.Cluster in which every member may be the manager, and holds a copy of one index.
type Cluster struct {
	java, classPath string
	// home has the one module that a node needs, and archive the classes that it loads.
	home, archive string

	client *http.Client
	// failures chooses the member that Write talks to.
	failures atomic.Int64
}

var _ server.Cluster = (*Cluster)(nil)

const logging = `appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d{ISO8601} %p %c{1} %.400m%n
rootLogger.level = info
rootLogger.appenderRef.out.ref = out
logger.merges.name = org.opensearch.index.MergeSchedulerConfig
logger.merges.level = warn
`

// Open prepares a cluster in a scratch folder.
func Open(dir string, within server.Range) (*Cluster, error) {
	tools, err := server.Tool("opensearch")
	if err != nil {
		return nil, err
	}
	installed := filepath.Join(tools, "libexec", "opensearch")
	// The agent, a sandbox for plugins, is slow to start. The server needs only the classes of its policy.
	policy, _ := filepath.Glob(filepath.Join(installed, "agent", "opensearch-agent-bootstrap-*.jar")) // The pattern is sound.
	c := &Cluster{
		java:      filepath.Join(tools, "lib", "jvm", "bin", "java"),
		classPath: strings.Join(append(policy, filepath.Join(installed, "lib", "*")), ":"),
		home:      filepath.Join(dir, "opensearch-home"),
		archive:   filepath.Join(tools, "opensearch.jsa"),
		client:    &http.Client{Transport: &http.Transport{}},
	}
	hostname, err := os.Hostname()
	const module = "modules/transport-netty4"
	if err := errors.Join(err,
		os.CopyFS(filepath.Join(c.home, module), os.DirFS(filepath.Join(installed, module))),
		os.Mkdir(filepath.Join(c.home, "plugins"), 0o755),
		os.Mkdir(filepath.Join(c.home, "bin"), 0o755),
		os.Symlink(filepath.Join(installed, "lib"), filepath.Join(c.home, "lib")),
		os.WriteFile(filepath.Join(c.home, "hosts"), []byte("127.0.0.1 localhost "+hostname+"\n"), 0o644),
	); err != nil {
		return nil, err
	}
	return c, c.archiveClasses(filepath.Join(dir, "opensearch-trial"), within.Address(200))
}

var archiving sync.Mutex

// archiveClasses runs a lone node, once for each installation, and keeps the
// classes that it has loaded. That saves a third of every later start.
func (c *Cluster) archiveClasses(volume, address string) error {
	archiving.Lock()
	defer archiving.Unlock()
	if _, err := os.Stat(c.archive); err == nil {
		return nil
	}
	draft := c.archive + "." + address
	at := server.Addresses{"trial": address}
	node, err := c.start(server.Machine{Key: "trial", Address: address, Volume: volume, Peers: at}, "-XX:ArchiveClassesAtExit="+draft)
	if err != nil {
		return err
	}
	ctx := context.Background()
	if err := c.Form(ctx, at); err != nil {
		node.Kill()
		return fmt.Errorf("%w\n%s", err, server.Tail(volume))
	}
	node.Stop()
	return os.Rename(draft, c.archive)
}

// Kind is the label of the service block.
func (*Cluster) Kind() string { return "opensearch" }

// Boot starts a node that looks for the others where they were last booted.
func (c *Cluster) Boot(m server.Machine) (server.Server, error) {
	return c.start(m, "-XX:SharedArchiveFile="+c.archive)
}

// start runs Java itself, since the server's own script starts three more virtual machines first.
func (c *Cluster) start(m server.Machine, archiveFlag string) (server.Server, error) {
	config, data := filepath.Join(m.Volume, "config"), filepath.Join(m.Volume, "data")
	settings := []string{
		"cluster.name: lab",
		"node.name: " + m.Key,
		"network.host: " + m.Address,
		"http.port: 9200",
		"transport.port: 9300",
		"path.data: " + data,
		"path.logs: " + filepath.Join(m.Volume, "logs"),
		"discovery.seed_hosts: " + strings.Join(slices.Sorted(maps.Values(m.Peers)), ","),
		"node.processors: 1",
		// Neither how full this machine's disk is nor a small heap's garbage may fail a test.
		"cluster.routing.allocation.disk.threshold_enabled: false",
		"indices.breaker.total.use_real_memory: false",
	}
	if _, err := os.Stat(data); err != nil {
		settings = append(settings, "cluster.initial_cluster_manager_nodes: "+strings.Join(slices.Sorted(maps.Keys(m.Peers)), ","))
	}
	if err := errors.Join(
		os.MkdirAll(config, 0o755),
		os.WriteFile(filepath.Join(config, "opensearch.yml"), []byte(strings.Join(settings, "\n")), 0o644),
		os.WriteFile(filepath.Join(config, "log4j2.properties"), []byte(logging), 0o644),
	); err != nil {
		return nil, err
	}
	return server.Start(m.Volume, nil, c.java, archiveFlag, "-Xlog:cds=off", "-Xlog:aot=off",
		"-Xms256m", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-Djdk.net.hosts.file="+filepath.Join(c.home, "hosts"), // In place of DNS.
		"-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir="+m.Volume,
		"-Dlog4j2.disable.jmx=true", "-Dlog4j.shutdownHookEnabled=false",
		"-Dopensearch.path.home="+c.home, "-Dopensearch.path.conf="+config, "-Dopensearch.distribution.type=tar",
		"-cp", c.classPath, "org.opensearch.bootstrap.OpenSearch")
}
