// Package cluster describes a replicated service in terms that fit any, and says
// whether it can spare some nodes. It does no I/O.
package cluster

// Cluster is one cluster at one moment.
type Cluster struct {
	// ID tells it from the other clusters of a fleet.
	ID string
	// Nodes has every node that the cluster counts on: those that are down, and those outside the fleet.
	Nodes   []Node
	Quorums []Quorum
	// Trouble says why no node that serves may go now, whatever the quorums say: "the cluster is paused".
	Trouble string
	// OneWay says that data which a version has opened refuses every older one.
	OneWay bool
	// Peers lists the instances through which it was surveyed, and can be acted on.
	Peers []Peer
}

// Peer is an instance of the fleet whose server has said who it is.
type Peer struct {
	Address       string
	Cluster, Node string // their ids
}

// Node is a server as its cluster knows it.
type Node struct {
	// ID stays the same when the node gets a new instance and a new address.
	ID string
	// Name is what the service's own tools call it.
	Name string
	// Hosts lists the addresses and names by which the other nodes reach it, without ports.
	Hosts []string
	// Anchor says why its cluster could not be told of a new address, if it could not.
	Anchor string
	// Role and Lag are in the service's own words and units. An empty Lag is unknown, or has no meaning.
	Role, Lag string
	Version   string
	// Leader says that it goes last, and Heir that it could take over now.
	// Of two heirs, the earlier in Nodes is the better.
	Leader, Heir bool
	State        State
	// Problem says, unless it is Serving, why not: "it is 12 MB behind the leader".
	Problem string
}

// State is how far a node is from serving.
type State int

const (
	// Absent: it is down, has failed, or is cut off from its cluster.
	Absent State = iota
	// CatchingUp: it has joined, and needs nothing but time. It is never hurried, and blames no image.
	CatchingUp
	// Serving: it has joined, and has caught up.
	Serving
)

// Quorum is some nodes of which a number have to stay. Its words complete
// "only 1 of the other 2 voters is healthy".
type Quorum struct {
	One, Many string // "voter" and "voters"
	Are       string // "healthy"
	// Nodes lists the ids of all that belong to it, and Ready of those that count now.
	Nodes, Ready []string
	Needs        int
}

// Majority returns the fewest that are more than half.
func Majority(of int) int { return of/2 + 1 }
