package terraform

import (
	"encoding/json"
	"slices"

	"github.com/rotatord/rotatord/internal/guard"
)

// launchArguments are those of an aws_instance. A plan leaves unknown values out, or writes null in their place.
type launchArguments struct {
	Profile    string   `json:"iam_instance_profile"`
	KeyName    string   `json:"key_name"`
	GroupIDs   []string `json:"vpc_security_group_ids"`
	Groups     []string `json:"security_groups"`
	PublicIP   *bool    `json:"associate_public_ip_address"`
	Interfaces []struct {
		ID     string `json:"network_interface_id"`
		Device int32  `json:"device_index"`
		Card   int32  `json:"network_card_index"`
	} `json:"network_interface"`
	Primary   []interfaceBlock `json:"primary_network_interface"`
	Templates []guard.Template `json:"launch_template"`

	Tags       tagValues   `json:"tags"`
	TagsAll    tagValues   `json:"tags_all"`
	VolumeTags tagValues   `json:"volume_tags"`
	Root       []diskBlock `json:"root_block_device"`
	Inline     []diskBlock `json:"ebs_block_device"`
	Ephemeral  []struct {
		Device string `json:"device_name"`
		Name   string `json:"virtual_name"`
	} `json:"ephemeral_block_device"`

	Metadata []struct {
		Endpoint string `json:"http_endpoint"`
		Tokens   string `json:"http_tokens"`
		IPv6     string `json:"http_protocol_ipv6"`
		Tags     string `json:"instance_metadata_tags"`
		HopLimit int32  `json:"http_put_response_hop_limit"`
	} `json:"metadata_options"`
	Reservation []struct {
		Preference string `json:"capacity_reservation_preference"`
		Target     []struct {
			ID    string `json:"capacity_reservation_id"`
			Group string `json:"capacity_reservation_resource_group_arn"`
		} `json:"capacity_reservation_target"`
	} `json:"capacity_reservation_specification"`
	Group        string `json:"placement_group"`
	GroupID      string `json:"placement_group_id"`
	Partition    int32  `json:"placement_partition_number"`
	Tenancy      string `json:"tenancy"`
	Host         string `json:"host_id"`
	HostGroup    string `json:"host_resource_group_arn"`
	EBSOptimized bool   `json:"ebs_optimized"`

	Monitoring       bool   `json:"monitoring"`
	ShutdownBehavior string `json:"instance_initiated_shutdown_behavior"`
	SourceDestCheck  *bool  `json:"source_dest_check"`
}

type diskBlock struct {
	Device              string    `json:"device_name"`
	Type                string    `json:"volume_type"`
	Snapshot            string    `json:"snapshot_id"`
	Key                 string    `json:"kms_key_id"`
	Size                int32     `json:"volume_size"`
	IOPS                int32     `json:"iops"`
	Throughput          int32     `json:"throughput"`
	Encrypted           bool      `json:"encrypted"`
	DeleteOnTermination bool      `json:"delete_on_termination"`
	Tags                tagValues `json:"tags"`
}

type tagValues map[string]*string

// known returns the tags that have a value, but for those that except has.
func (t tagValues) known(except tagValues) (tags map[string]string) {
	for name, value := range t {
		if _, excepted := except[name]; value == nil || excepted {
			continue
		}
		if tags == nil {
			tags = map[string]string{}
		}
		tags[name] = *value
	}
	return tags
}

// parseLaunch reads the after and after_unknown of an instance that a plan creates.
func parseLaunch(after, unknown json.RawMessage) (guard.Launch, error) {
	var a launchArguments
	var marks map[string]json.RawMessage
	if !isNull(after) {
		if err := json.Unmarshal(after, &a); err != nil {
			return guard.Launch{}, err
		}
	}
	if marksUnknown(unknown) {
		if err := json.Unmarshal(unknown, &marks); err != nil {
			return guard.Launch{}, err
		}
	}
	l := a.launch()
	unknownIf := func(name string, is bool) {
		if is {
			l.Unknown = append(l.Unknown, name)
		}
	}
	unknownIf("tags", marksUnknown(marks["tags"]))
	unknownIf("volume_tags", marksUnknown(marks["volume_tags"]))
	// Of a template's id and name, the one that is not set is unknown.
	unknownIf("launch_template", marksUnknown(marks["launch_template"]) && !slices.ContainsFunc(a.Templates, func(t guard.Template) bool {
		return t.ID+t.Name != "" && t.Version != ""
	}))
	unknownIf("vpc_security_group_ids", slices.Contains(a.GroupIDs, "") || slices.Contains(a.Groups, ""))
	unknownIf("network_interface", slices.ContainsFunc(l.Interfaces, func(i guard.Interface) bool { return i.ID == "" }))

	l.Groups = slices.DeleteFunc(l.Groups, func(group string) bool { return group == "" })
	l.Interfaces = slices.DeleteFunc(l.Interfaces, func(i guard.Interface) bool { return i.ID == "" })
	return l, nil
}

func (a launchArguments) launch() guard.Launch {
	l := guard.Launch{
		Profile: a.Profile, KeyName: a.KeyName, Groups: slices.Concat(a.GroupIDs, a.Groups), PublicIP: a.PublicIP,
		DefaultTags: a.TagsAll.known(a.Tags), VolumeTags: a.VolumeTags.known(nil),
		Placement: guard.Placement{
			Group: a.Group, GroupID: a.GroupID, Partition: a.Partition, Tenancy: a.Tenancy, Host: a.Host, HostGroup: a.HostGroup,
		},
		EBSOptimized: a.EBSOptimized, Monitoring: a.Monitoring, ShutdownBehavior: a.ShutdownBehavior,
	}
	for _, nic := range a.Primary {
		l.Interfaces = append(l.Interfaces, guard.Interface{ID: nic.ID})
	}
	for _, nic := range a.Interfaces {
		l.Interfaces = append(l.Interfaces, guard.Interface(nic))
	}
	// An interface that was made beforehand has this setting itself.
	l.NoSourceDestCheck = a.SourceDestCheck != nil && !*a.SourceDestCheck && len(l.Interfaces) == 0
	for _, d := range a.Inline {
		l.Disks = append(l.Disks, d.disk())
	}
	for _, d := range a.Root {
		d.Device = ""
		l.Disks = append(l.Disks, d.disk())
	}
	for _, d := range a.Ephemeral {
		if d.Name != "" {
			l.LocalDisks = append(l.LocalDisks, guard.LocalDisk(d))
		}
	}
	for _, options := range a.Metadata {
		l.Metadata = guard.Metadata(options)
	}
	for _, r := range a.Reservation {
		l.Reservation.Preference = r.Preference
		for _, target := range r.Target {
			l.Reservation.ID, l.Reservation.Group = target.ID, target.Group
		}
	}
	return l
}

func (d diskBlock) disk() guard.Disk {
	return guard.Disk{
		Device: d.Device, Type: d.Type, Snapshot: d.Snapshot, Key: d.Key, SizeGiB: d.Size, IOPS: d.IOPS, Throughput: d.Throughput,
		Encrypted: d.Encrypted, DeleteOnTermination: d.DeleteOnTermination, Tags: d.Tags.known(nil),
	}
}
