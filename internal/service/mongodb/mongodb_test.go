package mongodb

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/service/driver"
)

const loopback = "127.0.0.1"

// answers holds JSON by the name of a command.
type answers map[string]string

func greeting(fields string) string {
	return `{"ok": 1, "minWireVersion": 0, "maxWireVersion": 28, ` + fields + `}`
}

func refusal(code int, text string) string {
	return fmt.Sprintf(`{"ok": 0, "code": %d, "errmsg": %q}`, code, text)
}

// fake is a server that answers as the recorded primary, but for some commands.
type fake struct {
	access driver.Access
	got    sync.Map // the last command of each name
}

func newFake(t *testing.T, except answers) *fake {
	t.Helper()
	all := answers{
		"isMaster":         greeting(`"ismaster": true, "setName": "rs"`),
		"replSetGetStatus": recorded(t, "replSetGetStatus"),
		"replSetGetConfig": recorded(t, "replSetGetConfig"),
		"buildInfo":        `{"ok": 1, "version": "8.3.7"}`,
	}
	maps.Copy(all, except)
	listener, err := net.Listen("tcp", loopback+":0")
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	f := &fake{access: driver.Access{Port: listener.Addr().(*net.TCPAddr).Port, Timeout: time.Minute}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go f.serve(conn, all)
		}
	}()
	return f
}

func (f *fake) serve(conn net.Conn, all answers) {
	defer func() { _ = conn.Close() }()
	for {
		var header struct{ Length, ID, _, Op int32 }
		if binary.Read(conn, binary.LittleEndian, &header) != nil {
			return
		}
		body := make([]byte, header.Length-16)
		if _, err := io.ReadFull(conn, body); err != nil {
			return
		}
		op, skip, preamble := wiremessage.OpMsg, 5, make([]byte, 5)
		if wiremessage.OpCode(header.Op) != op { // The handshake is in the old format.
			op, skip, preamble = wiremessage.OpReply, 12+len("admin.$cmd\x00"), wiremessage.AppendReplyNumberReturned(make([]byte, 16), 1)
		}
		command, _, _ := bsoncore.ReadDocument(body[skip:])
		name := command.Index(0).Key()
		f.got.Store(name, bson.Raw(command))
		var answer bson.Raw
		if bson.UnmarshalExtJSON([]byte(cmp.Or(all[name], `{"ok": 1}`)), false, &answer) != nil {
			return
		}
		reply := append(preamble, answer...)
		_, _ = conn.Write(append(wiremessage.AppendHeader(nil, int32(16+len(reply)), 0, header.ID, op), reply...))
	}
}

// sent returns the last command of a name, or nil.
func (f *fake) sent(name string) bson.Raw {
	command, _ := f.got.Load(name)
	raw, _ := command.(bson.Raw)
	return raw
}

// closedPort refuses connections. It is the near end of one, so that no other test can get it.
func closedPort(t *testing.T) int {
	t.Helper()
	conn, err := net.Dial("tcp", newFake(t, nil).access.HostPort(loopback))
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	return conn.LocalAddr().(*net.TCPAddr).Port
}

var thePrimary = []driver.Peer{{Address: loopback, Cluster: recordedID, Node: "0"}}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want %q", err, want)
	}
}

func TestIdentifiesAndSurveysAMember(t *testing.T) {
	d := New(newFake(t, nil).access)
	peer, err := d.Identify(t.Context(), loopback)
	if err != nil || peer != thePrimary[0] {
		t.Fatalf("got %+v, %v", peer, err)
	}
	c, err := d.Survey(t.Context(), thePrimary)
	if err != nil || c.ID != peer.Cluster || !c.Nodes[0].Leader || c.Nodes[0].Version != "8.3.7" {
		t.Fatalf("got %+v, %v", c, err)
	}
	_, err = d.Survey(t.Context(), []driver.Peer{{Address: loopback, Cluster: "rs/another", Node: "0"}})
	wantError(t, err, "now belongs to the replica set "+recordedID)
}

