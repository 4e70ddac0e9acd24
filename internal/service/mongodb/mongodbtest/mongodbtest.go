// Package mongodbtest runs a real MongoDB replica set for tests.
package mongodbtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/slice"
)

// Port is the usual one.
const Port = 27017

const setName = "lab"

// Cluster is a replica set whose members know each other by address.
type Cluster struct {
	mongod string

	mu     sync.Mutex
	writer *mongo.Client
}

var _ server.Cluster = (*Cluster)(nil)

// Open finds the server. A replica set needs no others.
func Open(string, server.Range) (*Cluster, error) {
	mongod, err := server.Tool("mongodb", "bin", "mongod")
	return &Cluster{mongod: mongod}, err
}

func (*Cluster) Kind() string { return "mongodb" }

// Boot leaves heartbeats and elections at their defaults, since they decide a client's stall.
func (c *Cluster) Boot(m server.Machine) (server.Server, error) {
	return server.Start(m.Volume, nil, c.mongod,
		"--replSet", setName, "--dbpath", m.Volume, "--bind_ip", m.Address, "--nounixsocket", "--quiet",
		"--wiredTigerCacheSizeGB", "0.25", "--oplogSize", "128",
		"--setParameter", "diagnosticDataCollectionEnabled=false",
		// By default a secondary lingers for 15 s after SIGTERM, for its readers.
		"--setParameter", "shutdownTimeoutMillisForSignaledShutdown=2000")
}

func (c *Cluster) Form(ctx context.Context, at server.Addresses) error {
	keys := slices.Sorted(maps.Keys(at))
	var members []bson.M
	for id, key := range keys {
		members = append(members, bson.M{"_id": id, "host": hostPort(at[key])})
	}
	initiate := bson.D{{Key: "replSetInitiate", Value: bson.M{"_id": setName, "members": members}}}
	err := server.Await(ctx, func() error {
		_, err := run[struct{}](ctx, at[keys[0]], initiate)
		const alreadyInitialized = 23
		if refusal, ok := errors.AsType[mongo.CommandError](err); ok && refusal.Code == alreadyInitialized {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return server.Await(ctx, func() error {
		if _, err := c.Leader(ctx, at); err != nil {
			// This only saves the wait for the first election.
			_, failed := run[struct{}](ctx, at[keys[0]], command("replSetStepUp"))
			return errors.Join(err, failed)
		}
		return c.Whole(ctx, at)
	})
}

type status struct {
	Term    int64
	MyState int
	Members []struct {
		Name, StateStr string
		OptimeDate     time.Time
	}
}

func (c *Cluster) Whole(ctx context.Context, at server.Addresses) error {
	leader, err := c.Leader(ctx, at)
	if err != nil {
		return err
	}
	for key, address := range at {
		s, err := run[status](ctx, address, command("replSetGetStatus"))
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		if len(s.Members) != len(at) {
			return fmt.Errorf("%s knows %d members, not %d", key, len(s.Members), len(at))
		}
		var times []time.Time
		for _, m := range s.Members {
			times = append(times, m.OptimeDate)
			switch {
			case !slices.Contains(hostPorts(at), m.Name):
				return fmt.Errorf("%s knows a member as %s, where there is none", key, m.Name)
			case m.Name == hostPort(at[leader]) && m.StateStr == "PRIMARY":
			case m.StateStr != "SECONDARY":
				return fmt.Errorf("%s sees %s as %s", key, m.Name, m.StateStr)
			}
		}
		if lag := slices.MaxFunc(times, time.Time.Compare).Sub(slices.MinFunc(times, time.Time.Compare)); lag > 5*time.Second {
			return fmt.Errorf("%s sees a member %s behind", key, lag)
		}
	}
	return nil
}

func (*Cluster) Leader(ctx context.Context, at server.Addresses) (leader string, err error) {
	const primary = 1
	var term int64
	for key, address := range at {
		s, failed := run[status](ctx, address, command("replSetGetStatus"))
		if err = errors.Join(err, failed); s.MyState == primary && s.Term >= term {
			leader, term = key, s.Term
		}
	}
	if leader == "" {
		return "", errors.Join(errors.New("no member is primary"), err)
	}
	return leader, nil
}

// Settings returns the configuration less its version, its term and the members' hosts.
func (c *Cluster) Settings(ctx context.Context, at server.Addresses) (string, error) {
	leader, err := c.Leader(ctx, at)
	if err != nil {
		return "", err
	}
	answer, err := run[struct{ Config bson.D }](ctx, at[leader], command("replSetGetConfig"))
	if err != nil {
		return "", err
	}
	return lasting(answer.Config).String(), nil
}

func lasting(doc bson.D) (kept bson.D) {
	for _, field := range doc {
		switch field.Key {
		case "version", "term", "host":
			continue
		case "members":
			members := field.Value.(bson.A)
			for i, m := range members {
				members[i] = lasting(m.(bson.D))
			}
		}
		kept = append(kept, field)
	}
	return kept
}

type number struct {
	N int `bson:"_id"`
}

func numbers(client *mongo.Client) *mongo.Collection {
	return client.Database("lab").Collection("numbers")
}

// Write keeps one client, as an application does. It follows elections and new addresses by itself.
func (c *Cluster) Write(ctx context.Context, at server.Addresses, n int) error {
	client, err := c.client(at)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err = numbers(client).ReplaceOne(ctx, number{n}, number{n}, options.Replace().SetUpsert(true))
	return err
}

func (c *Cluster) client(at server.Addresses) (_ *mongo.Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writer == nil {
		c.writer, err = mongo.Connect(options.Client().SetHosts(hostPorts(at)).SetReplicaSet(setName).SetWriteConcern(writeconcern.Majority()))
	}
	return c.writer, err
}

func (*Cluster) Read(ctx context.Context, address string) ([]int, error) {
	var held []number
	err := direct(ctx, address, func(ctx context.Context, client *mongo.Client) error {
		cursor, err := numbers(client).Find(ctx, bson.D{})
		if err != nil {
			return err
		}
		return cursor.All(ctx, &held)
	})
	return slice.Map(held, func(n number) int { return n.N }), err
}

func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writer != nil {
		hangUp(c.writer)
		c.writer = nil
	}
	return nil
}

func command(name string) bson.D { return bson.D{{Key: name, Value: 1}} }

func run[Answer any](ctx context.Context, address string, command bson.D) (answer Answer, err error) {
	err = direct(ctx, address, func(ctx context.Context, client *mongo.Client) error {
		return client.Database("admin").RunCommand(ctx, command).Decode(&answer)
	})
	return answer, err
}

func direct(ctx context.Context, address string, use func(context.Context, *mongo.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	// The client would wait for a server that is down.
	probe, err := new(net.Dialer).DialContext(ctx, "tcp", hostPort(address))
	if err != nil {
		return err
	}
	_ = probe.Close()
	client, err := mongo.Connect(options.Client().SetHosts([]string{hostPort(address)}).SetDirect(true).
		SetServerMonitoringMode(options.ServerMonitoringModePoll).SetServerSelectionTimeout(5 * time.Second))
	if err != nil {
		return err
	}
	defer hangUp(client)
	return use(ctx, client)
}

// hangUp does not wait for servers, which may be gone.
func hangUp(client *mongo.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = client.Disconnect(ctx)
}

func hostPort(address string) string { return fmt.Sprintf("%s:%d", address, Port) }

func hostPorts(at server.Addresses) []string {
	return slice.Map(slices.Sorted(maps.Values(at)), hostPort)
}
