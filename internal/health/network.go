package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// transport uses no proxy, which would answer for a member, and keeps no
// connection, which would lead to the old instance. Used without an
// http.Client it follows no redirect, which might lead to a healthy peer.
var transport = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}

// Go would take an empty host for this one, and find it healthy.
var errNoHost = errors.New("the address has no host; the member may have no private address yet")

func probeHTTP(ctx context.Context, address string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		// The parser's error would quote the URL, password and all.
		return errors.New("http is not a valid URL; percent-encode special characters in a password")
	}
	if req.URL.Hostname() == "" {
		return errNoHost
	}
	req.Header.Set("User-Agent", "rotatord")
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	// The query is left out with the user, since tokens travel there too.
	shown := &url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}

	resp, err := transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("GET %s: %w", shown, reason(ctx, err))
	}
	_ = resp.Body.Close() // only the status counts
	status := strings.TrimSpace(fmt.Sprintf("%d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
	switch resp.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("GET %s answered %s, and redirects are not followed", shown, status)
	}
	return fmt.Errorf("GET %s answered %s", shown, status)
}

func probeTCP(ctx context.Context, address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil || strings.Contains(address, "@") {
		return errors.New("tcp is not of the form host:port")
	}
	if host == "" {
		return errNoHost
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("connecting to %s: %w", address, reason(ctx, err))
	}
	_ = conn.Close() // it was accepted, which is all that is asked
	return nil
}
