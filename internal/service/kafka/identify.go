package kafka

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

// Identify implements driver.Driver. No request asks a broker who it is, and an advertised name may point at its
// last instance. But a broker describes the settings of no broker other than itself.
func (d *Driver) Identify(ctx context.Context, address string) (driver.Peer, error) {
	c, err := d.connect(ctx, d.access.HostPort(address))
	if err != nil {
		return driver.Peer{}, err
	}
	defer c.close()
	if c.metadata.ClusterID == nil {
		return driver.Peer{}, driver.ErrStranger
	}
	listed := slice.Map(c.metadata.Brokers, func(b kmsg.MetadataResponseBroker) string { return name(b.NodeID) })
	// A broker logs each wrong guess, so the best comes first, and then one that only draws a correction.
	for _, guesses := range [][]string{d.advertisedAt(ctx, c.metadata.Brokers, address), {"-1"}, listed} {
		id, err := c.whichOf(ctx, guesses)
		if err != nil {
			return driver.Peer{}, err
		}
		if id != "" {
			return driver.Peer{Address: address, Cluster: *c.metadata.ClusterID, Node: id}, nil
		}
	}
	return driver.Peer{}, errors.New("it is none of the brokers that it lists")
}

func (d *Driver) advertisedAt(ctx context.Context, brokers []kmsg.MetadataResponseBroker, address string) []string {
	ctx, cancel := context.WithTimeout(ctx, d.access.Timeout)
	defer cancel()
	for _, b := range brokers {
		if slices.Contains(d.addresses(ctx, b.Host), address) {
			return []string{name(b.NodeID)}
		}
	}
	return nil
}

var correction = regexp.MustCompile(`Unexpected broker id, expected (\d+)`)

// whichOf returns the broker's id, if it is one of some or the broker gives it away.
func (c *conn) whichOf(ctx context.Context, ids []string) (string, error) {
	answers, err := c.setting(ctx, kmsg.ConfigResourceTypeBroker, ids, "broker.id")
	for _, a := range answers {
		switch {
		case a.ErrorCode == 0:
			return a.ResourceName, nil
		case a.ErrorCode == kerr.ClusterAuthorizationFailed.Code:
			return "", fmt.Errorf("%w DescribeConfigs on the cluster", errRights)
		case a.ErrorMessage != nil && correction.MatchString(*a.ErrorMessage):
			return correction.FindStringSubmatch(*a.ErrorMessage)[1], nil
		}
	}
	return "", err
}

// setting asks for one setting of several brokers or topics.
func (c *conn) setting(ctx context.Context, kind kmsg.ConfigResourceType, names []string, setting string) ([]kmsg.DescribeConfigsResponseResource, error) {
	if len(names) == 0 {
		return nil, nil
	}
	request := kmsg.DescribeConfigsRequest{Resources: slice.Map(names, func(name string) kmsg.DescribeConfigsRequestResource {
		return kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name, ConfigNames: []string{setting}}
	})}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	return response.Resources, nil
}
