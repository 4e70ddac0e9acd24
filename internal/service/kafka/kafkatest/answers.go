package kafkatest

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// answer takes from kfake each request that depends on which brokers are up.
func (c *Cluster) answer(request kmsg.Request) (kmsg.Response, error, bool) {
	c.fake.KeepControl()
	c.mu.Lock()
	defer c.mu.Unlock()
	response := request.ResponseKind()
	switch r := response.(type) {
	case *kmsg.ApiVersionsResponse:
		versions(r)
	case *kmsg.MetadataResponse:
		c.metadata(request.(*kmsg.MetadataRequest), r)
	case *kmsg.DescribeQuorumResponse:
		c.quorum(r)
	case *kmsg.ElectLeadersResponse:
		c.electPreferred()
	case *kmsg.ProduceResponse:
		return response, nil, c.refuse(request.(*kmsg.ProduceRequest), r)
	default:
		return nil, nil, false
	}
	return response, nil, true
}

// versions leaves out those in which kfake would name brokers at addresses of its own.
func versions(r *kmsg.ApiVersionsResponse) {
	for key, newest := range map[kmsg.Key]int16{
		kmsg.Produce: 9, kmsg.Fetch: 11, kmsg.ListOffsets: 4, kmsg.Metadata: 9, kmsg.ApiVersions: 3,
		kmsg.DescribeConfigs: 4, kmsg.ElectLeaders: 2, kmsg.DescribeQuorum: 2,
	} {
		r.ApiKeys = append(r.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: newest})
	}
}

func (c *Cluster) metadata(request *kmsg.MetadataRequest, r *kmsg.MetadataResponse) {
	r.ClusterID = new("kafkatest")
	for _, id := range c.having(registered) {
		r.Brokers = append(r.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: c.brokers[id].address, Port: port})
	}
	if len(r.Brokers) > 0 {
		r.ControllerID = r.Brokers[rand.N(len(r.Brokers))].NodeID // as under KRaft
	}
	if request.Topics == nil {
		request.Topics = []kmsg.MetadataRequestTopic{{Topic: new(topic)}}
	}
	for _, asked := range request.Topics {
		t := kmsg.MetadataResponseTopic{Topic: asked.Topic, ErrorCode: kerr.UnknownTopicOrPartition.Code}
		if *asked.Topic == topic {
			t.ErrorCode, t.Partitions = 0, c.partitions()
		}
		r.Topics = append(r.Topics, t)
	}
}

func (c *Cluster) partitions() (all []kmsg.MetadataResponseTopicPartition) {
	ids := c.having(fenced)
	for i, leader := range c.leaders {
		p := kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: leader, LeaderEpoch: -1, Replicas: slices.Concat(ids[i:], ids[:i]), ISR: c.having(inSync),
		}
		if leader < 0 {
			p.ErrorCode = kerr.LeaderNotAvailable.Code
		}
		all = append(all, p)
	}
	return all
}

func (c *Cluster) quorum(r *kmsg.DescribeQuorumResponse) {
	if c.controller < 0 || c.brokers[c.controller].running == nil {
		r.ErrorCode = kerr.RequestTimedOut.Code
		return
	}
	p := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: c.controller, LeaderEpoch: c.epoch}
	now := time.Now()
	for _, b := range c.brokers {
		seen := now
		if b.running == nil {
			seen = b.lastSeen
		}
		p.CurrentVoters = append(p.CurrentVoters, kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			ReplicaID: b.id, LastFetchTimestamp: seen.UnixMilli(), LastCaughtUpTimestamp: seen.UnixMilli(),
		})
		r.Nodes = append(r.Nodes, kmsg.DescribeQuorumResponseNode{
			NodeID: b.id, Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: "CONTROLLER", Host: b.address, Port: port + 1}},
		})
	}
	r.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumResponseTopicPartition{p}}}
}

// refuse fails a write with acks=all while the ISR is too small, or has a dead broker in it.
func (c *Cluster) refuse(request *kmsg.ProduceRequest, r *kmsg.ProduceResponse) bool {
	isr := c.having(inSync)
	if request.Acks != -1 || len(isr) >= c.majority() && !slices.ContainsFunc(isr, func(id int32) bool { return !c.brokers[id].replicates() }) {
		return false
	}
	for _, asked := range request.Topics {
		t := kmsg.ProduceResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			t.Partitions = append(t.Partitions, kmsg.ProduceResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.NotEnoughReplicas.Code})
		}
		r.Topics = append(r.Topics, t)
	}
	return true
}
