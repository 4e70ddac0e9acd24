package etcd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rotatord/rotatord/internal/service/driver"
)

// The refusals that no other member and no second try would take back.
var (
	errNoLogin    = errors.New("etcd wants a login: set username and password_file")
	errPassword   = errors.New("etcd refuses the username or the password")
	errToken      = errors.New("etcd refuses the token")
	errRights     = errors.New("the user lacks etcd's role root, which a handover and a new address need")
	errCommonName = errors.New("with authentication on, etcd's JSON gateway takes no client certificate that has a common name: use one without, and a username")
)

var errAuthOff = errors.New("authentication is not enabled")

func refused(err error) bool {
	return errors.Is(err, errNoLogin) || errors.Is(err, errPassword) || errors.Is(err, errToken) || errors.Is(err, errRights) || errors.Is(err, errCommonName)
}

// explain puts an error of the gateway in plain words. Only its text is alike in all versions.
func explain(err error) error {
	var answer *driver.StatusError
	if !errors.As(err, &answer) {
		return err
	}
	for text, meaning := range map[string]error{
		"user name is empty": errNoLogin, "authentication failed": errPassword, "invalid auth token": errToken,
		"permission denied": errRights, "CommonName of client": errCommonName, errAuthOff.Error(): errAuthOff,
	} {
		if bytes.Contains(answer.Body, []byte(text)) {
			return meaning
		}
	}
	var said struct{ Message string }
	if json.Unmarshal(answer.Body, &said) == nil && said.Message != "" {
		return fmt.Errorf("%.200s", said.Message)
	}
	if answer.Status == http.StatusNotFound {
		return fmt.Errorf("%w; is this etcd's client port, and is enable-grpc-gateway on?", err)
	}
	return err
}

// gateway is the JSON API of one member.
type gateway struct {
	access   driver.Access // without credentials: etcd understands neither Basic nor, before 3.6, Bearer
	hostPort string
	token    string
}

// request has the fields of every call that is made here.
type request struct {
	Name     string   `json:"name,omitempty"`
	Password string   `json:"password,omitempty"`
	ID       id       `json:"ID,string,omitempty"`
	PeerURLs []string `json:"peerURLs,omitempty"`
	Target   id       `json:"targetID,string,omitempty"`
}

func post[Answer any](ctx context.Context, g gateway, path string, r request) (Answer, error) {
	body, _ := json.Marshal(r) // Strings and numbers always encode.
	answer, err := driver.Fetch[Answer](ctx, g.access, driver.Request{
		Method: http.MethodPost, HostPort: g.hostPort, Path: "/v3/" + path, Body: body, Authorization: g.token,
	})
	if errors.Is(err, io.EOF) && g.access.TLS == nil {
		return answer, fmt.Errorf("%w; does it want TLS?", err)
	}
	return answer, explain(err)
}

func (g gateway) status(ctx context.Context) (status, error) {
	return post[status](ctx, g, "maintenance/status", request{})
}

// changeTimeout is the least time that a change gets. etcd gives up on one after 7 s by default.
const changeTimeout = 15 * time.Second

func (g gateway) change(ctx context.Context, path string, r request) error {
	g.access = g.access.Patient(changeTimeout)
	_, err := post[struct{}](ctx, g, path, r)
	return err
}

// session is some calls to one cluster, all of whose members honour a token that one has given.
type session struct {
	access driver.Access
	token  atomic.Pointer[string]
}

func newSession(access driver.Access) *session {
	s := &session{access: access}
	s.token.Store(&access.Token)
	return s
}

func (s *session) at(address string) gateway {
	return gateway{driver.Access{TLS: s.access.TLS, Timeout: s.access.Timeout}, s.access.HostPort(address), *s.token.Load()}
}

// login gets a token from a member of the fleet. No other is ever sent the password.
func (s *session) login(ctx context.Context, address string) error {
	g := s.at(address)
	g.token = ""
	answer, err := post[struct{ Token string }](ctx, g, "auth/authenticate", request{Name: s.access.Username, Password: s.access.Password})
	switch {
	case err == nil:
		s.token.Store(&answer.Token)
	case refused(err):
		return err
	case !errors.Is(err, errAuthOff):
		return fmt.Errorf("it cannot log anybody in, which takes a voter with a quorum: %w", err)
	}
	return nil
}

// status logs in only if it has to, since a member that has lost its quorum can log nobody in.
func (s *session) status(ctx context.Context, address string) (status, error) {
	answer, err := s.at(address).status(ctx)
	// A member that has restarted has forgotten the tokens.
	if s.access.Username == "" || !errors.Is(err, errNoLogin) && !errors.Is(err, errToken) {
		return answer, err
	}
	if err := s.login(ctx, address); err != nil {
		return status{}, err
	}
	return s.at(address).status(ctx)
}
