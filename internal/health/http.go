package health

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

const maxAnswer = 1 << 20

// credentials are what an http check presents to a member.
type credentials struct {
	headers map[string]string
	tls     *tls.Config
}

// credentialsOf reads a check's files as they are now, so that a renewed secret needs no reload.
func credentialsOf(check config.Check) (c credentials, err error) {
	c.headers = map[string]string{}
	maps.Copy(c.headers, check.Headers)
	for _, name := range slices.Sorted(maps.Keys(check.HeaderFiles)) {
		if c.headers[name], err = config.ReadSecret(check.HeaderFiles[name]); err != nil {
			return credentials{}, fmt.Errorf("header_files: %w", err)
		}
	}
	c.tls, err = check.TLS.Load()
	return c, err
}

// secrets lists the headers' values, and the token of one like "Bearer TOKEN".
func (c credentials) secrets() (secrets []string) {
	for value := range maps.Values(c.headers) {
		value = strings.TrimSpace(value)
		secrets = append(secrets, value, value[strings.LastIndexByte(value, ' ')+1:])
	}
	// A short one must not break up a longer one that holds it.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}

func (c credentials) hasCertificate() bool { return c.tls != nil && len(c.tls.Certificates) > 0 }

// probeHTTP takes credentials that cannot be read, or that are refused, for a
// check that did not run. They may have expired, which is no fault of an image.
func probeHTTP(ctx context.Context, address string, check config.Check, member config.Member) error {
	creds, err := credentialsOf(check)
	if err != nil {
		return port.NotRunError{Err: err}
	}
	req, err := newRequest(ctx, address, creds.headers)
	if err != nil {
		return err
	}
	// The query is left out with the user, since tokens travel there too.
	shown := &url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}

	// The transport uses no proxy, which would answer for a member, and keeps no
	// connection, which would lead to the old instance. Used without an
	// http.Client it follows no redirect, which might lead to a healthy peer.
	transport := &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10, TLSClientConfig: creds.tls}
	// This ends a handshake that hangs, which would outlive the request.
	defer transport.CloseIdleConnections()
	resp, err := transport.RoundTrip(req)
	if creds.hasCertificate() && refusesCertificate(err) {
		return port.NotRunError{Err: fmt.Errorf("GET %s: %w; check cert_file", shown, err)}
	} else if err != nil {
		return fmt.Errorf("GET %s: %w", shown, reason(ctx, err))
	}
	defer func() { _ = resp.Body.Close() }()

	status := strings.TrimSpace(fmt.Sprintf("%d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
	switch code := resp.StatusCode; {
	case (code == http.StatusUnauthorized || code == http.StatusForbidden) && (len(creds.headers) > 0 || creds.hasCertificate()):
		return port.NotRunError{Err: fmt.Errorf("GET %s answered %s; check the credentials", shown, status)}
	case code/100 == 3:
		return fmt.Errorf("GET %s answered %s, and redirects are not followed", shown, status)
	case code/100 != 2:
		return fmt.Errorf("GET %s answered %s", shown, status)
	case !check.Condition.IsSet():
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	switch {
	case err != nil:
		return fmt.Errorf("GET %s: reading the answer: %w", shown, reason(ctx, err))
	case len(body) > maxAnswer:
		return fmt.Errorf("GET %s answered more than %d MiB, which is too much for a condition", shown, maxAnswer>>20)
	}
	if err := check.Condition.Judge(ctx, body, member, creds.secrets()); err != nil {
		return fmt.Errorf("GET %s: %w", shown, err)
	}
	return nil
}

func newRequest(ctx context.Context, address string, headers map[string]string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		// The parser's error would quote the URL, password and all.
		return nil, errors.New("http is not a valid URL; percent-encode special characters in a password")
	}
	if req.URL.Hostname() == "" {
		return nil, errNoHost
	}
	req.Header.Set("User-Agent", "rotatord")
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	// Go ignores a Host among the headers.
	req.Host = strings.TrimSpace(req.Header.Get("Host"))
	return req, nil
}

// refusesCertificate recognises the TLS alerts about a client's certificate, for which Go exports no type.
func refusesCertificate(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate")
}
