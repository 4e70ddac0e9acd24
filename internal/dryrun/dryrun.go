// Package dryrun asks AWS, before a run's first change, whether the run may do
// each thing that it will do. It first gathers the answers, and then judges them
// without I/O.
package dryrun

import (
	"context"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
)

// Request is what a run would do.
type Request struct {
	Members []Member
	// Swaps lists the volumes of Members that a restore would put others in the place of.
	Swaps   []journal.Swap
	Account string
	// Report says that no run follows, so the credentials may well be read-only.
	Report bool
}

// Member is one that would be replaced.
type Member struct {
	inventory.Member
	// Next is its new instance, or nil if Terraform could not plan one.
	Next *guard.Object
	// Image is what to try the launch with. It has no ID if none can be launched.
	Image image.Image
	// OwnCredentials says that its provider block does not act as rotatord does.
	OwnCredentials bool
}

// Trier tries the rights of one fleet.
type Trier struct {
	settings config.Fleet
	cloud    Cloud
}

// New returns the Trier of a fleet.
func New(settings config.Fleet, cloud Cloud) *Trier { return &Trier{settings: settings, cloud: cloud} }

// Try returns a finding for each thing that would fail.
func (t *Trier) Try(ctx context.Context, req Request) ([]guard.Finding, error) {
	f, err := t.gather(ctx, req)
	if err != nil {
		return nil, err
	}
	return f.judge(), nil
}
