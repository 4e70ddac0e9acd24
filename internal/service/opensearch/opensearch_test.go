package opensearch

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/service/driver"
)

func TestIdentify(t *testing.T) {
	for name, tc := range map[string]struct {
		node http.HandlerFunc
		is   error
		says string
	}{
		"a node":                     {node: recorded(t, "green").as("A")},
		"a node that has not joined": {node: recorded(t, "unjoined").as("A")},
		"nothing":                    {is: syscall.ECONNREFUSED, says: "refused"},
		"a stranger":                 {node: say(200, `{"ok":true}`), is: driver.ErrStranger, says: "neither OpenSearch nor Elasticsearch"},
		"a web page":                 {node: say(200, "<html>"), says: "is the port right?"},
		"a node that shuts down":     {node: say(200, `{"cluster_name":"lab"}`), says: "does not say which node"},
		"missing rights":             {node: say(403, `{"error":{"reason":"no permissions for [cluster:monitor/nodes/info]"}}`), says: "cluster:monitor/nodes/info"},
	} {
		t.Run(name, func(t *testing.T) {
			d, peers := serve(t, tc.node)
			got, err := d.Identify(t.Context(), peers[0].Address)
			wantError(t, err, tc.says)
			if tc.is != nil && !errors.Is(err, tc.is) || err == nil && got != peers[0] {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestCredentialsOverTLS(t *testing.T) {
	for name, tc := range map[string]struct {
		access       driver.Access
		header, says string
	}{
		"a password":     {access: driver.Access{Username: "u", Password: "secret"}, header: "Basic dTpzZWNyZXQ="},
		"a bearer token": {access: driver.Access{Token: "secret"}, header: "Bearer secret"},
		"an API key":     {access: driver.Access{Token: "ApiKey secret"}, header: "ApiKey secret"},
		"a wrong key":    {access: driver.Access{Token: "ApiKey secret"}, header: "ApiKey other", says: "credentials are wrong"},
	} {
		t.Run(name, func(t *testing.T) {
			node := recorded(t, "green").as("A")
			s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				if got := req.Header.Get("Authorization"); got != tc.header {
					http.Error(w, "unable to authenticate "+got, http.StatusUnauthorized)
					return
				}
				node(w, req)
			}))
			defer s.Close()
			a := tc.access
			a.Port, a.Timeout, a.TLS = s.Listener.Addr().(*net.TCPAddr).Port, time.Minute, &tls.Config{RootCAs: x509.NewCertPool()}
			a.TLS.RootCAs.AddCert(s.Certificate())

			_, err := New(a).Survey(t.Context(), []driver.Peer{{Address: "127.0.0.1", Cluster: "lab", Node: "A"}})
			wantError(t, err, tc.says)
			if err != nil && strings.Contains(err.Error(), "secret") {
				t.Errorf("the error has the secret: %v", err)
			}
		})
	}
}
