package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slack-go/slack"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
)

const secret = "s3cr3t-value"

// request is a call that the local Slack accepted.
type request struct {
	method, channel, text, ts, thread, token string
	broadcast                                bool
}

// localSlack stands in for Slack's Web API and for a webhook.
type localSlack struct {
	*httptest.Server
	t        *testing.T
	settings config.Slack
	stateDir string
	log      *zap.Logger
	logs     *observer.ObservedLogs
	waits    []time.Duration

	mu       sync.Mutex
	faults   []http.HandlerFunc // answer the next requests
	requests []request
}

func newSlack(t *testing.T, bot bool) *localSlack {
	core, logs := observer.New(zap.DebugLevel)
	s := &localSlack{t: t, stateDir: t.TempDir(), log: zap.New(core), logs: logs}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	file := filepath.Join(t.TempDir(), "secret")
	if bot {
		s.settings = config.Slack{TokenFile: file, Channel: "#ops", APIURL: s.URL}
		s.setSecret(secret + "\n")
	} else {
		s.settings = config.Slack{WebhookURLFile: file}
		s.setSecret(s.URL + "/services/" + secret + "\n")
	}
	return s
}

func (s *localSlack) setSecret(content string) {
	if err := os.WriteFile(s.settings.TokenFile+s.settings.WebhookURLFile, []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *localSlack) failNext(faults ...http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = faults
}

func (s *localSlack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	if len(s.faults) > 0 {
		fault := s.faults[0]
		s.faults = s.faults[1:]
		s.mu.Unlock()
		fault(w, r)
		return
	}
	defer s.mu.Unlock()
	if strings.HasPrefix(r.URL.Path, "/services/") {
		var m slack.WebhookMessage
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
			s.t.Error(err)
		}
		s.requests = append(s.requests, request{method: "webhook", text: m.Text})
		return
	}
	s.requests = append(s.requests, request{
		method: r.URL.Path[1:], channel: r.FormValue("channel"), text: r.FormValue("text"),
		ts: r.FormValue("ts"), thread: r.FormValue("thread_ts"), broadcast: r.FormValue("reply_broadcast") == "true",
		token: r.FormValue("token") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
	})
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"ok":true,"channel":"C1","ts":"%d.0"}`, len(s.requests))
}

// process sends events as one process would, from its start to its end, and
// returns all that Slack has accepted so far.
func (s *localSlack) process(events ...event.Event) []request {
	s.t.Helper()
	n := New(s.settings, s.log, Remember(s.stateDir))
	n.slack.sleep = func(_ context.Context, d time.Duration) error {
		s.waits = append(s.waits, d)
		return nil
	}
	for _, e := range events {
		n.Sink(e)
	}
	if err := n.Close(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *localSlack) logged() string {
	var all strings.Builder
	for _, entry := range s.logs.All() {
		fmt.Fprintln(&all, entry.Message, entry.ContextMap())
	}
	return all.String()
}

func status(code int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(code)
	}
}

func notOK(code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"ok":false,"error":%q}`, code)
	}
}
