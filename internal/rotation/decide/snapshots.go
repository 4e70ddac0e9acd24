package decide

import "time"

// Set is the snapshots of one member in one rotation, as they are listed.
type Set struct {
	Member   string    `json:"member"`
	Rotation string    `json:"rotation"`
	Taken    time.Time `json:"taken"`
	// SizeGiB is that of the volumes together.
	SizeGiB int `json:"size_gib"`
	// State is completed if the set can be restored. Otherwise it is pending, archived or incomplete.
	State     string        `json:"state"`
	Snapshots []SetSnapshot `json:"snapshots"`
}

// SetSnapshot is a snapshot in a Set.
type SetSnapshot struct {
	ID       string `json:"id"`
	VolumeID string `json:"volume_id"`
	Device   string `json:"device"`
	SizeGiB  int    `json:"size_gib"`
	State    string `json:"state"`
}
