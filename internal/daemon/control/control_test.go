package control

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// greeter is a Service that only has a name. The daemon's tests cover the rest.
type greeter struct{ Service }

func (greeter) Info() Info { return Info{Version: "1.2.3"} }

func serve(t *testing.T, dir string) *Client {
	t.Helper()
	socket, err := Listen(dir)
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer(greeter{})
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(func() {
		if err := errors.Join(server.Close(), socket.Release()); err != nil {
			t.Error(err)
		}
	})
	client, err := Dial(t.Context(), dir)
	if err != nil || client.Daemon.Version != "1.2.3" {
		t.Fatalf("Dial: %+v, %v", client, err)
	}
	return client
}

func TestOnlyOwnerAndGroupMayConnect(t *testing.T) {
	dir := t.TempDir()
	defer syscall.Umask(syscall.Umask(0))
	serve(t, dir)
	if info, err := os.Stat(SocketPath(dir)); err != nil || info.Mode().Perm() != 0o660 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestASecondDaemonIsRefusedAndTheFirstServesOn(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("a long path ", 15))
	serve(t, dir)
	if _, err := Listen(dir); !errors.Is(err, ErrAlreadyRunning) {
		t.Errorf("Listen: %v", err)
	}
	if _, err := Dial(t.Context(), dir); err != nil {
		t.Error(err)
	}
}

func TestADeadDaemonsSocketIsNoDaemonAndIsReplaced(t *testing.T) {
	dir := t.TempDir()
	if _, err := Dial(t.Context(), dir); !errors.Is(err, ErrNoDaemon) {
		t.Errorf("without a socket: %v", err)
	}
	stale, err := bind(SocketPath(dir))
	if err != nil {
		t.Fatal(err)
	}
	if err := stale.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := Dial(t.Context(), dir); !errors.Is(err, ErrNoDaemon) {
		t.Errorf("with a stale socket: %v", err)
	}
	serve(t, dir)
}

