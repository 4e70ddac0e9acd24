// Package image finds the AMI that a fleet should run.
package image

import "time"

// Image is an AMI as EC2 describes it.
type Image struct {
	ID           string    `json:"id"`
	Name         string    `json:"name,omitempty"`
	Created      time.Time `json:"created,omitzero"`
	Deprecated   time.Time `json:"-"` // zero: no date is set
	State        string    `json:"-"`
	Architecture string    `json:"-"`
	BootMode     string    `json:"-"` // "", "legacy-bios", "uefi" or "uefi-preferred"
	RootDevice   string    `json:"-"`
	RootSizeGiB  int       `json:"-"`
	Devices      []string  `json:"-"` // EBS disks that it brings besides the root
}

// Available is the State of an image that can be launched.
const Available = "available"

// Choice is the result of looking for a target.
type Choice struct {
	// Image has no ID if nothing qualifies.
	Image Image
	// PassedOver lists the newer images that do not qualify, newest first.
	PassedOver []PassedOver
}

// PassedOver is an image that was not chosen.
type PassedOver struct {
	ID     string `json:"id"`
	Reason string `json:"reason"` // such as "is 3h old, and min_age is 24h"
}
