// Package image finds the AMI that a fleet should run.
package image

import (
	"path"
	"slices"
	"strings"
	"time"
)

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
	// Disallowed says that it fails the account's criteria for Allowed AMIs, which may only be audited.
	Disallowed bool `json:"-"`
	// ForTypes and NotForTypes are patterns of instance types, in which * stands for anything.
	ForTypes    []string `json:"-"`
	NotForTypes []string `json:"-"`
}

// Supports reports whether EC2 would launch the image on a type of instance.
func (i Image) Supports(instanceType string) bool {
	matches := func(pattern string) bool {
		ok, _ := path.Match(pattern, instanceType) // EC2 allows none of the characters that make a bad pattern
		return ok
	}
	return !slices.ContainsFunc(i.NotForTypes, matches) && (len(i.ForTypes) == 0 || slices.ContainsFunc(i.ForTypes, matches))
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

// Blind reports whether the image block leads to no image at all, not even to one that does not qualify.
func (c Choice) Blind() bool {
	return c.Image.ID == "" && !slices.ContainsFunc(c.PassedOver, func(p PassedOver) bool { return !strings.HasPrefix(p.Reason, invisible) })
}

// PassedOver is an image that was not chosen.
type PassedOver struct {
	ID     string `json:"id"`
	Reason string `json:"reason"` // such as "is 3h old, and min_age is 24h"
}
