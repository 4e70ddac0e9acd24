// Package kafkatest imitates a KRaft cluster for the lab, with kfake in this process. Each member is a broker
// and a controller. kfake keeps one log for all, so replication is a model: writes can be refused, but never lost.
package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/rotatord/rotatord/internal/lab/server"
)

const (
	port  = 9092
	topic = "numbers" // It has a partition for each broker, and a replica of each on all.
)

// Cluster is a server.Cluster. Its brokers are numbered from 0, in the order of their keys.
type Cluster struct {
	// CatchUp is how long a broker that boots stays out of the ISRs,
	// and Session how long one that is killed stays in them. Set them between calls.
	CatchUp, Session time.Duration

	mu         sync.Mutex
	fake       *kfake.Cluster
	brokers    []*broker
	leaders    []int32 // by partition; -1 is none
	controller int32   // likewise
	epoch      int32
}

// Open returns a cluster that gets its brokers from the first Boot.
func Open(string, server.Range) (*Cluster, error) {
	return &Cluster{CatchUp: 2 * time.Second, Session: 2 * time.Second, controller: -1}, nil
}

// Kind implements server.Cluster.
func (*Cluster) Kind() string { return "kafka" }

// Boot implements server.Cluster.
func (c *Cluster) Boot(m server.Machine) (server.Server, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fake == nil {
		if err := c.create(slices.Sorted(maps.Keys(m.Peers))); err != nil {
			return nil, err
		}
	}
	i := slices.IndexFunc(c.brokers, func(b *broker) bool { return b.key == m.Key })
	if i < 0 || c.brokers[i].running != nil {
		return nil, fmt.Errorf("%s is no member, or runs already", m.Key)
	}
	return c.start(c.brokers[i], m.Address)
}

func (c *Cluster) create(keys []string) (err error) {
	c.fake, err = kfake.NewCluster(kfake.NumBrokers(len(keys)), kfake.ListenFn(func(string, string) (net.Listener, error) {
		b := &broker{id: int32(len(c.brokers)), key: keys[len(c.brokers)], door: newDoor()}
		c.brokers, c.leaders = append(c.brokers, b), append(c.leaders, -1)
		return b.door, nil
	}))
	if err != nil {
		return err
	}
	c.fake.Control(c.answer)
	return c.fake.CreateTopic(topic, int32(len(keys)), map[string]string{"min.insync.replicas": fmt.Sprint(c.majority())})
}

func (c *Cluster) majority() int { return len(c.brokers)/2 + 1 }

// Form implements server.Cluster. Empty logs need no time to catch up.
func (c *Cluster) Form(ctx context.Context, at server.Addresses) error {
	return server.Await(ctx, func() error {
		c.mu.Lock()
		for _, b := range c.brokers {
			if b.running != nil {
				c.set(b, inSync)
			}
		}
		c.electPreferred()
		c.mu.Unlock()
		return c.Whole(ctx, at)
	})
}

// Whole implements server.Cluster.
func (c *Cluster) Whole(_ context.Context, at server.Addresses) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.brokers) != len(at) {
		return fmt.Errorf("there are %d brokers of %d", len(c.brokers), len(at))
	}
	for _, b := range c.brokers {
		if !b.replicates() || b.address != at[b.key] {
			return fmt.Errorf("%s is not in sync at %s", b.key, at[b.key])
		}
	}
	return nil
}

// Leader implements server.Cluster, with the active controller.
func (c *Cluster) Leader(context.Context, server.Addresses) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.controller < 0 {
		return "", errors.New("no controller is active")
	}
	return c.brokers[c.controller].key, nil
}

// Balanced reports whether each partition is led by its preferred replica, as only an election brings about.
func (c *Cluster) Balanced() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.EqualFunc(c.leaders, c.brokers, func(leader int32, b *broker) bool { return leader == b.id })
}

// Settings implements server.Cluster, with those of the topic.
func (c *Cluster) Settings(context.Context, server.Addresses) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	settings := map[string]string{}
	for name, value := range c.fake.TopicInfo(topic).Configs {
		settings[name] = *value
	}
	return fmt.Sprint(settings), nil
}

// Close implements server.Cluster.
func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.brokers {
		b.halt()
	}
	if c.fake != nil {
		c.fake.Close()
	}
	return nil
}
