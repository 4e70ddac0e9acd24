package health

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

func gatesOf(dir string, remote Remote, gates ...config.Check) *Probes {
	return New(config.Fleet{Name: "db", Health: config.Health{Gates: gates}}, dir, remote)
}

var remoteGate = config.Check{Name: "remote", SSM: []string{"true"}, Timeout: time.Minute}

func TestGatesRunInOrderUpToAFailureAndAreNoChecks(t *testing.T) {
	dir := t.TempDir()
	probes := gatesOf(dir, nil, shellCheck("up", "printf 1 >>ran"), shellCheck("lag", "printf 2 >>ran; echo 40s; false"), shellCheck("later", "printf 3 >>ran"))
	must(t, probes.firstFailure(t.Context(), subject))
	wantError(t, probes.Gate(t.Context(), subject, nil), `gate "lag": sh: exit status 1: 40s`)
	if got := contents(t, dir, "ran"); got != "12" {
		t.Errorf("ran %q", got)
	}
}

func TestReadOnlyProbesLeaveOutRemoteGates(t *testing.T) {
	probes := gatesOf(t.TempDir(), &failingRemote{}, remoteGate, shellCheck("local", "false"))
	wantError(t, probes.ReadOnly().Gate(t.Context(), subject, nil), `gate "local"`)
	wantError(t, probes.Gate(t.Context(), subject, nil), `gate "remote"`)
}

func TestAGateIsToldOfTheBatchAndThePeers(t *testing.T) {
	dir, remote, s := t.TempDir(), &failingRemote{}, subject
	s.Peers = []decide.Peer{{Key: `it's "a" $(b) {{ssm:c}} <é>`, InstanceID: "i-1", PrivateIP: "127.0.0.2"}, {Key: "two\nlines"}}
	probes := gatesOf(dir, remote, shellCheck("local", `printf %s "$ROTATORD_BATCH" >batch; printf %s "$ROTATORD_PEERS" >peers`), remoteGate)
	wantError(t, probes.Gate(t.Context(), s, []string{s.Peers[0].Key, s.Peers[1].Key}), `gate "remote"`)

	batch, text := contents(t, dir, "batch"), contents(t, dir, "peers")
	var peers []decide.Peer
	must(t, json.Unmarshal([]byte(text), &peers))
	if batch != s.Peers[0].Key+"\n"+`two\nlines` || !slices.Equal(peers, s.Peers) {
		t.Errorf("got the batch %q and the peers %s", batch, text)
	}
	if !slices.Contains(remote.env, "ROTATORD_BATCH="+batch) || !slices.Contains(remote.env, "ROTATORD_PEERS="+text) {
		t.Errorf("sent %q", remote.env)
	}
}

func TestPeersAreLeftOutWhereTheyDoNotFit(t *testing.T) {
	peer := decide.Peer{Key: "db-1000", InstanceID: "i-0123456789abcdef0", PrivateIP: "127.100.100.100"}
	for _, tt := range []struct {
		members       int
		local, remote bool
	}{{180, true, true}, {1400, true, false}, {5000, false, false}} {
		dir, remote, s := t.TempDir(), &failingRemote{}, subject
		s.Peers = slices.Repeat([]decide.Peer{peer}, tt.members)
		probes := gatesOf(dir, remote, shellCheck("local", `set -u; printf %s "$ROTATORD_PEERS" >peers`), remoteGate)
		wantError(t, probes.Gate(t.Context(), s, nil), `gate "remote"`)
		if local, sent := contents(t, dir, "peers") != "", !slices.Contains(remote.env, "ROTATORD_PEERS="); local != tt.local || sent != tt.remote {
			t.Errorf("of %d members, a command is told: %t, and ssm: %t", tt.members, local, sent)
		}
	}
}

func TestABatchThatDoesNotFitHoldsOnlyAGateThatWouldReadIt(t *testing.T) {
	_, address := serve(t)
	probes := gatesOf(t.TempDir(), nil, config.Check{Name: "port", TCP: template(t, address), Timeout: time.Minute}, shellCheck("spare", "true"))
	err := probes.Gate(t.Context(), subject, slices.Repeat([]string{strings.Repeat("k", 100)}, 2000))
	wantError(t, err, `gate "spare": the batch's keys take more than the 120 KiB`)
	if !port.NotRun(err) {
		t.Error("the gate passes for one that ran")
	}
}

func TestRotationHooks(t *testing.T) {
	dir := t.TempDir()
	var hooks []config.Hook
	for _, point := range []config.HookPoint{config.BeforeRotation, config.AfterRotation} {
		for _, script := range []string{
			`echo "$ROTATORD_FLEET $ROTATORD_ROTATION $ROTATORD_AMI <$ROTATORD_OUTCOME> $ROTATORD_PEERS" >>ran; exit 3`,
			"echo second >>ran; exit 4",
			"echo third >>ran",
		} {
			hooks = append(hooks, config.Hook{Point: point, Command: sh(script), Timeout: time.Minute})
		}
	}
	t.Setenv("ROTATORD_OUTCOME", "inherited")
	probes := New(config.Fleet{Name: "db", Hooks: hooks}, dir, nil)

	run := decide.Occasion{Rotation: "r1", Target: "ami-2"}
	wantError(t, probes.RotationHook(t.Context(), config.BeforeRotation, run), `hook "before_rotation": sh: exit status 3`)
	run.Outcome, run.Peers = journal.Paused, []decide.Peer{{Key: "a"}}
	wantError(t, probes.RotationHook(t.Context(), config.AfterRotation, run), `hook "after_rotation": sh: exit status 3; sh: exit status 4`)

	want := "db r1 ami-2 <> []\n" + `db r1 ami-2 <paused> [{"key":"a","instance_id":"","private_ip":""}]` + "\nsecond\nthird\n"
	if got := contents(t, dir, "ran"); got != want {
		t.Errorf("ran:\n%s", got)
	}
}
