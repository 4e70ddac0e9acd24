//go:build system

package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rotatord/rotatord/internal/lab"
)

// machine is a new Debian in a container, under real systemd. It shares the
// test's loopback. Only one may run at a time, as they would share a cgroup too.
type machine struct {
	*process // systemd-nspawn
	f        *fleet
	root     string // its file system
	pid1     int
}

// newSystemFleet is newFleet, for a test that boots machines.
func newSystemFleet(t *testing.T, s spec) *fleet {
	t.Helper()
	if os.Getenv("ROTATORD_SANDBOX") != "1" {
		t.Fatal("this test mounts, and boots a container: run it as root with `make test-system`, which isolates it")
	}
	return newFleet(t, s)
}

// under returns the same fleet, reporting to a subtest.
func (f *fleet) under(t *testing.T) *fleet {
	other := *f
	other.t = t
	return &other
}

// boot starts a machine, which loses power when t ends. binds are read-only, and written PATH or FROM:TO.
func (f *fleet) boot(t *testing.T, binds ...string) *machine {
	t.Helper()
	dir := must(os.MkdirTemp(f.Dir, "machine"))(t)
	m := &machine{f: f.under(t), root: filepath.Join(dir, "root")}
	m.mountImage(dir)
	m.write("/etc/hostname", "lab\n")
	m.write("/etc/hosts", "127.0.0.1 localhost lab\n")
	m.write("/etc/resolv.conf", "nameserver 127.0.0.1\n")

	socket := must(net.ListenPacket("unixgram", filepath.Join(dir, "notify")))(t)
	defer func() { noError(t, socket.Close()) }()
	cmd := f.command("systemd-nspawn", "--boot", "--directory="+m.root, "--register=no", "--keep-unit",
		"--notify-ready=yes", "--console=read-only", "--link-journal=no", "--resolv-conf=off", "--timezone=off")
	for _, bind := range binds {
		cmd.Args = append(cmd.Args, "--bind-ro="+bind)
	}
	cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String())
	// It outlives the test's context, so that a failed test can still read the journal.
	m.process = &process{must(f.Start(context.Background(), cmd))(t), t, "systemd-nspawn"}
	t.Cleanup(m.cutPower)
	m.awaitBoot(socket)
	return m
}

func (m *machine) mountImage(dir string) {
	t := m.f.t
	t.Helper()
	upper, work := filepath.Join(dir, "upper"), filepath.Join(dir, "work")
	for _, name := range []string{m.root, upper, work} {
		noError(t, os.Mkdir(name, 0o755))
	}
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", systemPath("image"), upper, work)
	m.f.run("mount", "-t", "overlay", "-o", layers, "overlay", m.root).wantExit(0)
	t.Cleanup(func() { noError(t, syscall.Unmount(m.root, 0)) })
}

// systemPath names what `make test-system` has prepared.
func systemPath(name string) string { return filepath.Join(theLab.Root, ".tools", "system", name) }

// awaitBoot listens to systemd-nspawn as a service manager would.
func (m *machine) awaitBoot(socket net.PacketConn) {
	m.t.Helper()
	leader, ready := make(chan string, 1), make(chan struct{}, 1)
	go func() {
		announcement := regexp.MustCompile(`X_NSPAWN_LEADER_PID=(\d+)`)
		for buffer := make([]byte, 4096); len(ready) == 0; {
			n, _, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			if found := announcement.FindSubmatch(buffer[:n]); found != nil {
				leader <- string(found[1])
			}
			if strings.Contains(string(buffer[:n]), "READY=1") {
				ready <- struct{}{}
			}
		}
	}()
	m.until("the container had started", func() bool { return len(leader) > 0 })
	m.pid1 = must(strconv.Atoi(<-leader))(m.t)
	m.until("the container had booted", func() bool { return len(ready) > 0 })
}

func (m *machine) cutPower() {
	if m.t.Failed() {
		journal, _ := m.enter("root", "journalctl --no-pager").CombinedOutput() // It may not have booted.
		m.t.Logf("the console:\n%s\nthe journal:\n%s", m.Output(), journal)
	}
	if m.pid1 != 0 {
		_ = syscall.Kill(m.pid1, syscall.SIGKILL) // It may have ended by itself.
		m.wait()
	}
	m.Kill()
}

// enter prepares a shell command in a user's home, as after a new login. The user
// has no AWS credentials, and nowhere to look for any.
func (m *machine) enter(user, line string) *exec.Cmd {
	cmd := m.f.command("nsenter", "--target", strconv.Itoa(m.pid1), "--all", "/usr/sbin/runuser", "--user", user, "--", "sh", "-ec", "cd\n"+line)
	cmd.Env = append(m.labEnv("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_DISABLED"), "PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin")
	return cmd
}

// labEnv returns those of the lab's variables that have one of the names.
func (m *machine) labEnv(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(m.f.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(names, name)
	})
}

func (m *machine) start(user, line string) *process {
	m.t.Helper()
	p := m.f.startCommand(m.enter(user, line))
	p.name = line
	return p
}

// sh runs a command that must succeed, as root, and returns its standard output.
func (m *machine) sh(format string, args ...any) string {
	m.t.Helper()
	line := fmt.Sprintf(format, args...)
	// Not through start, which would repeat every poll in the log of a failed test.
	r := must(m.f.Run(m.t.Context(), m.enter("root", line)))(m.t)
	if r.Code != 0 {
		m.t.Fatalf("%s exited with %d:\n%s", line, r.Code, r.Output)
	}
	return strings.TrimSpace(r.Stdout)
}

func (m *machine) write(path, text string) {
	m.f.t.Helper()
	noError(m.f.t, lab.WriteFile(filepath.Join(m.root, path), text))
}
