// Package server runs real database servers on loopback, as the members of a
// fleet would. Each service has a package that implements Cluster.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
)

// Addresses holds members' addresses by key.
type Addresses map[string]string

// Machine is an instance that runs and holds its member's volume.
type Machine struct {
	Key, Address string
	// Volume is the folder that outlives the instance. It is empty at the first boot.
	Volume string
	// Peers has the address at which each member was last booted, this one too. At the first boot it has all of them.
	Peers Addresses
}

// Server is the service's program on one machine.
type Server interface {
	// Stop shuts it down as a machine that powers off does, and Kill ends it at once. Both wait until it is gone.
	Stop()
	Kill()
}

// Cluster is one cluster of a service, on its usual ports, with a client of its
// own that shares no code with the product. Each method that takes addresses
// gets those of all members, of which some may be down.
type Cluster interface {
	// Kind is the label of its service block.
	Kind() string
	// Boot starts a member's server, and does not wait for it.
	Boot(Machine) (Server, error)
	// Form makes a cluster of members that have just booted for the first time, and waits until it is whole.
	Form(ctx context.Context, at Addresses) error
	// Whole says what keeps any member from serving, or from being known by its present address.
	Whole(ctx context.Context, at Addresses) error
	// Leader returns the key of the member that leads, as the servers that are up see it.
	Leader(ctx context.Context, at Addresses) (string, error)
	// Settings returns the cluster's own settings, less addresses and whatever else a rotation may change for good.
	Settings(ctx context.Context, at Addresses) (string, error)
	// Write makes one short attempt to store a number. Nil means that the cluster has promised to keep it.
	// One number may be written several times.
	Write(ctx context.Context, at Addresses, n int) error
	// Read returns the numbers that the member at an address holds itself.
	Read(ctx context.Context, address string) ([]int, error)
	io.Closer
}

// Range is a /16 inside loopback that no other test on this machine uses, so that all can have the usual ports.
type Range struct {
	second int
	io.Closer
}

// NewRange claims a range until it is closed, or this process ends.
func NewRange() (Range, error) {
	for second := 42; second < 250; second++ {
		if claim, err := net.Listen("tcp", fmt.Sprintf("127.%d.255.254:4242", second)); err == nil {
			return Range{second, claim}, nil
		}
	}
	return Range{}, errors.New("no range inside 127.0.0.0/8 is free; the live tests need Linux, where all of it is loopback")
}

// CIDR returns the range, such as 127.42.0.0/16.
func (r Range) CIDR() string { return fmt.Sprintf("127.%d.0.0/16", r.second) }

// Address returns one of 250 addresses that no subnet of the lab hands out.
func (r Range) Address(n int) string { return fmt.Sprintf("127.%d.255.%d", r.second, n) }
