package health

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

func fileOf(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func pemFile(t *testing.T, kind string, der []byte) string {
	t.Helper()
	return fileOf(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
}

func condition(t *testing.T, source string) config.Condition {
	t.Helper()
	c, err := config.ParseCondition(source)
	must(t, err)
	return c
}

// wantVerdict asks a URL as a check and as a gate, which have to agree.
func wantVerdict(t *testing.T, url string, check config.Check, want string, notRun bool) {
	t.Helper()
	check.HTTP, check.Timeout = template(t, url), time.Minute
	probes := New(config.Fleet{Health: config.Health{Checks: []config.Check{check}, Gates: []config.Check{check}}}, "", nil)
	for _, err := range []error{probes.firstFailure(t.Context(), subject), probes.Gate(t.Context(), subject, nil)} {
		wantError(t, err, want)
		if port.NotRun(err) != notRun || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%v: want no secret, and NotRun to be %t", err, notRun)
		}
	}
}

func TestHeaders(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); {
		case r.URL.Path == "/echo":
			fmt.Fprintf(w, "%q", "unknown token "+token)
		case token != "hunter2":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Host != "db.internal":
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	file := fileOf(t, "Bearer hunter2\r\n")
	check := config.Check{Headers: map[string]string{"Host": "db.internal"}, HeaderFiles: map[string]string{"Authorization": file}}

	wantVerdict(t, server.URL, check, "", false)
	wantVerdict(t, server.URL, config.Check{HeaderFiles: check.HeaderFiles}, "404 Not Found", false)
	wantVerdict(t, server.URL, config.Check{}, "401 Unauthorized", false)
	wantVerdict(t, server.URL+"/echo", config.Check{HeaderFiles: check.HeaderFiles, Condition: condition(t, `json == "ok"`)}, `"unknown token ***"`, false)
	must(t, os.WriteFile(file, []byte("Bearer hunter2-expired"), 0o600))
	wantVerdict(t, server.URL, check, "401 Unauthorized; check the credentials", true)
	must(t, os.Remove(file))
	wantVerdict(t, server.URL, check, "header_files: open "+file, true)
}

// clientOf returns the files of a client whose certificate signs itself, and adds that to a pool.
func clientOf(t *testing.T, pool *x509.CertPool, caFile string, expires time.Time) *config.TLS {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	draft := &x509.Certificate{NotAfter: expires}
	der, err := x509.CreateCertificate(rand.Reader, draft, draft, public, private)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	pool.AddCert(cert)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return &config.TLS{CAFile: caFile, CertFile: pemFile(t, "CERTIFICATE", der), KeyFile: pemFile(t, "PRIVATE KEY", key)}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/admin" || r.URL.Path == "/private" && len(r.TLS.PeerCertificates) == 0 {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	clients := x509.NewCertPool()
	// In TLS 1.3 the alert about a client's certificate races with the request.
	server.TLS = &tls.Config{ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: clients, MaxVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := pemFile(t, "CERTIFICATE", server.Certificate().Raw)
	client, expired := clientOf(t, clients, ca, time.Now().Add(24*time.Hour)), clientOf(t, clients, ca, time.Now().Add(-time.Hour))

	for _, tt := range []struct {
		path   string
		tls    *config.TLS
		want   string
		notRun bool
	}{
		{"/", &config.TLS{CAFile: ca}, "", false},
		{"/", &config.TLS{CAFile: ca, ServerName: "example.com"}, "", false},
		{"/", &config.TLS{CAFile: ca, ServerName: "db.internal"}, "not db.internal", false},
		{"/", &config.TLS{}, "failed to verify certificate", false},
		{"/", &config.TLS{CAFile: ca + ".absent"}, "ca_file: open", true},
		{"/private", &config.TLS{CAFile: ca}, "403 Forbidden", false},
		{"/private", client, "", false},
		{"/private", expired, "expired certificate; check cert_file", true},
		{"/admin", client, "403 Forbidden", true},
	} {
		wantVerdict(t, server.URL+tt.path, config.Check{TLS: tt.tls}, tt.want, tt.notRun)
	}
}

func TestAConditionJudgesTheAnswer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		case "/text":
			fmt.Fprint(w, "OK")
		case "/cut":
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "{}")
		case "/sick":
			w.WriteHeader(http.StatusServiceUnavailable)
			fallthrough
		default:
			fmt.Fprint(w, `{"id": "i-2", "lag": 12}`)
		}
	}))
	defer server.Close()
	mine := config.Check{Condition: condition(t, "json.id == member.instance_id")}

	wantVerdict(t, server.URL, mine, "", false)
	wantVerdict(t, server.URL, config.Check{Condition: condition(t, "json.lag < 10")}, "GET "+server.URL+": the condition is false: json.lag is 12", false)
	wantVerdict(t, server.URL+"/sick", mine, "answered 503", false)
	wantVerdict(t, server.URL+"/text", mine, "the answer is not JSON", false)
	wantVerdict(t, server.URL+"/cut", mine, "reading the answer: unexpected EOF", false)
	wantVerdict(t, server.URL+"/endless", mine, "more than 1 MiB", false)
	wantVerdict(t, server.URL+"/endless", config.Check{}, "", false)
}

func TestMissingFilesAndProgramsOfGatesAndRotationHooks(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	found := New(config.Fleet{
		Health: config.Health{
			Checks: []config.Check{
				{Name: "fine", HeaderFiles: map[string]string{"A": fileOf(t, "a")}, TLS: &config.TLS{}},
				{Name: "api", HeaderFiles: map[string]string{"A": absent}},
			},
			Gates: []config.Check{{Name: "lag", TLS: &config.TLS{CAFile: absent}}, {Name: "spare", Command: []string{absent}}},
		},
		Hooks: []config.Hook{{Point: config.AfterRotation, Command: []string{absent}}},
	}, "", nil).Missing()
	want := []string{`check "api" cannot run: header_files:`, `gate "lag" cannot run: ca_file:`, `gate "spare" cannot run:`, `hook "after_rotation" cannot run:`}
	if len(found) != len(want) {
		t.Fatalf("got %v", found)
	}
	for i, f := range found {
		if f.Name != guard.ProgramMissing || !strings.HasPrefix(f.Cause, want[i]) || !strings.Contains(f.Cause, absent) {
			t.Errorf("got %v, want %s", f, want[i])
		}
	}
}
