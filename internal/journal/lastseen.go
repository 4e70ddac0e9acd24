package journal

import "time"

// LastSeen is what was last seen of a fleet, so that an idle tick needs no Terraform.
type LastSeen struct {
	// Checked is when a run last found out whether there was work to do.
	Checked time.Time `json:"checked,omitzero"`
	// Succeeded is when a run last ended with nobody behind.
	Succeeded time.Time `json:"succeeded,omitzero"`
	// Settled says that no rotation is open. Without it, a missing journal may be a lost one.
	Settled bool `json:"settled,omitempty"`
	// Newest is what discovery found, and Values what tfvars held.
	Newest  string       `json:"newest,omitempty"`
	Values  Values       `json:"values,omitzero"`
	Members []SeenMember `json:"members,omitempty"`
	Trail   *Trail       `json:"trail,omitempty"`
	// Notices is what EC2 had scheduled for the members at the last tick.
	Notices []Notice `json:"scheduled_events,omitempty"`
}

// Notice is an event that EC2 has scheduled for a member's instance.
type Notice struct {
	Member   string `json:"member"`
	Instance string `json:"instance_id"`
	// Code is EC2's, such as instance-retirement or system-reboot.
	Code      string    `json:"code"`
	NotBefore time.Time `json:"not_before"`
}

// Trail is a second copy of what it takes to roll the open rotation back, should its journal be lost.
type Trail struct {
	Entry Entry  `json:"entry"`
	Batch []Move `json:"batch,omitempty"`
}

// SeenMember is a member as it was last seen.
type SeenMember struct {
	Key        string    `json:"key"`
	Address    string    `json:"address,omitempty"`
	InstanceID string    `json:"instance_id"`
	AMI        string    `json:"ami"`
	AMICreated time.Time `json:"ami_created,omitzero"`
	Behind     bool      `json:"behind,omitempty"`
	VolumeIDs  []string  `json:"volume_ids,omitempty"`
	// Addresses lists those that its cluster may know it by.
	Addresses []string `json:"addresses,omitempty"`
}
