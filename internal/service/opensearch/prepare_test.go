package opensearch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// layers has the value of allocationKey where it is set.
type layers = map[string]string

// settingsNode keeps its settings as the real server does.
type settingsNode struct {
	sync.Mutex
	layers  layers
	flushes int
}

func (n *settingsNode) handler(t *testing.T) http.HandlerFunc {
	usual := recorded(t, "green").as("A")
	return func(w http.ResponseWriter, req *http.Request) {
		n.Lock()
		defer n.Unlock()
		switch req.Method + " " + req.URL.Path {
		case "GET /_cluster/settings":
			var set []string
			for layer, value := range n.layers {
				set = append(set, fmt.Sprintf(`%q:{"cluster":{"routing":{"allocation":{"enable":%q}}}}`, layer, value))
			}
			fmt.Fprintf(w, "{%s}", strings.Join(set, ","))
		case "PUT /_cluster/settings":
			var change map[string]map[string]*string
			if err := json.NewDecoder(req.Body).Decode(&change); err != nil {
				t.Error(err)
			}
			for layer, settings := range change {
				if value, named := settings[allocationKey]; value != nil {
					n.layers[layer] = *value
				} else if named {
					delete(n.layers, layer)
				}
			}
			fmt.Fprint(w, `{"acknowledged":true}`)
		case "POST /_flush":
			n.flushes++
			fmt.Fprint(w, `{"_shards":{"total":9,"successful":9,"failed":0}}`)
		default:
			usual(w, req)
		}
	}
}

func (n *settingsNode) want(t *testing.T, want layers, flushes int) {
	t.Helper()
	n.Lock()
	defer n.Unlock()
	if !maps.Equal(n.layers, want) || n.flushes != flushes {
		t.Fatalf("got %v after %d flushes, want %v after %d", n.layers, n.flushes, want, flushes)
	}
}

func TestPrepareAndRestore(t *testing.T) {
	for name, tc := range map[string]struct{ before, prepared layers }{
		"unset":          {layers{"defaults": "all"}, layers{"defaults": "all", "persistent": "primaries"}},
		"persistent":     {layers{"persistent": "ALL"}, layers{"persistent": "primaries"}},
		"transient":      {layers{"transient": "all"}, layers{"transient": "primaries"}},
		"transient wins": {layers{"persistent": "none", "transient": "all"}, layers{"persistent": "none", "transient": "primaries"}},
	} {
		t.Run(name, func(t *testing.T) {
			node := &settingsNode{layers: maps.Clone(tc.before)}
			d, peers := serve(t, node.handler(t))
			saved, err := d.Settings(t.Context(), peers)
			must(t, err)
			must(t, d.Restore(t.Context(), peers, saved))
			node.want(t, tc.before, 0)
			for i := range 2 {
				must(t, d.Prepare(t.Context(), peers))
				node.want(t, tc.prepared, i+1)
			}
			must(t, d.Restore(t.Context(), peers, saved))
			node.want(t, tc.before, 2)
		})
	}
}

func TestRestrictedAllocationIsRefusedAndNeverLoosened(t *testing.T) {
	for _, before := range []layers{{"persistent": "new_primaries"}, {"persistent": "all", "transient": "none"}, {"defaults": "none"}} {
		node := &settingsNode{layers: maps.Clone(before)}
		d, peers := serve(t, node.handler(t))
		_, err := d.Settings(t.Context(), peers)
		wantError(t, err, "so a node would get no replicas back")
		must(t, d.Prepare(t.Context(), peers))
		node.want(t, before, 1)
	}
}

func TestPrepareWhenARequestFails(t *testing.T) {
	const partly = `{"_shards":{"total":9,"successful":8,"failed":1}}`
	for name, tc := range map[string]struct {
		request string
		answer  http.HandlerFunc
		says    string
	}{
		"a partial flush":               {"POST", say(200, partly), ""},
		"a partial flush with a status": {"POST", say(409, partly), ""},
		"no right to flush":             {"POST", say(403, "no permissions for [indices:admin/flush]"), "indices:admin/flush"},
		"no right to change":            {"PUT", say(403, "no permissions for [cluster:admin/settings/update]"), "settings/update"},
		"no manager":                    {"PUT", say(503, "cluster_manager_not_discovered_exception"), "not_discovered"},
		"not acknowledged":              {"PUT", say(200, `{"acknowledged":false}`), "not every node has acknowledged"},
	} {
		t.Run(name, func(t *testing.T) {
			d, peers := serve(t, except((&settingsNode{layers: layers{}}).handler(t), tc.request, tc.answer))
			wantError(t, d.Prepare(t.Context(), peers), tc.says)
		})
	}
}

func TestAFlushMayBeSlowButNotCancelled(t *testing.T) {
	for cause, says := range map[error]string{errSlow: "", context.Canceled: "canceled"} {
		ctx, cancel := context.WithCancelCause(t.Context())
		d, peers := serve(t, except((&settingsNode{layers: layers{}}).handler(t), "POST", func(_ http.ResponseWriter, req *http.Request) {
			cancel(cause)
			<-req.Context().Done()
		}))
		wantError(t, d.Prepare(ctx, peers), says)
	}
}

func TestRestoreFindsANodeOfTheRightCluster(t *testing.T) {
	node, founder := &settingsNode{layers: layers{"persistent": "primaries"}}, &settingsNode{layers: layers{"persistent": "none"}}
	d, peers := serve(t,
		except(node.handler(t), "PUT", say(503, "")),
		except(founder.handler(t), "GET", recorded(t, "green", "UUID", "OTHER", `"version":48`, `"version":900`).as("B")),
		nil,
		node.handler(t))
	must(t, d.Restore(t.Context(), peers, `{"persistent":null,"transient":null}`))
	node.want(t, layers{}, 0)
	founder.want(t, layers{"persistent": "none"}, 0)

	wantError(t, d.Restore(t.Context(), peers, "{"), "is damaged")
}
