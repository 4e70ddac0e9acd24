package kafkatest

import (
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/rotatord/rotatord/internal/lab/server"
)

// standing is what the controller thinks of a broker, which may have died since.
type standing int

const (
	fenced standing = iota
	registered
	inSync
)

type broker struct {
	id           int32
	key, address string
	standing     standing
	door         door
	running      *process    // nil while it is down
	next         *time.Timer // the change of standing that is due
	lastSeen     time.Time   // when it went down
}

func (b *broker) replicates() bool { return b.running != nil && b.standing == inSync }

// process is one boot of a broker.
type process struct {
	cluster  *Cluster
	broker   *broker
	listener net.Listener
	hangUp   context.CancelFunc
}

func (c *Cluster) start(b *broker, address string) (server.Server, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	up, hangUp := context.WithCancel(context.Background())
	go b.door.admit(up, listener)
	b.address, b.running = address, &process{c, b, listener, hangUp}
	c.set(b, registered)
	c.setAfter(c.CatchUp, b, inSync)
	return b.running, nil
}

// Stop is a controlled shutdown: the broker's partitions have new leaders at once.
func (p *process) Stop() { p.end(func() { p.cluster.set(p.broker, fenced) }) }

// Kill goes unnoticed until the broker's session ends.
func (p *process) Kill() { p.end(func() { p.cluster.setAfter(p.cluster.Session, p.broker, fenced) }) }

func (p *process) end(then func()) {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	if p.broker.running == p {
		p.broker.halt()
		then()
	}
}

func (b *broker) halt() {
	if b.running != nil {
		_ = b.running.listener.Close() // It is closed only here.
		b.running.hangUp()
		b.running, b.lastSeen = nil, time.Now()
	}
	b.next = nil
}

func (c *Cluster) setAfter(wait time.Duration, b *broker, s standing) {
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if b.next == timer {
			c.set(b, s)
		}
	})
	b.next = timer
}

// set changes a broker's standing, and replaces the leaders and the controller that can no longer serve.
func (c *Cluster) set(b *broker, s standing) {
	b.standing, b.next = s, nil
	for partition, leader := range c.leaders {
		if leader < 0 || c.brokers[leader].standing != inSync {
			c.lead(int32(partition), append(c.having(inSync), -1)[0])
		}
	}
	switch voters := c.having(registered); {
	case len(voters) < c.majority():
		c.controller = -1
	case !slices.Contains(voters, c.controller):
		c.controller, c.epoch = voters[0], c.epoch+1
	}
}

// having returns the brokers of at least a standing.
func (c *Cluster) having(s standing) (ids []int32) {
	for _, b := range c.brokers {
		if b.standing >= s {
			ids = append(ids, b.id)
		}
	}
	return ids
}

func (c *Cluster) lead(partition, leader int32) {
	if c.leaders[partition] = leader; leader >= 0 {
		_ = c.fake.MoveTopicPartition(topic, partition, leader) // Both exist.
	}
}

// electPreferred gives each broker that is in sync the partition of its own number.
func (c *Cluster) electPreferred() {
	for _, id := range c.having(inSync) {
		c.lead(id, id)
	}
}

// door is the listener that kfake has for a broker. It outlives the broker's addresses.
type door struct {
	conns  chan net.Conn
	closed context.Context
	close  context.CancelFunc
}

func newDoor() door {
	closed, cancel := context.WithCancel(context.Background())
	return door{make(chan net.Conn), closed, cancel}
}

// admit passes on a listener's connections, which last as long as up.
func (d door) admit(up context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		select {
		case d.conns <- tied{conn, context.AfterFunc(up, func() { _ = conn.Close() })}:
		case <-up.Done():
		}
	}
}

func (d door) Accept() (net.Conn, error) {
	select {
	case conn := <-d.conns:
		return conn, nil
	case <-d.closed.Done():
		return nil, net.ErrClosed
	}
}

func (d door) Close() error { d.close(); return nil }
func (door) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// tied is a connection that its broker's end would close.
type tied struct {
	net.Conn
	untie func() bool
}

func (t tied) Close() error {
	t.untie()
	return t.Conn.Close()
}
