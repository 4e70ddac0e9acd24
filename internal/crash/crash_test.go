package crash

import (
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func recurse(n int) int { return recurse(n+1) + 1 }

// The test runs itself, and crashes there.
func TestACrashEndsBySIGABRTWithoutACore(t *testing.T) {
	const variable = "ROTATORD_TEST_CRASH"
	crashes := map[string]func(){
		"panic: in a goroutine":    func() { panic("in a goroutine") },
		"nil pointer dereference":  func() { **new(*int) = 1 },
		"stack overflow":           func() { debug.SetMaxStack(1 << 20); recurse(0) },
		"unlock of unlocked mutex": func() { new(sync.Mutex).Unlock() },
	}
	if name := os.Getenv(variable); name != "" {
		Prepare()
		go crashes[name]()
		select {}
	}
	for name := range crashes {
		cmd := exec.Command("/bin/sh", "-c", `ulimit -c "$(ulimit -H -c)"; exec "$0" "$1"`, os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), variable+"="+name, "GOTRACEBACK=none")
		out, err := cmd.CombinedOutput()
		if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGABRT || status.CoreDump() || !strings.Contains(string(out), name) {
			t.Errorf("%s: ended with %v after:\n%.500s", name, err, out)
		}
	}
}
