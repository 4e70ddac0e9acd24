package mongodb

import (
	"net"
	"slices"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// hello is what a server tells anybody.
type hello struct {
	Msg          string
	IsReplicaSet bool // only without a valid configuration
	SetName      string
	Me, Primary  string
	Hosts        []string
	IsMaster     bool
	Secondary    bool
}

// report is what one member knows of the set.
type report struct {
	hostPort string
	status   status
	config   config
	version  string
}

// status is the answer to replSetGetStatus.
type status struct {
	Date                    time.Time
	Term                    int64
	HeartbeatIntervalMillis int64
	Members                 []progress
}

// progress is a member as the one who reports last heard of it.
type progress struct {
	ID                   int `bson:"_id"`
	Name                 string
	Self                 bool
	Health               float64
	StateStr             string
	Optime               optime
	SyncSourceHost       string
	LastHeartbeat        time.Time
	LastHeartbeatMessage string
}

// optime is the last write that a member has applied.
type optime struct {
	At   bson.Timestamp `bson:"ts"`
	Term int64          `bson:"t"`
}

// The states of a member that has joined.
const (
	primary    = "PRIMARY"
	secondary  = "SECONDARY"
	arbiter    = "ARBITER"
	recovering = "RECOVERING"
	startup2   = "STARTUP2"
	rollback   = "ROLLBACK"
)

// config is the part of the replica set's configuration that a survey needs.
type config struct {
	Name     string `bson:"_id"`
	Members  []member
	Settings struct{ ReplicaSetID bson.ObjectID }
}

type member struct {
	ID                  int `bson:"_id"`
	Host                string
	ArbiterOnly, Hidden bool
	Priority            float64
	Votes               int
	SecondaryDelaySecs  int64
	SlaveDelay          int64 // its name before 5.0
}

// id tells two sets of one name apart by what replSetInitiate drew, which no reconfiguration can change.
func (c config) id() string {
	if c.Settings.ReplicaSetID.IsZero() { // The set was initiated before 3.2.
		return c.Name
	}
	return c.Name + "/" + c.Settings.ReplicaSetID.Hex()
}

func (c config) member(id string) member {
	return first(c.Members, func(m member) bool { return m.id() == id })
}

func (m member) id() string { return strconv.Itoa(m.ID) }

func (m member) host() string {
	host, _, _ := net.SplitHostPort(m.Host) // The server always adds the port.
	return host
}

func (m member) delay() time.Duration {
	return time.Duration(max(m.SecondaryDelaySecs, m.SlaveDelay)) * time.Second
}

func (p progress) id() string { return strconv.Itoa(p.ID) }

func (p progress) leads() bool { return p.StateStr == primary }

func (r report) self() progress {
	return first(r.status.Members, func(p progress) bool { return p.Self })
}

// first returns the first item that matches, or the zero value.
func first[T any](items []T, matches func(T) bool) (item T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return item
}
