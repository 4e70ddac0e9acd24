package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

// witness is a broker to ask for metadata. Each answers from a copy of its own, even when it is cut off.
type witness struct {
	*conn
	id     string
	quorum *quorum // nil without KRaft, and with an err
	// err says why its copy may be stale.
	err error
}

// witness connects to the broker that knows best, or else to any.
func (d *Driver) witness(ctx context.Context, peers []driver.Peer) (witness, error) {
	all := slice.MapAtOnce(peers, func(p driver.Peer) witness { return d.hear(ctx, d.access.HostPort(p.Address), p.Cluster, p.Node) })
	heard := slice.Filter(all, func(w witness) bool { return w.conn != nil })
	if len(heard) == 0 {
		return witness{}, all[0].err
	}
	var best witness
	if kraft := slice.Filter(heard, func(w witness) bool { return w.supports(kmsg.DescribeQuorum, 0) }); len(kraft) > 0 {
		best = slices.MaxFunc(kraft, func(a, b witness) int { return cmp.Compare(a.epoch(), b.epoch()) })
	} else {
		best = d.controller(ctx, heard)
	}
	for _, w := range heard {
		if w.conn != best.conn {
			w.close()
		}
	}
	if errors.Is(best.err, errRights) {
		best.close()
		return witness{}, best.err
	}
	return best, nil
}

// epoch is that of the active controller which the broker follows, if any.
func (w witness) epoch() int32 {
	if w.quorum == nil {
		return -1
	}
	return w.quorum.LeaderEpoch
}

// hear has no conn in its result if the broker does not answer.
func (d *Driver) hear(ctx context.Context, hostPort, clusterID, id string) witness {
	c, err := d.connect(ctx, hostPort)
	if err != nil {
		return witness{err: err}
	}
	if c.metadata.ClusterID == nil || *c.metadata.ClusterID != clusterID {
		c.close()
		return witness{err: fmt.Errorf("a broker of another cluster answers at %s", hostPort)}
	}
	if !c.supports(kmsg.DescribeQuorum, 0) {
		return witness{conn: c, id: id}
	}
	q, err := c.describeQuorum(ctx)
	switch {
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return witness{c, id, nil, fmt.Errorf("%w Describe on the cluster", errRights)}
	case err != nil:
		return witness{c, id, nil, fmt.Errorf("no broker reaches an active controller: %w", err)}
	case !q.caughtUp(id):
		return witness{c, id, nil, errors.New("no broker has caught up with the active controller")}
	}
	return witness{c, id, q, nil}
}

// describeQuorum is passed on to the active controller.
func (c *conn) describeQuorum(ctx context.Context) (*quorum, error) {
	request := kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: 0}}},
	}}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return nil, cmp.Or(kerr.ErrorForCode(response.ErrorCode), errors.New("the answer is empty"))
	}
	p := response.Topics[0].Partitions[0]
	return newQuorum(p, response.Nodes), kerr.ErrorForCode(cmp.Or(response.ErrorCode, p.ErrorCode))
}

// controller returns the broker that most name as their controller, which under ZooKeeper it is.
func (d *Driver) controller(ctx context.Context, heard []witness) witness {
	votes := map[int32]int{}
	for _, w := range heard {
		votes[w.metadata.ControllerID]++
	}
	voter := slices.MaxFunc(heard, func(a, b witness) int {
		return cmp.Compare(votes[a.metadata.ControllerID], votes[b.metadata.ControllerID])
	})
	id := voter.metadata.ControllerID
	listed := slices.IndexFunc(voter.metadata.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id })
	if listed < 0 || votes[id] < cluster.Majority(len(heard)) {
		voter.err = errors.New("the brokers agree on no controller")
		return voter
	}
	if i := slices.IndexFunc(heard, func(w witness) bool { return w.id == name(id) }); i >= 0 {
		return heard[i]
	}
	b := voter.metadata.Brokers[listed]
	outside := d.hear(ctx, hostPort(b.Host, b.Port), *voter.metadata.ClusterID, name(id))
	if outside.conn == nil {
		voter.err = fmt.Errorf("the controller, broker %d, does not answer: %w", id, outside.err)
		return voter
	}
	return outside
}
