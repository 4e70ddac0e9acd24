package child

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// withHelper starts a process that would outlive the script, and writes both ids.
const withHelper = `sleep 600 & echo $$ $!; wait`

const standIn = "ROTATORD_TEST_STAND_IN"

// renewing is a limit whose terms are each renewed as soon as they have been read, but
// for the last. told is closed at that reading, by when the watchdog has the others.
func renewing(terms ...time.Duration) (_ Limit, told <-chan struct{}) {
	renewed, last := make(chan struct{}), make(chan struct{})
	close(renewed)
	return func() (time.Time, <-chan struct{}) {
		until := time.Now().Add(terms[0])
		if terms = terms[1:]; len(terms) > 0 {
			return until, renewed
		}
		close(last)
		return until, nil
	}, last
}

// TestMain lets the test binary stand in for rotatord, with a right to act that runs out.
func TestMain(m *testing.M) {
	lease, err := time.ParseDuration(os.Getenv(standIn))
	if err != nil {
		os.Exit(m.Run())
	}
	limit, told := renewing(lease, lease)
	program := Program{Argv: []string{"/bin/sh", "-c", withHelper}, Stdout: func(r io.Reader) {
		<-told // the script can be quicker than the word to the watchdog
		Into(os.Stdout)(r)
	}}
	fmt.Println(program.Run(Until(context.Background(), limit)))
}

// startStandIn returns a rotatord, and the ids of its program and that one's helper.
func startStandIn(t *testing.T, lease string) (*os.Process, []int) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), standIn+"="+lease)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	pids := make([]int, 2)
	if _, err := fmt.Fscan(out, &pids[0], &pids[1]); err != nil {
		t.Fatal(err)
	}
	return cmd.Process, pids
}

func alive(pid int) bool {
	// A container may have nobody to reap an orphan, and a stopped parent reaps nothing.
	state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return len(state) > 0 && !bytes.Contains(state, []byte("Z"))
}

func awaitGone(t *testing.T, pids []int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); slices.ContainsFunc(pids, alive); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("one of %v lives on", pids)
		}
	}
}

func TestTheGroupDiesWithRotatord(t *testing.T) {
	t.Parallel()
	rotatord, pids := startStandIn(t, "1h")
	if err := rotatord.Kill(); err != nil {
		t.Fatal(err)
	}
	awaitGone(t, pids)
}

func TestTheGroupDiesWhenASuspendedRotatordsLeasePasses(t *testing.T) {
	t.Parallel()
	rotatord, pids := startStandIn(t, "3s")
	if err := rotatord.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	if !alive(pids[0]) || !alive(pids[1]) {
		t.Fatal("the program has ended while the lease held")
	}
	awaitGone(t, pids)
}

func TestARenewalReplacesTheWatchdogsDeadlineAtOnce(t *testing.T) {
	t.Parallel()
	sleep := func(seconds string, terms ...time.Duration) error {
		limit, _ := renewing(terms...)
		return Program{Argv: []string{"sleep", seconds}, Stdout: Into(io.Discard)}.Run(Until(t.Context(), limit))
	}
	if err := sleep("4", 3*time.Second, 3*time.Second, time.Hour); err != nil {
		t.Errorf("past its first deadline, a program whose lease was renewed gives %v", err)
	}
	// A watchdog that only asked now and then would not hear of this one in time.
	if _, killed := errors.AsType[*exec.ExitError](sleep("60", time.Hour, 0)); !killed {
		t.Error("a program has outlived its second deadline")
	}
}

func TestHowAProgramEnds(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	script := func(text string) Program {
		return Program{Argv: []string{"/bin/sh", "-c", text}, Stdin: []byte("in\n"), Stdout: Into(&out), Timeout: time.Minute, Grace: time.Minute}
	}
	if err := script("cat; echo err >&2").Run(t.Context()); err != nil || out.String() != "in\nerr\n" {
		t.Errorf("a success gives %q and %v", &out, err)
	}
	if exit, ok := errors.AsType[*exec.ExitError](script("exit 3").Run(t.Context())); !ok || exit.ExitCode() != 3 {
		t.Errorf("a failure gives %v", exit)
	}
	slow := script("exec sleep 600")
	if slow.Timeout = time.Millisecond; !errors.Is(slow.Run(t.Context()), ErrTimeout) {
		t.Error("a deadline is not reported")
	}
	absent := script("")
	absent.Argv = []string{"./absent"}
	if _, ok := errors.AsType[StartError](absent.Run(t.Context())); !ok {
		t.Error("a program that never ran is not reported as such")
	}
}

func TestAScriptThatAnswersItsEndWithSuccessHasNotSucceeded(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	pids := make([]int, 2)
	polite := Program{Argv: []string{"/bin/sh", "-c", "trap 'exit 0' TERM; (trap '' TERM; exec sleep 600) >/dev/null 2>&1 & echo $$ $!; wait"}, Grace: time.Minute}
	polite.Stdout = func(r io.Reader) {
		_, _ = fmt.Fscan(r, &pids[0], &pids[1]) // the trap is set by now
		cancel()
	}
	if err := polite.Run(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("at the end of its context it gives %v", err)
	}
	awaitGone(t, pids)

	polite.Stdout, polite.Timeout = Into(io.Discard), 300*time.Millisecond
	if err := polite.Run(t.Context()); !errors.Is(err, ErrTimeout) {
		t.Errorf("at its deadline it gives %v", err)
	}
}
