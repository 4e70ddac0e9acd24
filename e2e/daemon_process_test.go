package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/lab"
)

const (
	daemonToken   = "xoxb-made-up-for-this-test"
	daemonChannel = "C0123456789"
)

// daemonProcess is `rotatord daemon`, with the test in the place of systemd and Prometheus.
type daemonProcess struct {
	*process
	f     *fleet
	slack *daemonSlack
	url   string // of the metrics

	mu       sync.Mutex
	notified []string
}

// startDaemon gives the daemon what its unit would, and waits until it is ready.
func (f *fleet) startDaemon(slack *daemonSlack) *daemonProcess {
	f.t.Helper()
	run := must(os.MkdirTemp(f.Dir, "run"))(f.t)
	noError(f.t, lab.WriteFile(filepath.Join(run, "slack"), daemonToken+"\n"))
	socket := must(net.ListenPacket("unixgram", filepath.Join(run, "notify")))(f.t)
	f.t.Cleanup(func() { noError(f.t, socket.Close()) })

	cmd := f.command("rotatord", "daemon", "--config", f.path("rotatord.hcl"))
	cmd.Dir = run
	cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String(), "WATCHDOG_USEC=1000000", "CREDENTIALS_DIRECTORY="+run)
	d := &daemonProcess{process: f.startCommand(cmd), f: f, slack: slack}
	go d.listen(socket)

	d.untilNotified("READY=1")
	d.untilOutput("\tready\t")
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(d.Output())
	if address == "" {
		f.t.Fatal("the log does not say where the metrics are")
	}
	d.url = "http://" + address
	return d
}

func (d *daemonProcess) listen(socket net.PacketConn) {
	for buffer := make([]byte, 4096); ; {
		n, _, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		d.mu.Lock()
		d.notified = append(d.notified, strings.Split(string(buffer[:n]), "\n")...)
		d.mu.Unlock()
	}
}

// untilNotified also works after the daemon's end, when its last words may still be unread.
func (d *daemonProcess) untilNotified(line string) {
	d.t.Helper()
	heard := func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return slices.Contains(d.notified, line)
	}
	d.until("systemd heard "+line, func() bool {
		select {
		case <-d.Exited():
			for deadline := time.Now().Add(10 * time.Second); !heard() && time.Now().Before(deadline); {
				time.Sleep(10 * time.Millisecond)
			}
		default:
		}
		return heard()
	})
}

// operator starts `rotate` as somebody who has neither AWS credentials nor Terraform.
func (d *daemonProcess) operator(args ...string) *process {
	d.t.Helper()
	cmd := d.f.command("rotate", args...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool {
		return strings.HasPrefix(v, "PATH=") || strings.HasPrefix(v, "AWS_") && strings.Contains(v, "ACCESS_KEY")
	})
	return d.f.startCommand(cmd)
}

func (d *daemonProcess) get(path string) (status int, body string) {
	d.t.Helper()
	response, err := http.Get(d.url + path)
	noError(d.t, err)
	defer func() { noError(d.t, response.Body.Close()) }()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(d.t))
}

func (d *daemonProcess) wantHealth(want int) {
	d.t.Helper()
	status, _ := d.get("/healthz")
	equal(d.t, "the status of /healthz", status, want)
}

// metric returns the value of a series, which is -1 while it does not exist.
func (d *daemonProcess) metric(series string) float64 {
	d.t.Helper()
	_, page := d.get("/metrics")
	for line := range strings.SplitSeq(page, "\n") {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			return must(strconv.ParseFloat(value, 64))(d.t)
		}
	}
	return -1
}

func (d *daemonProcess) untilMetric(series string, want float64) {
	d.t.Helper()
	d.until(fmt.Sprint(series, " was ", want), func() bool { return d.metric(series) == want })
}

// untilIdleTicks waits for n more ticks that find nothing to do.
func (d *daemonProcess) untilIdleTicks(n float64) {
	d.t.Helper()
	want := max(d.metric(daemonIdleTicks), 0) + n
	d.until(fmt.Sprint(n, " idle ticks"), func() bool { return d.metric(daemonIdleTicks) >= want })
}

// daemonPost is a message as Slack would show it now.
type daemonPost struct{ ts, thread, text string }

// daemonSlack is the part of Slack's Web API that a bot uses.
type daemonSlack struct {
	*httptest.Server
	t *testing.T

	mu     sync.Mutex
	all    []daemonPost
	failed bool
}

func newDaemonSlack(t *testing.T) *daemonSlack {
	s := &daemonSlack{t: t}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *daemonSlack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.FormValue("token") != daemonToken && r.Header.Get("Authorization") != "Bearer "+daemonToken || r.FormValue("channel") != daemonChannel {
		s.t.Errorf("Slack got a wrong token or channel: %v", r.Form)
	}
	if !s.failed { // The first post must be tried again.
		s.failed = true
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	ts, text := r.FormValue("ts"), r.FormValue("text")
	at := slices.IndexFunc(s.all, func(p daemonPost) bool { return p.ts == ts })
	switch {
	case r.URL.Path == "/chat.postMessage":
		ts = fmt.Sprintf("1700000000.%06d", len(s.all))
		s.all = append(s.all, daemonPost{ts, r.FormValue("thread_ts"), text})
	case r.URL.Path == "/chat.update" && at >= 0:
		s.all[at].text = text
	default:
		s.t.Errorf("Slack cannot answer %s for the message %q", r.URL.Path, ts)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"ok": true, "channel": %q, "ts": %q}`, daemonChannel, ts)
}

func (s *daemonSlack) posts() []daemonPost {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.all)
}
