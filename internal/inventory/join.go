package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// Describer lists instances by id, leaving out those that EC2 does not know.
type Describer interface {
	Instances(ctx context.Context, ids []string) ([]Instance, error)
}

// Take finds the members that the patterns name in a state, and asks EC2 about
// them, about parked instances, and about the ids in also.
func Take(ctx context.Context, state State, patterns Patterns, ec2 Describer, also ...string) (Fleet, error) {
	fleet := Fleet{State: state, Members: members(state, patterns), Live: map[string]Instance{}}

	ids := slices.Clone(also)
	for _, m := range fleet.Members {
		ids = append(ids, m.Instance.ID)
	}
	for _, in := range state.Instances {
		if strings.HasPrefix(in.Address, ParkedResource+"[") {
			ids = append(ids, in.ID)
		}
	}
	slices.Sort(ids)
	live, err := ec2.Instances(ctx, slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" }))
	if err != nil {
		return Fleet{}, fmt.Errorf("describing the members: %w", err)
	}
	for _, in := range live {
		fleet.Live[in.ID] = in
	}
	for i, m := range fleet.Members {
		if in, ok := fleet.Live[m.Instance.ID]; ok {
			// EC2 may have forgotten where a terminated instance was.
			in.Zone = cmp.Or(in.Zone, m.Instance.Zone)
			fleet.Members[i].Instance = in
		}
	}
	return fleet, nil
}

// members pairs attachments with instances by id. Addresses would mislead: an
// attachment may sit in another module, or count in another order.
func members(state State, patterns Patterns) []Member {
	attached := map[string][]Attachment{}
	for _, a := range state.Attachments {
		attached[a.InstanceID] = append(attached[a.InstanceID], a)
	}
	var all []Member
	for _, in := range state.Instances {
		key, ok := patterns.Key(in.Address)
		if !ok || in.Deposed {
			continue
		}
		attachments := attached[in.ID]
		slices.SortFunc(attachments, func(a, b Attachment) int { return cmp.Compare(a.Device, b.Device) })
		all = append(all, Member{
			Key: key, Address: in.Address, Provider: in.Provider, ARN: in.ARN, Tainted: in.Tainted,
			Instance:    Instance{ID: in.ID, AMI: in.AMI, Zone: in.Zone},
			Attachments: attachments,
		})
	}
	slices.SortStableFunc(all, func(a, b Member) int { return CompareKeys(a.Key, b.Key) })
	return all
}

// Member returns the member with a key.
func (f Fleet) Member(key string) (Member, bool) {
	i, ok := slices.BinarySearchFunc(f.Members, key, func(m Member, key string) int { return CompareKeys(m.Key, key) })
	if !ok {
		return Member{}, false
	}
	return f.Members[i], true
}

// At returns the current instance at an address.
func (s State) At(address string) (StateInstance, bool) {
	for _, in := range s.Instances {
		if in.Address == address && !in.Deposed {
			return in, true
		}
	}
	return StateInstance{}, false
}

// Holds reports whether a volume is attached to the instance and usable.
func (i Instance) Holds(volumeID string) bool {
	return slices.ContainsFunc(i.Disks, func(d Disk) bool { return d.VolumeID == volumeID && d.Status == Attached })
}

// VolumeIDs returns the volumes of some attachments.
func VolumeIDs(attachments []Attachment) []string {
	ids := make([]string, len(attachments))
	for i, a := range attachments {
		ids[i] = a.VolumeID
	}
	return ids
}

// CompareKeys orders keys as people do: db-2 comes before db-10.
func CompareKeys(a, b string) int {
	for x, y := a, b; x != "" || y != ""; {
		p, q := leadingToken(x), leadingToken(y)
		x, y = x[len(p):], y[len(q):]
		if p != "" && q != "" && isDigit(p[0]) && isDigit(q[0]) {
			p, q = strings.TrimLeft(p, "0"), strings.TrimLeft(q, "0")
			if len(p) != len(q) {
				return cmp.Compare(len(p), len(q))
			}
		}
		if p != q {
			return cmp.Compare(p, q)
		}
	}
	return cmp.Compare(a, b)
}

// leadingToken returns a run of digits, or else one byte.
func leadingToken(s string) string {
	n := 0
	for n < len(s) && isDigit(s[n]) {
		n++
	}
	return s[:min(len(s), max(n, 1))]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// SameDevice reports whether two names are one device to EC2, as sdf,
// /dev/sdf and xvdf are.
func SameDevice(a, b string) bool { return deviceLetters(a) == deviceLetters(b) }

func deviceLetters(name string) string {
	name = strings.TrimPrefix(name, "/dev/")
	if letters, ok := strings.CutPrefix(name, "xvd"); ok {
		return letters
	}
	return strings.TrimPrefix(name, "sd")
}