func TestAFileInTheSocketsPlaceIsKept(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(SocketPath(dir), []byte("notes"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Listen(dir)
	if kept, _ := os.ReadFile(SocketPath(dir)); err == nil || !strings.Contains(err.Error(), "not a socket") || string(kept) != "notes" {
		t.Errorf("got %v, and the file holds %q", err, kept)
	}
}

func TestMalformedOrdersStartNothing(t *testing.T) {
	client := serve(t, t.TempDir())
	for body, want := range map[string]string{
		``:                                    "cannot read",
		`{"verb":"tick"}`:                     "is not one of",
		`{"verb":"now","by":"root"}`:          "unknown field",
		`{"verb":"now","batches":-1}`:         "0 or more",
		`{"verb":"now","ignore_health":true}`: "only with rollback",

		`{"verb":"replace","rotation":"r1"}`:             "only with restore",
		`{"verb":"replace","ami":"ami-1"}`:               "ami does not go",
		`{"verb":"replace","batches":0}`:                 "1 or more",
		`{"verb":"restore"}`:                             "exactly one",
		`{"verb":"restore","members":["a","b"]}`:         "exactly one",
		`{"verb":"restore","members":["a"],"batches":1}`: "one batch",
	} {
		response, err := client.http.Post("http://rotatord/v1/fleets/db/run", "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		answer, err := io.ReadAll(response.Body)
		if errors.Join(err, response.Body.Close()) != nil || response.StatusCode != http.StatusBadRequest || !strings.Contains(string(answer), want) {
			t.Errorf("%s: %s %s", body, response.Status, answer)
		}
	}
}

func TestAnOrderCarriesAllThatCanBeSentOfARequest(t *testing.T) {
	order := reflect.TypeFor[Order]()
	for field := range reflect.TypeFor[rotation.Request]().Fields() {
		if _, ok := order.FieldByName(field.Name); !ok && field.Name != "By" && field.Tag.Get("json") != "-" {
			t.Errorf("a daemon would never hear of Request.%s", field.Name)
		}
	}
	req := rotation.Request{Verb: rotation.Now, AMI: "ami-1", Batches: new(0), Members: []string{"a"}, Set: "r1", Anytime: true, IgnoreHealth: true, By: "ops"}
	if got := OrderOf(req).Request("ops"); !reflect.DeepEqual(got, req) {
		t.Errorf("got %+v", got)
	}
}

func TestConsentCoversWhatWasShownAndLess(t *testing.T) {
	preview := func(target string, keys ...string) rotation.Preview {
		var p rotation.Preview
		p.Target.ID = target
		for _, key := range keys {
			p.Batches = append(p.Batches, []rotation.PlannedMember{{Key: key, ToAMI: target}})
		}
		return p
	}
	consent := ConsentTo(preview("ami-1", "a", "b"))
	if got := consent.Excess(preview("ami-1", "b")); got != "" {
		t.Errorf("fewer members: %s", got)
	}
	if got := consent.Excess(preview("ami-1", "a", "c")); !strings.Contains(got, "member c") {
		t.Errorf("another member: %q", got)
	}
	if got := consent.Excess(preview("ami-2")); !strings.Contains(got, "ami-2") {
		t.Errorf("another target: %q", got)
	}
	worse := preview("ami-1", "a")
	worse.Out = []rotation.OutMember{{Key: "c"}}
	if got := consent.Excess(worse); !strings.Contains(got, "c is now out of service") {
		t.Errorf("another member that is out: %q", got)
	}
	if got := ConsentTo(worse).Excess(worse); got != "" {
		t.Errorf("the same member that is out: %s", got)
	}
}

func TestConsentBindsAReplacementAndARestore(t *testing.T) {
	batches := [][]rotation.PlannedMember{{{Key: "a", ToAMI: "ami-1"}}}
	replacement := func(arguments ...string) rotation.Preview {
		return rotation.Preview{Purpose: journal.ToReplace, Batches: batches, Outdated: []journal.Outdated{{Key: "a", Arguments: arguments}}}
	}
	restore := func(set string) rotation.Preview {
		return rotation.Preview{Purpose: journal.ToRestore, Batches: batches, Restore: &journal.Restore{Set: set}}
	}
	mend, more := replacement(), replacement()
	mend.Mend, more.Batches = true, [][]rotation.PlannedMember{{{Key: "b"}}}
	for name, c := range map[string]struct {
		seen, now rotation.Preview
		want      string
	}{
		"fewer changes":    {replacement("user_data", "instance_type"), replacement("user_data"), ""},
		"the same set":     {restore("r1"), restore("r1"), ""},
		"the same mend":    {mend, mend, ""},
		"another change":   {replacement("user_data"), replacement("user_data", "instance_type"), "changes instance_type of member a"},
		"another set":      {restore("r1"), restore("r2"), "those of r2"},
		"another purpose":  {replacement(), restore(""), "would now restore, and you confirmed that it would replace"},
		"another member":   {replacement(), more, "member b would now get a new instance"},
		"more than a mend": {mend, replacement(), "more than bring members back"},
	} {
		var consent Consent
		if sent, err := json.Marshal(ConsentTo(c.seen)); errors.Join(err, json.Unmarshal(sent, &consent)) != nil {
			t.Fatalf("%s: %s does not cross the socket", name, sent)
		}
		if got := consent.Excess(c.now); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// A daemon that has yet to be restarted after an upgrade refuses fields that it does not know.
func TestConsentToAnImageKeepsItsFields(t *testing.T) {
	if sent, err := json.Marshal(ConsentTo(rotation.Preview{Mend: true})); err != nil || string(sent) != `{"target":"","moves":{}}` {
		t.Errorf("got %s, %v", sent, err)
	}
}

func TestAStalledClientCostsBoundedMemoryAndStillHearsTheEnd(t *testing.T) {
	b := &backlog{more: make(chan struct{}, 1)}
	for range 2 * maxBacklog {
		b.add(event.Event{Kind: event.Waiting})
	}
	b.add(event.Event{Kind: event.Ended})
	if got := b.take(); len(got) != maxBacklog || got[len(got)-1].Kind != event.Ended {
		t.Errorf("kept %d events, the last of them %s", len(got), got[len(got)-1].Kind)
	}
}
