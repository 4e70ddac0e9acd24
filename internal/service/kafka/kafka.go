// Package kafka knows Apache Kafka, with KRaft or with ZooKeeper.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

// Driver is a driver.Driver and a driver.Rebalancer.
type Driver struct {
	access driver.Access
	lookUp func(ctx context.Context, host string) ([]string, error)
	// mechanism is the place of the SASL mechanism that worked last.
	mechanism atomic.Int32
}

// New returns a driver for brokers whose clients' port is in access.
func New(access driver.Access) *Driver {
	return &Driver{access: access, lookUp: net.DefaultResolver.LookupHost}
}

var errRights = errors.New("the user lacks the right")

// Survey implements driver.Driver.
func (d *Driver) Survey(ctx context.Context, peers []driver.Peer) (cluster.Cluster, error) {
	v, err := d.view(ctx, peers)
	if err != nil {
		return cluster.Cluster{}, err
	}
	return describe(v), nil
}

// electionBatch keeps an election well below what a controller does in one operation.
const electionBatch = 1000

// Rebalance implements driver.Rebalancer, with a preferred leader election.
func (d *Driver) Rebalance(ctx context.Context, peers []driver.Peer) error {
	w, err := d.witness(ctx, peers)
	if err != nil {
		return err
	}
	defer w.close()
	if w.err != nil {
		return w.err
	}
	metadata, err := w.everyTopic(ctx)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(slice.Filter(partitionsOf(metadata.Topics), partition.awaitsElection), electionBatch) {
		if err := w.elect(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) elect(ctx context.Context, partitions []partition) error {
	byTopic := map[string][]int32{}
	for _, p := range partitions {
		byTopic[p.topic] = append(byTopic[p.topic], p.Partition)
	}
	request := kmsg.NewPtrElectLeadersRequest()
	for topic, numbers := range byTopic {
		request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: numbers})
	}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	codes := []int16{response.ErrorCode}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			codes = append(codes, p.ErrorCode)
		}
	}
	for _, code := range codes {
		switch code {
		case 0, kerr.ElectionNotNeeded.Code, kerr.PreferredLeaderNotAvailable.Code, kerr.UnknownTopicOrPartition.Code:
		case kerr.ClusterAuthorizationFailed.Code:
			return fmt.Errorf("%w Alter on the cluster, which an election needs", errRights)
		default:
			return fmt.Errorf("electing the preferred leaders: %w", kerr.ErrorForCode(code))
		}
	}
	return nil
}
