package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

// patience is how long a follower gets to apply what its leader has just committed.
const patience = 2 * time.Second

// view asks the peer that knows best: the first through which the cluster commits, or else the least stale.
func (s *session) view(ctx context.Context, peers []driver.Peer) (view, error) {
	type opinion struct {
		report
		address string
	}
	opinions := slice.MapAtOnce(peers, func(p driver.Peer) opinion {
		answer, err := s.status(ctx, p.Address)
		return opinion{report{answer, err}.from(p.Cluster, p.Node), p.Address}
	})
	slices.SortStableFunc(opinions, func(a, b opinion) int { return b.compare(a.status) })
	var (
		stale   *view
		failure error
	)
	for _, o := range opinions {
		if o.err != nil {
			failure = cmp.Or(failure, o.err)
			continue
		}
		v, err := s.witness(ctx, o.address, o.status)
		switch {
		case refused(err):
			return view{}, err
		case err != nil:
			failure = cmp.Or(failure, err)
		case v.stuck == nil:
			return v, nil
		case stale == nil:
			stale = &v
		}
	}
	if stale == nil {
		return view{}, failure
	}
	return *stale, nil
}

func (s *session) witness(ctx context.Context, address string, before status) (view, error) {
	v := view{witness: address, status: before, stuck: errNoLeader}
	if before.Leader != 0 {
		err := s.commit(ctx, address)
		if refused(err) {
			return v, err
		}
		if err != nil {
			v.stuck = fmt.Errorf("the cluster commits nothing: %w", err)
		} else if v.status, err = s.status(ctx, address); err != nil {
			return v, err
		} else if v.status.Leader != 0 {
			v.stuck = nil
		}
	}
	list, err := post[struct{ Members []member }](ctx, s.at(address), "cluster/member/list", request{})
	v.members = list.Members
	slices.SortFunc(v.members, func(a, b member) int { return cmp.Compare(a.name(), b.name()) })
	return v, err
}

// commit puts an entry that changes nothing through the log, as listing the users does even with authentication off.
// That shows a quorum now, gives each follower something new to apply, and takes the rights that a change would.
func (s *session) commit(ctx context.Context, address string) error {
	if s.access.Username != "" && s.at(address).token == "" {
		if err := s.login(ctx, address); err != nil {
			return err
		}
	}
	_, err := post[struct{}](ctx, s.at(address), "auth/user/list", request{})
	return err
}

// follow asks a member for its status, until that has reached the view's or patience ends.
func (s *session) follow(ctx context.Context, peers []driver.Peer, v view, m member) report {
	deadline := time.Now().Add(min(patience, s.access.Timeout))
	for {
		r := s.ask(ctx, peers, v.status.Header.Cluster, m)
		if r.err != nil || v.stuck != nil || r.reached(v.status) || time.Now().After(deadline) {
			return r
		}
		select {
		case <-ctx.Done():
			return r
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (s *session) ask(ctx context.Context, peers []driver.Peer, cluster id, m member) report {
	if address, inFleet := addressOf(peers, m.ID); inFleet {
		answer, err := s.status(ctx, address)
		return report{answer, err}.from(cluster.String(), m.ID.String())
	}
	r := report{err: errors.New("it was added to the cluster, and has never started")}
	for _, clientURL := range m.ClientURLs {
		answer, err := s.askOutside(ctx, clientURL)
		if r = (report{answer, err}).from(cluster.String(), m.ID.String()); r.err == nil {
			break
		}
	}
	return r
}

// askOutside asks at a client URL. The address of a dead member may be anybody's by now,
// so the token goes only to a server that wants it and that the configured TLS vouches for.
func (s *session) askOutside(ctx context.Context, clientURL string) (status, error) {
	u, err := url.Parse(clientURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return status{}, fmt.Errorf("its client URL %s is neither http nor https", clientURL)
	}
	g := gateway{access: driver.Access{Timeout: s.access.Timeout}, hostPort: u.Host}
	if u.Scheme == "https" {
		g.access.TLS = cmp.Or(s.access.TLS, &tls.Config{})
	}
	answer, err := g.status(ctx)
	if !errors.Is(err, errNoLogin) {
		return answer, err
	}
	if u.Scheme != "https" || s.access.TLS == nil {
		return status{}, fmt.Errorf("it wants a login at %s, and credentials leave the fleet only over TLS", clientURL)
	}
	g.token = *s.token.Load()
	return g.status(ctx)
}

func addressOf(peers []driver.Peer, member id) (address string, found bool) {
	for _, p := range peers {
		if p.Node == member.String() {
			return p.Address, true
		}
	}
	return "", false
}
