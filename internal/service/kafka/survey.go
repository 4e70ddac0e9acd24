package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

func (d *Driver) view(ctx context.Context, peers []driver.Peer) (view, error) {
	w, err := d.witness(ctx, peers)
	if err != nil {
		return view{}, err
	}
	defer w.close()
	v := view{id: peers[0].Cluster, quorum: w.quorum, stale: w.err, peers: slice.Map(peers, func(p driver.Peer) string { return p.Node })}
	if err := w.seesEveryTopic(ctx); err != nil {
		return view{}, err
	}
	if v.metadata, err = w.everyTopic(ctx); err != nil {
		return view{}, err
	}
	if v.minISR, err = w.minISR(ctx, v.metadata.Topics); err != nil {
		return view{}, err
	}
	silent := slice.Filter(v.metadata.Brokers, func(b kmsg.MetadataResponseBroker) bool { return !slices.Contains(v.peers, name(b.NodeID)) })
	for i, refuses := range slice.MapAtOnce(silent, func(b kmsg.MetadataResponseBroker) bool { return d.refuses(ctx, b) }) {
		if refuses {
			v.dead = append(v.dead, silent[i].NodeID)
		}
	}
	return v, ctx.Err()
}

func (c *conn) everyTopic(ctx context.Context) (*kmsg.MetadataResponse, error) {
	response, err := new(kmsg.MetadataRequest).RequestWith(ctx, c)
	if err == nil && slices.ContainsFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil }) {
		return nil, fmt.Errorf("%s lists a topic that has no name", c.hostPort)
	}
	return response, err
}

// seesEveryTopic asks about a topic that does not exist, since a list leaves out in silence what the user may not see.
func (c *conn) seesEveryTopic(ctx context.Context) error {
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("any-topic-for-rotatord")}}}
	response, err := request.RequestWith(ctx, c)
	if err == nil && len(response.Topics) > 0 && response.Topics[0].ErrorCode == kerr.TopicAuthorizationFailed.Code {
		return fmt.Errorf("%w Describe on every topic", errRights)
	}
	return err
}

// minISR returns min.insync.replicas by topic, less those that have just been deleted.
func (c *conn) minISR(ctx context.Context, topics []kmsg.MetadataResponseTopic) (map[string]int, error) {
	names := slice.Map(topics, func(t kmsg.MetadataResponseTopic) string { return *t.Topic })
	answers, err := c.setting(ctx, kmsg.ConfigResourceTypeTopic, names, "min.insync.replicas")
	if err != nil {
		return nil, err
	}
	found := map[string]int{}
	for _, a := range answers {
		switch err = kerr.ErrorForCode(a.ErrorCode); {
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			continue
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			return nil, fmt.Errorf("%w DescribeConfigs on the topic %s", errRights, a.ResourceName)
		case err == nil && (len(a.Configs) != 1 || a.Configs[0].Value == nil):
			err = errors.New("the broker gives none")
		case err == nil:
			found[a.ResourceName], err = strconv.Atoi(*a.Configs[0].Value)
		}
		if err != nil {
			return nil, fmt.Errorf("reading min.insync.replicas of %s: %w", a.ResourceName, err)
		}
	}
	return found, nil
}

// refuses finds a broker that has died, and stays listed and in the ISRs until its session ends.
// It sends nothing. A broker that a firewall hides is left to its cluster to judge.
func (d *Driver) refuses(ctx context.Context, b kmsg.MetadataResponseBroker) bool {
	ctx, cancel := context.WithTimeout(ctx, min(d.access.Timeout, 2*time.Second))
	defer cancel()
	addresses := d.addresses(ctx, b.Host)
	return len(addresses) > 0 && slice.All(addresses, func(address string) bool {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", hostPort(address, b.Port))
		if err == nil {
			_ = conn.Close() // Nothing was written.
		}
		return errors.Is(err, syscall.ECONNREFUSED)
	})
}

func hostPort(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
