package health

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

func template(t *testing.T, text string) config.Template {
	t.Helper()
	parsed, err := config.ParseTemplate(text)
	must(t, err)
	return parsed
}

// serve starts a member, and returns its address as a template.
func serve(t *testing.T) (server *httptest.Server, address string) {
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/ready/i-2":
			w.WriteHeader(http.StatusNoContent)
		case "/moved":
			http.Redirect(w, r, "/ready/i-2", http.StatusFound)
		case "/hangs":
			<-r.Context().Done()
		case "/private":
			if _, password, _ := r.BasicAuth(); password != "hunter2" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		default:
			http.Error(w, r.URL.String(), http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return server, strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "${member.private_ip}", 1)
}

func TestHTTP(t *testing.T) {
	server, address := serve(t)
	check := func(path string, timeout time.Duration, want string) {
		t.Helper()
		url := template(t, "http://ops:hunter2@"+address+path+"?token=hunter2")
		err := probesOf("", config.Check{Name: "api", HTTP: url, Timeout: timeout}).firstFailure(t.Context(), subject)
		wantError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error holds the password: %v", err)
		}
	}
	check("/ready/${member.instance_id}", time.Minute, "")
	check("/private", time.Minute, "")
	check("/moved", time.Minute, "answered 302 Found, and redirects are not followed")
	check("/sick", time.Minute, `check "api": GET `+server.URL+"/sick answered 503 Service Unavailable")
	check("/hangs", 20*time.Millisecond, "timed out after 20ms")
	server.Close()
	check("/private", time.Minute, "connection refused")
}

func TestAnInvalidURLIsNotQuoted(t *testing.T) {
	err := probeHTTP(t.Context(), "http://ops:hunter2%zz@127.0.0.1/", config.Check{}, config.Member{})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got error %v", err)
	}
}

func TestTCP(t *testing.T) {
	server, address := serve(t)
	probes := probesOf("", config.Check{Name: "port", TCP: template(t, address), Timeout: time.Minute})
	must(t, probes.firstFailure(t.Context(), subject))
	server.Close()
	wantError(t, probes.firstFailure(t.Context(), subject), `check "port": connecting to 127.0.0.1:`)
}

func TestAMemberWithoutAnAddressIsNotTakenForThisHost(t *testing.T) {
	_, address := serve(t)
	homeless := decide.Subject{Instance: subject.Instance}
	homeless.Instance.PrivateIP = ""
	for _, check := range []config.Check{
		{Name: "tcp", TCP: template(t, address), Timeout: time.Minute},
		{Name: "http", HTTP: template(t, "http://"+address+"/ready/i-2"), Timeout: time.Minute},
	} {
		if probesOf("", check).firstFailure(t.Context(), homeless) == nil {
			t.Errorf("%s passed", check.Name)
		}
	}
}