func TestSaysWhyAServerIsUnknown(t *testing.T) {
	const password = "hunter2"
	denied := answers{"replSetGetStatus": refusal(unauthorized, "not authorized on admin")}
	wrong := refusal(18, "Authentication failed.")
	orphan := greeting(fmt.Sprintf(`"setName": "rs", "arbiterOnly": true, "hosts": ["%s:%d"]`, loopback, closedPort(t)))
	for name, test := range map[string]struct {
		answers  answers
		user     string
		stranger bool
		want     string
	}{
		"mongos":         {answers{"isMaster": greeting(`"ismaster": true, "msg": "isdbgrid"`)}, "", true, "mongos router"},
		"standalone":     {answers{"isMaster": greeting(`"ismaster": true`)}, "", true, "standalone"},
		"removed":        {answers{"isMaster": greeting(`"isreplicaset": true`), "saslStart": wrong}, "u", true, "lacks its address"},
		"no credentials": {denied, "", false, "the server wants credentials"},
		"wrong password": {answers{"saslStart": wrong}, "u", false, "the credentials are refused"},
		"hangs up":       {answers{"isMaster": "no JSON"}, "", false, "are the port and the tls block right?"},
		"4.2":            {answers{"isMaster": `{"ok": 1, "ismaster": true, "minWireVersion": 0, "maxWireVersion": 8}`}, "", false, "4.4"},
		"lone arbiter":   {answers{"isMaster": orphan, "replSetGetStatus": denied["replSetGetStatus"]}, "", false, "only other members can say"},
	} {
		t.Run(name, func(t *testing.T) {
			access := newFake(t, test.answers).access
			access.Username, access.Password = test.user, password
			_, err := New(access).Identify(t.Context(), loopback)
			wantError(t, err, test.want)
			if errors.Is(err, driver.ErrStranger) != test.stranger || errors.Is(err, syscall.ECONNREFUSED) || strings.Contains(err.Error(), password) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestARefusedConnectionIsNotWaitedFor(t *testing.T) {
	d := New(driver.Access{Port: closedPort(t), Timeout: time.Hour})
	if _, err := d.Identify(t.Context(), loopback); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v", err)
	}
	_, err := d.Survey(t.Context(), thePrimary)
	wantError(t, err, "connection refused")
}

func TestASilentServerTimesOut(t *testing.T) {
	listener, err := net.Listen("tcp", loopback+":0")
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	_, err = New(driver.Access{Port: listener.Addr().(*net.TCPAddr).Port, Timeout: 50 * time.Millisecond}).Identify(t.Context(), loopback)
	wantError(t, err, "no answer within 50ms")
}

func TestAnArbiterIsIdentifiedByOthers(t *testing.T) {
	other := newFake(t, nil).access.HostPort(loopback)
	arbiter := newFake(t, answers{
		"isMaster":         greeting(fmt.Sprintf(`"setName": "rs", "arbiterOnly": true, "me": "127.42.255.3:27017", "primary": %q`, other)),
		"replSetGetStatus": refusal(unauthorized, "Command replSetGetStatus requires authentication"),
	})
	peer, err := New(arbiter.access).Identify(t.Context(), loopback)
	if want := (driver.Peer{Address: loopback, Cluster: recordedID, Node: "2"}); err != nil || peer != want {
		t.Errorf("got %+v, %v", peer, err)
	}
}

func TestHandOver(t *testing.T) {
	level := strings.Replace(recorded(t, "replSetGetConfig"), `"priority": 2.0`, `"priority": 1.0`, 1)
	for name, test := range map[string]struct {
		answers answers
		aside   int32
		want    string
	}{
		"among equals":        {answers{"replSetGetConfig": level}, asideSecs, ""},
		"to a lower priority": {nil, preferredAsideSecs, ""},
		"done already":        {answers{"replSetStepDown": refusal(notWritablePrimary, "not primary so can't step down")}, preferredAsideSecs, ""},
		"nobody catches up":   {answers{"replSetStepDown": refusal(262, "No electable secondaries caught up")}, preferredAsideSecs, "No electable"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, test.answers)
			wantError(t, New(f.access).HandOver(t.Context(), thePrimary, cluster.Node{ID: "0"}, cluster.Node{ID: "1"}), test.want)
			sent := f.sent("replSetStepDown")
			if sent.Lookup("replSetStepDown").Int32() != test.aside || sent.Lookup("secondaryCatchUpPeriodSecs").Int32() != catchUpSecs || !sent.Lookup("force").IsZero() {
				t.Errorf("sent %s", sent)
			}
		})
	}
}

func TestReaddressChangesOnlyTheHostAndTheVersion(t *testing.T) {
	present := strings.NewReplacer(
		`"127.42.255.4:27017"`, `"127.42.255.4:27018", "unknown": {"z": {"$numberLong": "1"}, "a": [2.5]}`,
		`"protocolVersion"`, `"future": true, "protocolVersion"`,
	).Replace(recorded(t, "replSetGetConfig"))
	f := newFake(t, answers{"replSetGetConfig": present})
	must(t, New(f.access).Readdress(t.Context(), thePrimary, cluster.Node{ID: "7"}, "127.42.255.4", "127.42.255.9"))

	next := strings.NewReplacer("127.42.255.4:", "127.42.255.9:", `"version": 31`, `"version": 32`).Replace(present)
	sent, want := f.sent("replSetReconfig"), parse[bson.Raw](t, next).Lookup("config")
	if !sent.Lookup("replSetReconfig").Equal(want) || !sent.Lookup("force").IsZero() {
		t.Errorf("sent %s\nwant %s", sent, want)
	}
}

func TestReaddressSendsNothing(t *testing.T) {
	leaderless := answers{"replSetGetStatus": strings.Replace(recorded(t, "replSetGetStatus"), primary, secondary, 1)}
	for name, test := range map[string]struct {
		answers      answers
		id, to, want string
	}{
		"done already":    {nil, "7", "127.42.255.4", ""},
		"moved by others": {nil, "7", "127.42.255.9", "is at 127.42.255.4, not at 127.42.255.8"},
		"gone":            {nil, "5", "127.42.255.9", "no longer has a member with _id 5"},
		"no primary":      {leaderless, "7", "127.42.255.9", "no primary answers"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, test.answers)
			wantError(t, New(f.access).Readdress(t.Context(), thePrimary, cluster.Node{ID: test.id}, "127.42.255.8", test.to), test.want)
			if sent := f.sent("replSetReconfig"); sent != nil {
				t.Errorf("sent %s", sent)
			}
		})
	}
}
