package kafka

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetchTimeout is the default of controller.quorum.fetch.timeout.ms. An idle follower fetches four times as often.
const fetchTimeout = 2 * time.Second

type replica = kmsg.DescribeQuorumResponseTopicPartitionReplicaState

// quorum is KRaft's metadata log, as the active controller sees it. Controllers vote on it, and brokers observe it.
type quorum struct {
	kmsg.DescribeQuorumResponseTopicPartition
	nodes    []kmsg.DescribeQuorumResponseNode // since Kafka 3.9
	replicas map[string]replica
	// now is the controller's clock in milliseconds, or -1 before Kafka 3.3.
	now int64
}

func newQuorum(p kmsg.DescribeQuorumResponseTopicPartition, nodes []kmsg.DescribeQuorumResponseNode) *quorum {
	q := &quorum{p, nodes, map[string]replica{}, -1}
	// A node that has had a new disk is listed with each. The voter counts, or else the one that fetched last.
	slices.SortFunc(p.Observers, func(a, b replica) int { return cmp.Compare(a.LastFetchTimestamp, b.LastFetchTimestamp) })
	for _, r := range slices.Concat(p.Observers, p.CurrentVoters) {
		q.replicas[name(r.ReplicaID)] = r
		q.now = max(q.now, r.LastFetchTimestamp, r.LastCaughtUpTimestamp)
	}
	return q
}

func (q *quorum) caughtUp(id string) bool {
	r, known := q.replicas[id]
	if q.now < 0 {
		return known && r.LogEndOffset >= q.HighWatermark
	}
	return known && (r.ReplicaID == q.LeaderID || q.recent(r.LastCaughtUpTimestamp))
}

// fetches reports whether a node's process runs. It does so all through log recovery, while its port is still closed.
func (q *quorum) fetches(id string) bool {
	r, known := q.replicas[id]
	return known && (q.recent(r.LastFetchTimestamp) || q.caughtUp(id))
}

func (q *quorum) recent(timestamp int64) bool {
	return timestamp >= 0 && q.now-timestamp < fetchTimeout.Milliseconds()
}
