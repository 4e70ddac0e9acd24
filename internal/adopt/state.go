package adopt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/terraform"
)

// State is what adoption reads of a Terraform state.
type State struct {
	resources []resource
}

// resource is one instance of a managed aws_instance, aws_ebs_volume or aws_volume_attachment.
type resource struct {
	module     string // such as module.db["a"]; empty in the root
	kind, name string
	index      string // such as [0] or ["a"]; empty without count and for_each
	provider   string
	unsettled  bool // tainted or deposed
	attributes
}

type attributes struct {
	ID         string      `json:"id"`
	ARN        string      `json:"arn"`
	AMI        string      `json:"ami"`
	Zone       string      `json:"availability_zone"`
	Subnet     string      `json:"subnet_id"`
	Lifecycle  string      `json:"instance_lifecycle"`
	Disks      []stateDisk `json:"ebs_block_device"` // every EBS mapping but the root, however it was made
	VolumeID   string      `json:"volume_id"`
	InstanceID string      `json:"instance_id"`
}

type stateDisk struct {
	Device              string `json:"device_name"`
	VolumeID            string `json:"volume_id"`
	Size                int    `json:"volume_size"`
	Type                string `json:"volume_type"`
	DeleteOnTermination bool   `json:"delete_on_termination"`
}

// ParseState reads the output of `terraform state pull`.
func ParseState(src []byte) (State, error) {
	if len(bytes.TrimSpace(src)) == 0 {
		return State{}, nil
	}
	var raw struct {
		Version   int
		Resources []struct {
			Module, Mode, Type, Name, Provider string
			Instances                          []struct {
				Key             json.RawMessage `json:"index_key"`
				Status, Deposed string
				Attributes      json.RawMessage
			}
		}
	}
	if err := json.Unmarshal(src, &raw); err != nil {
		return State{}, fmt.Errorf("reading the Terraform state: %w", err)
	}
	if raw.Version != 4 {
		return State{}, fmt.Errorf("the Terraform state has format version %d, and only version 4 can be read", raw.Version)
	}
	var state State
	for _, r := range raw.Resources {
		if r.Mode != "managed" || !holdsData(r.Type) {
			continue
		}
		for _, i := range r.Instances {
			next := resource{
				module: r.Module, kind: r.Type, name: r.Name, index: terraform.IndexSuffix(i.Key),
				provider: r.Provider, unsettled: i.Status == "tainted" || i.Deposed != "",
			}
			if err := json.Unmarshal(i.Attributes, &next.attributes); err != nil {
				return State{}, fmt.Errorf("reading %s in the Terraform state: %w", next.address(), err)
			}
			state.resources = append(state.resources, next)
		}
	}
	return state, nil
}

func holdsData(resourceType string) bool {
	return resourceType == guard.InstanceType || resourceType == guard.VolumeType || resourceType == guard.AttachmentType
}

type priorModule struct {
	Resources []struct {
		Mode, Type string
		Values     json.RawMessage
	}
	Children []priorModule `json:"child_modules"`
}

// Refreshed returns the state with the values that a plan read from AWS, given
// that plan's JSON. The saved ones are as old as the last apply.
func (s State) Refreshed(plan []byte) (State, error) {
	var raw struct {
		Prior struct {
			Values struct {
				Root priorModule `json:"root_module"`
			}
		} `json:"prior_state"`
	}
	if err := json.Unmarshal(plan, &raw); err != nil {
		return State{}, fmt.Errorf("reading the plan: %w", err)
	}
	live := map[string]attributes{}
	for modules := []priorModule{raw.Prior.Values.Root}; len(modules) > 0; modules = slices.Concat(modules[1:], modules[0].Children) {
		for _, r := range modules[0].Resources {
			if r.Mode != "managed" || r.Type != guard.InstanceType {
				continue
			}
			var a attributes
			if err := json.Unmarshal(r.Values, &a); err != nil {
				return State{}, fmt.Errorf("reading an instance in the plan: %w", err)
			}
			live[a.ID] = a
		}
	}
	fresh := State{slices.Clone(s.resources)}
	for i, r := range fresh.resources {
		if a, found := live[r.ID]; found {
			fresh.resources[i].attributes = a
		}
	}
	return fresh, nil
}

func (s State) all(kind string) []resource {
	return slices.DeleteFunc(slices.Clone(s.resources), func(r resource) bool { return r.kind != kind })
}

// beside returns the address of something else in the resource's module instance.
func (r resource) beside(local string) string {
	return strings.TrimPrefix(r.module+"."+local, ".")
}

func (r resource) address() string { return r.beside(r.kind + "." + r.name + r.index) }

// key returns the resource's own index without its brackets and quotes.
func (r resource) key() string {
	steps, _ := parseAddress("x.y" + r.index)
	return steps[0].key
}

func (r resource) region() string {
	if parts := strings.Split(r.ARN, ":"); len(parts) > 3 {
		return parts[3]
	}
	return ""
}
