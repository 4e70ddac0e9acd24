package kafka

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/plain"
)

// lines has a cluster's trouble, nodes and quorums in few words.
func lines(c cluster.Cluster) (all []string) {
	if c.Trouble != "" {
		all = append(all, c.Trouble)
	}
	for _, n := range c.Nodes {
		state := [...]string{cluster.Absent: "absent", cluster.CatchingUp: "catching up", cluster.Serving: "serving"}[n.State]
		all = append(all, fmt.Sprintf("%s%s (%s) %s%s", n.ID, plain.When(n.Leader, "*"), n.Role, state, plain.When(n.Problem != "", ": "+n.Problem)))
	}
	for _, q := range c.Quorums {
		all = append(all, fmt.Sprintf("%s %s: %v of %v, needs %d", q.Many, q.Are, q.Ready, q.Nodes, q.Needs))
	}
	return all
}

// viewOf has some brokers that are alive, of which the first is the controller under ZooKeeper.
func viewOf(alive ...int32) view {
	v := view{metadata: &kmsg.MetadataResponse{ControllerID: alive[0]}, minISR: map[string]int{}}
	for _, id := range alive {
		v.metadata.Brokers = append(v.metadata.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: "kafka-" + name(id)})
	}
	return v
}

// with adds a topic. A partition is its replicas, its ISR and its offline replicas, a digit each: "123/12/3".
func (v view) with(topic string, minISR int, partitions ...string) view {
	t := kmsg.MetadataResponseTopic{Topic: &topic}
	for i, text := range partitions {
		var lists [3][]int32
		for j, digits := range strings.Split(text, "/") {
			for _, digit := range digits {
				lists[j] = append(lists[j], digit-'0')
			}
		}
		t.Partitions = append(t.Partitions, kmsg.MetadataResponseTopicPartition{Partition: int32(i), Replicas: lists[0], ISR: lists[1], OfflineReplicas: lists[2]})
	}
	v.metadata.Topics, v.minISR[topic] = append(v.metadata.Topics, t), minISR
	return v
}

// under adds controllers, of which the first is active.
func (v view) under(voters []replica, observers ...replica) view {
	v.quorum = newQuorum(kmsg.DescribeQuorumResponseTopicPartition{LeaderID: voters[0].ReplicaID, HighWatermark: 50, CurrentVoters: voters, Observers: observers}, nil)
	return v
}

// seen is a replica that fetched, and was caught up, some milliseconds ago.
func seen(id int32, fetched, caughtUp int64) replica {
	const now = 1_700_000_000_000
	return replica{ReplicaID: id, LastFetchTimestamp: now - fetched, LastCaughtUpTimestamp: now - caughtUp}
}

func TestDescribe(t *testing.T) {
	dead, stale := viewOf(1, 2).with("a", 1, "12/12"), viewOf(1)
	dead.dead = []int32{2}
	stale.stale, stale.peers = errors.New("the brokers agree on no controller"), []string{"1", "2"}
	untimed := func(id int32, offset int64) replica {
		return replica{ReplicaID: id, LogEndOffset: offset, LastFetchTimestamp: -1, LastCaughtUpTimestamp: -1}
	}
	for name, test := range map[string]struct {
		view view
		want string
	}{
		"partitions that stand alike are merged, and those that can spare nothing left out": {
			viewOf(1, 2, 3).with("b", 2, "123/123", "231/321", "312/12", "123/21").with("a", 1, "123/123", "1/1").with("c", 2, "12/12"), `
			1* (broker, active controller) serving
			2 (broker) serving
			3 (broker) catching up: it is not in sync for b-2 and 1 other partition
			replicas of a-0 in sync: [1 2 3] of [1 2 3], needs 1
			replicas of b-0 in sync: [1 2 3] of [1 2 3], needs 2
			replicas of b-2 in sync: [1 2] of [1 2 3], needs 2
			brokers up: [1 2 3] of [1 2 3], needs 1`,
		},
		"a single broker can never be spared": {viewOf(1).with("a", 1, "1/1"), `
			1* (broker, active controller) serving
			brokers up: [1] of [1], needs 1`,
		},
		"the last of an ISR stays in it when it is down": {viewOf(1).with("a", 1, "12/2/2"), `
			1* (broker, active controller) catching up: it is not in sync for a-0
			2 (broker) absent: the cluster does not list it as alive
			replicas of a-0 in sync: [] of [1 2], needs 1
			brokers up: [1] of [1 2], needs 1`,
		},
		"a dead broker whose session lasts": {dead, `
			1* (broker, active controller) serving
			2 (broker) absent: it refuses connections
			replicas of a-0 in sync: [1] of [1 2], needs 1
			brokers up: [1] of [1 2], needs 1`,
		},
		"a failed disk": {viewOf(1, 2).with("a", 2, "12/1/2"), `
			1* (broker, active controller) serving
			2 (broker) absent: it has lost the log directory of a-0
			brokers up: [1 2] of [1 2], needs 1`,
		},
		"a stale view": {stale, `
			the brokers agree on no controller
			1 (broker) serving
			2 (broker) absent: the cluster does not list it as alive
			brokers up: [1] of [1 2], needs 1`,
		},
		"controllers of their own, and a broker in log recovery": {
			viewOf(1).with("a", 3, "123/1/23").under(
				[]replica{seen(7, 0, 0), seen(8, 400, 9000), seen(9, 9000, 9000), seen(6, 400, 900)},
				seen(1, 0, 0), seen(2, 400, 400), seen(2, 90_000, 90_000), seen(3, 9000, 9000)), `
			1 (broker) serving
			2 (broker) catching up: it runs, and is still fenced: it may be recovering its logs
			3 (broker) absent: the cluster does not list it as alive
			6 (controller) serving
			7* (active controller) serving
			8 (controller) catching up: it is behind the active controller
			9 (controller) absent: it does not fetch from the active controller
			brokers up: [1] of [1 2 3], needs 1
			controllers caught up: [6 7] of [6 7 8 9], needs 3`,
		},
		"a quorum without times, as before 3.3": {viewOf(1, 2).under([]replica{untimed(2, 51), untimed(1, 50), untimed(3, 49)}), `
			1 (broker, controller) serving
			2* (broker, active controller) serving
			3 (controller) absent: it does not fetch from the active controller
			brokers up: [1 2] of [1 2], needs 1
			controllers caught up: [1 2] of [1 2 3], needs 2`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(strings.Split(test.want, "\n\t\t\t")[1:], lines(describe(test.view))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func BenchmarkDescribe100000Partitions(b *testing.B) {
	v := viewOf(1, 2, 3, 4)
	for i := range 25_000 {
		v = v.with(fmt.Sprint("topic", i), 2, "123/123", "234/234", "341/341", "412/412")
	}
	for b.Loop() {
		if c := describe(v); len(c.Quorums) != 5 {
			b.Fatalf("got %d quorums", len(c.Quorums))
		}
	}
}
