package patroni

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/service/driver"
)

var _ interface {
	driver.Driver
	driver.Abdicator
} = (*Driver)(nil)

func refusesWrites(status int, body string) edit {
	return intercept(func(_ string, w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet {
			http.Error(w, body, status)
		}
		return r.Method != http.MethodGet
	})
}

func TestIdentify(t *testing.T) {
	for name, tc := range map[string]struct {
		edit edit
		want string
		is   error
	}{
		"by its address":      {edit: all()},
		"by a name in DNS":    {edit: swap("cluster", "127.42.255.1", "a.test")},
		"by its port":         {edit: swap("cluster", "127.42.255.3:8008", "127.42.255.1:8009")},
		"by its own word":     {edit: all(version4, answers("cluster", ""))},
		"unlisted":            {edit: aUnlisted, want: "connect_address", is: driver.ErrStranger},
		"listed as two":       {edit: swap("cluster", "127.42.255.3", "127.42.255.1"), want: "connect_address", is: driver.ErrStranger},
		"without a database":  {edit: answers("a", `{"state": "creating replica", "patroni": {"scope": "lab"}}`), want: "no database yet"},
		"another program":     {edit: answers("a", `{"health": "true"}`), want: "is the port right?"},
		"nothing listens":     {edit: killed("a"), want: "refused", is: syscall.ECONNREFUSED},
		"a wrong password":    {edit: refusesWrites(http.StatusUnauthorized, "not authenticated"), want: "the credentials are wrong or missing"},
		"not on an allowlist": {edit: refusesWrites(http.StatusForbidden, "Access is denied"), want: "403 Forbidden: Access is denied"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, tc.edit)
			got, err := f.Identify(t.Context(), f.at["a"])
			wantError(t, err, tc.want)
			if tc.is != nil && !errors.Is(err, tc.is) || err == nil && got != f.peers("a")[0] {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestClustersOfOneScopeAreToldApart(t *testing.T) {
	f := newFake(t, swap("a", "7725445658033164310", "1"))
	if got, err := f.Identify(t.Context(), f.at["a"]); err != nil || got.Cluster != "lab/1" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestHandOver(t *testing.T) {
	released, taken := listedAs("b", "leader", "replica"), listedAs("c", "sync_standby", "leader")
	for name, tc := range map[string]struct {
		status int
		body   string
		// steps happen one before each reading of the cluster.
		steps []edit
		want  string
	}{
		"done":           {200, `Successfully switched over to "c"`, []edit{all(released, taken)}, ""},
		"to another":     {200, `Switched over to "a" instead of "c"`, []edit{all(released, listedAs("a", "replica", "leader"))}, ""},
		"still going":    {503, "Switchover status unknown", []edit{all(), released, taken}, ""},
		"already done":   {412, "leader name does not match", []edit{all(released, taken)}, ""},
		"already going":  {412, "leader name does not match", []edit{released, taken}, ""},
		"given up":       {503, "Switchover failed", []edit{all()}, "b still leads"},
		"an unfit heir":  {412, "candidate name does not match with sync_standby", []edit{all()}, "does not match with sync_standby"},
		"wrong password": {401, "not authenticated", []edit{all()}, "credentials"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			var posts, readings atomic.Int64
			intercept(func(_ string, w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodGet {
					tc.steps[readings.Add(1)-1](f)
					return false
				}
				posts.Add(1)
				if body, _ := io.ReadAll(r.Body); r.URL.Path != "/switchover" || string(body) != `{"candidate":"c","leader":"b"}` {
					t.Errorf("got %s %s", r.URL, body)
				}
				w.WriteHeader(tc.status)
				_, _ = io.WriteString(w, tc.body)
				return true
			})(f)
			wantError(t, f.HandOver(t.Context(), f.peers("b"), cluster.Node{ID: "b", Name: "b"}, cluster.Node{ID: "c", Name: "c"}), tc.want)
			if posts.Load() != 1 || int(readings.Load()) != len(tc.steps) {
				t.Errorf("got %d requests and %d readings, want 1 and %d", posts.Load(), readings.Load(), len(tc.steps))
			}
		})
	}
}

func TestHandOverEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f := newFake(t, intercept(func(_ string, w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			cancel()
			return false
		}
		http.Error(w, "Switchover status unknown", http.StatusServiceUnavailable)
		return true
	}))
	err := f.HandOver(ctx, f.peers("b"), cluster.Node{ID: "b", Name: "b"}, cluster.Node{ID: "c", Name: "c"})
	wantError(t, err, "Switchover status unknown")
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
