package opensearch

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/service/driver"
)

// recording is what a real node has answered, with the ids of nodes a, b and c shortened to A, B and C.
type recording struct{ Witness, State, Voters, Roll, Explanation json.RawMessage }

// recorded reads a recording, and replaces each old text in it by the new one that follows.
func recorded(t *testing.T, name string, oldNew ...string) (r recording) {
	t.Helper()
	file, err := os.ReadFile("testdata/" + name + ".json")
	must(t, err)
	text := string(file)
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(text, oldNew[i]) {
			t.Fatalf("%s has no %s", name, oldNew[i])
		}
		text = strings.ReplaceAll(text, oldNew[i], oldNew[i+1])
	}
	must(t, json.Unmarshal([]byte(text), &r))
	return r
}

// as answers as the node with an id.
func (r recording) as(id string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		answer := map[string][]byte{
			"/_cluster/state/version,master_node":                    r.Witness,
			"/_cluster/state/master_node,nodes,blocks,routing_table": r.State,
			"/_cluster/state/metadata/rotatord-no-index*":            r.Voters,
			"/_cluster/allocation/explain":                           r.Explanation,
			"/_nodes/_all/os":                                        r.Roll,
			"/_nodes/_local/os":                                      fmt.Appendf(nil, `{"cluster_name":"lab","nodes":{%q:{"name":%q,"version":"3.6.0"}}}`, id, strings.ToLower(id)),
		}[req.URL.Path]
		if answer == nil || req.FormValue("local") == "false" && strings.Contains(string(r.Witness), `"master_node":null`) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write(answer)
	}
}

func say(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// except has another handler answer the requests whose method and path start so.
func except(usual http.HandlerFunc, start string, other http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if strings.HasPrefix(req.Method+" "+req.URL.Path, start) {
			other(w, req)
		} else {
			usual(w, req)
		}
	}
}

// serve starts nodes A, B, C and so on. Nothing listens for one that is nil.
func serve(t *testing.T, nodes ...http.HandlerFunc) (*Driver, []driver.Peer) {
	t.Helper()
	within, err := server.NewRange()
	must(t, err)
	t.Cleanup(func() { must(t, within.Close()) })
	var peers []driver.Peer
	for i, node := range nodes {
		peers = append(peers, driver.Peer{Address: within.Address(i + 1), Cluster: "lab", Node: string(rune('A' + i))})
		if node != nil {
			listener, err := net.Listen("tcp", peers[i].Address+":9200")
			must(t, err)
			s := &httptest.Server{Listener: listener, Config: &http.Server{Handler: node}}
			s.Start()
			t.Cleanup(s.Close)
		}
	}
	return New(driver.Access{Port: 9200, Timeout: time.Minute}), peers
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if (err == nil) != (part == "") || err != nil && !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want %q", err, part)
	}
}
