// Package check finds the hazards that no single plan shows as a change. It
// first gathers facts, and then applies rules that do no I/O of their own.
package check

import (
	"context"
	"fmt"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/terraform"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// Cloud answers what neither the inventory nor a plan knows.
type Cloud interface {
	Identity(ctx context.Context) (account, region string, err error)
	Images(ctx context.Context, ids []string) ([]image.Image, error)
	Volumes(ctx context.Context, ids []string) ([]inventory.Volume, error)
	Protection(ctx context.Context, id string) (termination, stop bool, err error)
	InstanceTypes(ctx context.Context, names []string) (map[string]inventory.InstanceType, error)
	SubnetZones(ctx context.Context, ids []string) (map[string]string, error)
	ElasticIPs(ctx context.Context, addresses []string) (map[string]string, error)
	ProductCodes(ctx context.Context, volumeID string) ([]string, error)
	EnforcesAllowedAMIs(ctx context.Context) (bool, error)
	UserData(ctx context.Context, instanceID string) ([]byte, error)
	TemplateUserData(ctx context.Context, t guard.Template) ([]byte, error)
}

// Terraform describes a fleet's directory.
type Terraform interface {
	Backend() (terraform.Backend, error)
	Source() (*source.Module, error)
	ApplyLine() string
}

// Rights asks AWS whether a run may do what it would.
type Rights interface {
	Try(ctx context.Context, req dryrun.Request) ([]guard.Finding, error)
}

// Inspector inspects one fleet. It changes nothing.
type Inspector struct {
	settings  config.Fleet
	cloud     Cloud
	terraform Terraform
	rights    Rights
}

var _ port.Inspector = (*Inspector)(nil)

// New returns the inspector of a fleet.
func New(settings config.Fleet, cloud Cloud, tf Terraform, rights Rights) *Inspector {
	return &Inspector{settings: settings, cloud: cloud, terraform: tf, rights: rights}
}

// Inspect returns every finding, the errors first.
func (i *Inspector) Inspect(ctx context.Context, in port.Inspection) ([]guard.Finding, error) {
	f, err := i.gather(ctx, in)
	if err != nil {
		return nil, fmt.Errorf("checking fleet %s: %w", i.settings.Name, err)
	}
	return f.judge(), nil
}
