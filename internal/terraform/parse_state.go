package terraform

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

const stateVersion = 4

type stateResource struct {
	Module    string `json:"module"`
	Mode      string `json:"mode"`
	Type      string `json:"type"`
	Name      string `json:"name"`
	Provider  string `json:"provider"`
	Instances []struct {
		Key     json.RawMessage `json:"index_key"`
		Status  string          `json:"status"`
		Deposed string          `json:"deposed"`
		// Provider is set where OpenTofu gives each instance its own.
		Provider   string          `json:"provider"`
		Attributes json.RawMessage `json:"attributes"`
	} `json:"instances"`
}

// ParseState reads the output of `state pull`. No output is an empty state.
func ParseState(src []byte) (inventory.State, error) {
	if len(bytes.TrimSpace(src)) == 0 {
		return inventory.State{}, nil
	}
	var file struct {
		Version   int             `json:"version"`
		Lineage   string          `json:"lineage"`
		Serial    uint64          `json:"serial"`
		Resources []stateResource `json:"resources"`
	}
	if err := json.Unmarshal(src, &file); err != nil {
		return inventory.State{}, unreadable("state", err)
	}
	if file.Version != stateVersion {
		return inventory.State{}, fmt.Errorf("the Terraform state has format version %d, and rotatord reads only version %d", file.Version, stateVersion)
	}
	state := inventory.State{Lineage: file.Lineage, Serial: file.Serial}
	for _, resource := range file.Resources {
		if resource.Mode == "managed" && isKnownType(resource.Type) {
			if err := resource.addTo(&state); err != nil {
				return inventory.State{}, unreadable("state", err)
			}
		}
	}
	return state, nil
}

func isKnownType(name string) bool {
	return name == guard.InstanceType || name == guard.VolumeType || name == guard.AttachmentType
}

func (r stateResource) addTo(state *inventory.State) error {
	base := strings.TrimPrefix(r.Module+"."+r.Type+"."+r.Name, ".")
	for _, object := range r.Instances {
		var a struct {
			ID         string `json:"id"`
			ARN        string `json:"arn"`
			AMI        string `json:"ami"`
			Zone       string `json:"availability_zone"`
			PrivateIP  string `json:"private_ip"`
			InstanceID string `json:"instance_id"`
			VolumeID   string `json:"volume_id"`
			Device     string `json:"device_name"`
		}
		if err := json.Unmarshal(object.Attributes, &a); err != nil {
			return err
		}
		address := base + IndexSuffix(object.Key)
		switch {
		case r.Type == guard.InstanceType:
			state.Instances = append(state.Instances, inventory.StateInstance{
				Address: address, ID: a.ID, AMI: a.AMI, Zone: a.Zone, PrivateIP: a.PrivateIP, ARN: a.ARN,
				Provider: cmp.Or(object.Provider, r.Provider),
				Tainted:  object.Status == "tainted", Deposed: object.Deposed != "",
			})
		case object.Deposed != "":
			// Its address belongs to its successor.
		case r.Type == guard.VolumeType:
			state.Volumes = append(state.Volumes, inventory.StateVolume{Address: address, ID: a.ID})
		default:
			state.Attachments = append(state.Attachments, inventory.Attachment{
				Address: address, VolumeID: a.VolumeID, InstanceID: a.InstanceID, Device: a.Device,
			})
		}
	}
	return nil
}

// IndexSuffix writes a key exactly as Terraform does, since addresses from the
// state are compared with those in plans.
func IndexSuffix(raw json.RawMessage) string {
	if isNull(raw) {
		return ""
	}
	var key string
	if json.Unmarshal(raw, &key) != nil {
		return "[" + string(raw) + "]"
	}
	var b strings.Builder
	for i, c := range key {
		switch escape := strings.IndexRune("\n\r\t\"\\", c); {
		case escape >= 0:
			b.WriteString(`\` + `nrt"\`[escape:escape+1])
		case (c == '$' || c == '%') && strings.HasPrefix(key[i+1:], "{"):
			b.WriteString(string(c) + string(c))
		case unicode.IsPrint(c):
			b.WriteRune(c)
		case c <= 0xffff:
			fmt.Fprintf(&b, `\u%04x`, c)
		default:
			fmt.Fprintf(&b, `\U%08x`, c)
		}
	}
	return `["` + b.String() + `"]`
}

func isNull(raw json.RawMessage) bool { return len(raw) == 0 || string(raw) == "null" }

// unreadable words a decoding error without any of the text, which is secret.
func unreadable(what string, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("the Terraform %s is not valid JSON at byte %d", what, syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the Terraform %s has an unexpected kind of value at %q", what, mismatch.Field)
	}
	return fmt.Errorf("cannot read the Terraform %s: %w", what, err)
}
