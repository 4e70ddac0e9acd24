package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/app"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/journal"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"rotatord": main, "rotate": main})
}

// noAWS returns an environment in which AWS is a local server that denies everything.
func noAWS(t *testing.T) []string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	return []string{
		"AWS_ENDPOINT_URL=" + server.URL, "AWS_REGION=eu-central-1", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test",
		"AWS_EC2_METADATA_DISABLED=true", "CHECKPOINT_DISABLE=1",
	}
}

func TestScripts(t *testing.T) {
	aws := noAWS(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, aws...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": scriptExits,
			"hold":  scriptHold,
			"await": scriptAwait,
		},
	})
}

// exits CODE PROGRAM ARGS… runs a program, which must end with that code.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	if got := codeOf(ts.Exec(args[1], args[2:]...)); got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

// hold takes the lock of the first fleet's state until the script ends, with a rotation open.
func scriptHold(ts *testscript.TestScript, _ bool, _ []string) {
	ctx, cancel := context.WithCancel(context.Background())
	ts.Defer(cancel)
	settings, err := config.Load(ts.MkAbs("rotatord.hcl"))
	ts.Check(err)
	fleet := settings.Fleets[0]
	key, err := app.New(settings, zap.NewNop()).StateKey(ctx, fleet)
	ts.Check(err)
	store, err := journal.OpenDir(settings.StateDir)
	ts.Check(err)
	lease, err := store.Lock(ctx, key, "a colleague")
	ts.Check(err)
	ts.Defer(func() { ts.Check(lease.Release()) })
	ts.Check(store.Fleet(fleet.Name).Save(ctx, &journal.Rotation{ID: "r1", Target: "ami-0bbb"}))
}

// await PATTERN FILE waits until a program in the background has written something.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0])
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if text, err := os.ReadFile(ts.MkAbs(args[1])); err == nil && pattern.Match(text) {
			return
		}
	}
	ts.Fatalf("%s never matched %s", args[1], pattern)
}

func codeOf(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}
