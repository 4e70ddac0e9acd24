package driver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/rotatord/rotatord/internal/plain"
)

// Request is one call of an HTTP API.
type Request struct {
	Method   string
	HostPort string
	Path     string // with its query
	Body     []byte // JSON
	// Authorization replaces the header that Access would give.
	Authorization string
}

// StatusError is an answer other than 2xx.
type StatusError struct {
	Status int
	Body   []byte
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status))
	// What a server says of refused credentials may quote them.
	if e.Status == http.StatusUnauthorized {
		return text + ": the credentials are wrong or missing"
	}
	said := strings.Join(strings.Fields(string(e.Body)), " ")
	return text + plain.When(said != "", fmt.Sprintf(": %.200s", said))
}

const maxAnswer = 256 << 20

// Send makes a request, and returns the body of a 2xx answer that comes within Timeout.
// It uses no proxy and follows no redirect, since either could answer for another node.
func (a Access) Send(ctx context.Context, r Request) ([]byte, error) {
	ctx, cancel := a.Bound(ctx)
	defer cancel()
	url := "http" + plain.When(a.TLS != nil, "s") + "://" + r.HostPort + r.Path
	body, err := a.send(ctx, url, r)
	if err != nil {
		url, _, _ = strings.Cut(url, "?")
		err = fmt.Errorf("%s %s: %w", r.Method, url, err)
	}
	return body, err
}

func (a Access) send(ctx context.Context, url string, r Request) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, url, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "rotatord")
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json") // or else etcd 3.6 takes the request for its gateway's own
	switch {
	case r.Authorization != "":
		req.Header.Set("Authorization", r.Authorization)
	case a.Token != "":
		req.Header.Set("Authorization", "Bearer "+a.Token)
	case a.Username != "":
		req.SetBasicAuth(a.Username, a.Password)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: a.TLS}).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err == nil && resp.StatusCode/100 != 2 {
		return nil, &StatusError{resp.StatusCode, body}
	}
	return body, err
}

// Fetch sends a request, and reads its answer as JSON.
func Fetch[Answer any](ctx context.Context, a Access, r Request) (answer Answer, err error) {
	body, err := a.Send(ctx, r)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("%s does not answer as this service does; is the port right? (%w)", r.HostPort, err)
	}
	return answer, nil
}
