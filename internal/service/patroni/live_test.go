//go:build live

package patroni

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/service/patroni/patronitest"
)

type live struct {
	*server.Trio
	*Driver
	t   *testing.T
	dir string
	lab *patronitest.Cluster
}

func TestLivePatroni(t *testing.T) {
	l := &live{t: t, Driver: New(driver.Access{Port: 8008, Timeout: 20 * time.Second, Username: "admin", Password: "secret"})}
	l.Trio = server.NewTrio(t, func(dir string, within server.Range) (*patronitest.Cluster, error) {
		lab, err := patronitest.Open(dir, within)
		if err == nil {
			l.dir, l.lab, lab.Env = dir, lab, []string{"PATRONI_RESTAPI_USERNAME=admin", "PATRONI_RESTAPI_PASSWORD=secret"}
		}
		return lab, err
	})
	ctx := t.Context()

	first, _, leader, heir := l.awaitWhole()
	if want, err := l.Leader(ctx, l.At); err != nil || leader.Name != want || heir.Role != "sync_standby" {
		t.Fatalf("got %+v, want %s to lead (%v)", first, want, err)
	}
	_, err := New(driver.Access{Port: 8008, Timeout: time.Minute, Username: "admin", Password: "wrong"}).Identify(ctx, l.At[leader.Name])
	wantError(t, err, "the credentials are wrong or missing")
	if log := server.Tail(filepath.Join(l.dir, leader.Name)); strings.Contains(log, "switchover") || strings.Contains(log, "Bad request") {
		t.Errorf("the proof of rights was logged:\n%s", log)
	}

	t.Log("the heir is killed, and comes back at a new address")
	l.Servers[heir.Name].Kill()
	if _, err := l.Identify(ctx, l.At[heir.Name]); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("got %v, want a refused connection", err)
	}
	c, _, err := l.survey()
	if err != nil || slices.ContainsFunc(c.Nodes, func(n cluster.Node) bool { return n.ID == heir.ID && (n.State != cluster.Absent || n.Heir) }) {
		t.Fatalf("got %+v, %v, want %s absent", c, err, heir.Name)
	}
	l.Move(heir.Name)
	l.Start(heir.Name)

	t.Log("the leader hands over under writes, and moves")
	_, peers, leader, heir := l.awaitWhole()
	finish := l.write()
	must(t, l.HandOver(ctx, peers, leader, heir))
	must(t, l.HandOver(ctx, peers, leader, heir))
	l.Servers[leader.Name].Stop()
	l.Move(leader.Name)
	l.Start(leader.Name)
	last, _, successor, _ := l.awaitWhole()
	acknowledged := finish()
	if last.ID != first.ID || successor.ID != heir.ID {
		t.Errorf("got %+v, want %s to lead %s", last, heir.ID, first.ID)
	}
	for key, address := range l.At {
		must(t, server.Await(ctx, func() error {
			held, err := l.Read(ctx, address)
			if err == nil && (len(held) < acknowledged || held[acknowledged-1] != acknowledged) {
				err = fmt.Errorf("%s lacks some of %d acknowledged writes", key, acknowledged)
			}
			return err
		}))
	}

	t.Log("the old leader turns to TLS, and wants a certificate")
	l.Servers[leader.Name].Stop()
	withCertificate := l.access
	withCertificate.TLS = l.requireTLS()
	l.Start(leader.Name)
	must(t, server.Await(ctx, func() error {
		_, err := New(withCertificate).Identify(ctx, l.At[leader.Name])
		return err
	}))
	without := withCertificate
	without.TLS = &tls.Config{RootCAs: withCertificate.TLS.RootCAs, ServerName: withCertificate.TLS.ServerName}
	_, err = New(without).Identify(ctx, l.At[leader.Name])
	wantError(t, err, "client certificate required")
}

func (l *live) survey() (c cluster.Cluster, peers []driver.Peer, err error) {
	for key, address := range l.At {
		var p driver.Peer
		if p, err = l.Identify(l.t.Context(), address); err == nil {
			if peers = append(peers, p); p.Node != key {
				l.t.Fatalf("%s is taken for %s", key, p.Node)
			}
		}
	}
	if len(peers) > 0 {
		c, err = l.Survey(l.t.Context(), peers)
	}
	return c, peers, err
}

func (l *live) awaitWhole() (c cluster.Cluster, peers []driver.Peer, leader, heir cluster.Node) {
	l.t.Helper()
	must(l.t, server.Await(l.t.Context(), func() (err error) {
		if c, peers, err = l.survey(); err != nil {
			return err
		}
		if s := sketch(c); len(peers) < len(l.At) || c.Trouble != "" || strings.ContainsAny(s, "~!") || !strings.Contains(s, "+") {
			return fmt.Errorf("not whole: %+v", c)
		}
		return nil
	}))
	leader = c.Nodes[slices.IndexFunc(c.Nodes, func(n cluster.Node) bool { return n.Leader })]
	heir = c.Nodes[slices.IndexFunc(c.Nodes, func(n cluster.Node) bool { return n.Heir })]
	return c, peers, leader, heir
}

// write stores 1, 2 and so on, until finish returns the last that was acknowledged.
func (l *live) write() (finish func() int) {
	at := maps.Clone(l.At)
	must(l.t, server.Await(l.t.Context(), func() error { return l.Write(l.t.Context(), at, 1) }))
	ctx, cancel := context.WithCancel(l.t.Context())
	last, since, stall := 1, time.Now(), time.Duration(0)
	var wg sync.WaitGroup
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if l.Write(ctx, at, last+1) == nil {
				last, since, stall = last+1, time.Now(), max(stall, time.Since(since))
			}
		}
	})
	return func() int {
		cancel()
		wg.Wait()
		l.t.Logf("%d writes, and a longest stall of %s", last, max(stall, time.Since(since)))
		return last
	}
}

// requireTLS has members that boot from now on serve TLS, and returns a client's settings with a certificate.
func (l *live) requireTLS() *tls.Config {
	public, private, err := ed25519.GenerateKey(nil)
	must(l.t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "db.test"}, DNSNames: []string{"db.test"},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(l.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(l.t, err)
	both := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	file := filepath.Join(l.dir, "both.pem")
	must(l.t, os.WriteFile(file, both, 0o600))
	l.lab.Env = append(l.lab.Env, "PATRONI_RESTAPI_CERTFILE="+file, "PATRONI_RESTAPI_CAFILE="+file, "PATRONI_RESTAPI_VERIFY_CLIENT=optional")

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(both)
	return &tls.Config{RootCAs: roots, ServerName: "db.test", Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
}
