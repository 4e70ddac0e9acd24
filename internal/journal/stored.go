package journal

import (
	"encoding/json"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// What a record holds of other packages' types is spelled out here, so that no
// change over there can alter the stored format.

// Values is what the two variables hold.
type Values struct {
	New  string            `json:"new"`
	Pins map[string]string `json:"pins,omitempty"`
}

// Equal reports whether a variable file holds these values.
func (v Values) Equal(file tfvars.Values) bool { return file.Equal(tfvars.Values(v)) }

// Changes keeps of each planned change what recognises it in a later plan.
type Changes []guard.Change

type change struct {
	Address   string   `json:"address"`
	Type      string   `json:"type"`
	Action    string   `json:"action"`
	Attrs     []string `json:"attrs,omitempty"`
	Unknown   []string `json:"unknown,omitempty"`
	Triggered bool     `json:"triggered,omitempty"`
}

// MarshalJSON writes the stored form.
func (all Changes) MarshalJSON() ([]byte, error) {
	return json.Marshal(slice.Map(all, func(c guard.Change) change {
		return change{c.Address, c.Type, string(c.Action), c.Attrs, c.Unknown, c.Triggered}
	}))
}

// UnmarshalJSON reads the stored form.
func (all *Changes) UnmarshalJSON(text []byte) (err error) {
	*all, err = readEach(text, func(c change) guard.Change {
		return guard.Change{Address: c.Address, Type: c.Type, Action: guard.Action(c.Action), Attrs: c.Attrs, Unknown: c.Unknown, Triggered: c.Triggered}
	})
	return err
}

// Volumes is a member's data volumes, each with its attachment.
type Volumes []inventory.Attachment

type volume struct {
	Address    string `json:"address"`
	VolumeID   string `json:"volume_id"`
	InstanceID string `json:"instance_id"`
	Device     string `json:"device"`
}

// IDs returns the ids of the volumes.
func (all Volumes) IDs() []string { return inventory.VolumeIDs(all) }

// MarshalJSON writes the stored form.
func (all Volumes) MarshalJSON() ([]byte, error) {
	return json.Marshal(slice.Map(all, func(a inventory.Attachment) volume { return volume(a) }))
}

// UnmarshalJSON reads the stored form.
func (all *Volumes) UnmarshalJSON(text []byte) (err error) {
	*all, err = readEach(text, func(v volume) inventory.Attachment { return inventory.Attachment(v) })
	return err
}

// Registrations is a member's places in target groups.
type Registrations []inventory.Target

type registration struct {
	Group    string `json:"group"`
	ByIP     bool   `json:"by_ip,omitempty"`
	Port     int32  `json:"port,omitempty"`
	ServerID string `json:"server_id,omitempty"`
}

// MarshalJSON writes the stored form.
func (all Registrations) MarshalJSON() ([]byte, error) {
	return json.Marshal(slice.Map(all, func(t inventory.Target) registration { return registration{t.Group, t.ByIP, t.Port, t.ServerID} }))
}

// UnmarshalJSON reads the stored form.
func (all *Registrations) UnmarshalJSON(text []byte) (err error) {
	*all, err = readEach(text, func(r registration) inventory.Target {
		return inventory.Target{Group: r.Group, ByIP: r.ByIP, Port: r.Port, ServerID: r.ServerID}
	})
	return err
}

func readEach[Stored, T any](text []byte, convert func(Stored) T) ([]T, error) {
	var stored []Stored
	err := json.Unmarshal(text, &stored)
	return slice.Map(stored, convert), err
}
