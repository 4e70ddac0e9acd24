package terraform

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/rotatord/rotatord/internal/guard"
)

type interfaceBlock struct {
	ID string `json:"network_interface_id"`
}

// parseObject reads one side of a change. A plan leaves unknown values out,
// or writes null in their place.
func parseObject(src json.RawMessage) (guard.Object, error) {
	if isNull(src) {
		return guard.Object{}, nil
	}
	var a struct {
		ID           string             `json:"id"`
		Zone         string             `json:"availability_zone"`
		AMI          string             `json:"ami"`
		InstanceType string             `json:"instance_type"`
		Subnet       string             `json:"subnet_id"`
		PrivateIP    string             `json:"private_ip"`
		SecondaryIPs []string           `json:"secondary_private_ips"`
		IPv6         []string           `json:"ipv6_addresses"`
		Interfaces   []interfaceBlock   `json:"network_interface"`
		Primary      []interfaceBlock   `json:"primary_network_interface"`
		Tags         map[string]*string `json:"tags"`
		TagsAll      map[string]*string `json:"tags_all"`
		Templates    []guard.Template   `json:"launch_template"`
		NoTerminate  bool               `json:"disable_api_termination"`
		NoStop       bool               `json:"disable_api_stop"`
		UserData     string             `json:"user_data"`
		Encoded      string             `json:"user_data_base64"`
		Root         []struct {
			Size int `json:"volume_size"`
		} `json:"root_block_device"`
		Inline []struct {
			Device string `json:"device_name"`
		} `json:"ebs_block_device"`
		Ephemeral []struct {
			Device   string `json:"device_name"`
			NoDevice bool   `json:"no_device"`
		} `json:"ephemeral_block_device"`

		InstanceID string `json:"instance_id"`
		VolumeID   string `json:"volume_id"`
		Device     string `json:"device_name"`
		Target     string `json:"target_id"`
	}
	if err := json.Unmarshal(src, &a); err != nil {
		return guard.Object{}, err
	}
	o := guard.Object{
		ID: a.ID, Zone: a.Zone, AMI: a.AMI, InstanceType: a.InstanceType, Subnet: a.Subnet, PrivateIP: a.PrivateIP,
		OtherIPs: slices.Concat(a.SecondaryIPs, a.IPv6), Templated: len(a.Templates) > 0,
		NoTerminate: a.NoTerminate, NoStop: a.NoStop, UserData: guard.Conceal(cmp.Or(a.Encoded, a.UserData)),
		InstanceID: a.InstanceID, VolumeID: a.VolumeID, Device: a.Device, Target: a.Target,
	}
	for _, t := range a.Templates {
		o.Template = t
	}
	for _, nic := range slices.Concat(a.Primary, a.Interfaces) {
		if nic.ID != "" && !slices.Contains(o.Interfaces, nic.ID) {
			o.Interfaces = append(o.Interfaces, nic.ID)
		}
	}
	// tags_all adds the provider's default tags, but may be unknown while tags is known.
	for _, tags := range []map[string]*string{a.Tags, a.TagsAll} {
		for name, value := range tags {
			if value == nil {
				continue
			}
			if o.Tags == nil {
				o.Tags = map[string]string{}
			}
			o.Tags[name] = *value
		}
	}
	for _, root := range a.Root {
		o.RootSizeGiB = root.Size
	}
	for _, disk := range a.Inline {
		o.InlineDisks = append(o.InlineDisks, disk.Device)
	}
	for _, disk := range a.Ephemeral {
		if disk.NoDevice {
			o.NoDevices = append(o.NoDevices, disk.Device)
		}
	}
	return o, nil
}

// parseNetworking reads an Elastic IP, an interface, or what ties one to an
// instance. They use the names of an instance's arguments for other kinds of value.
func parseNetworking(src json.RawMessage) (guard.Object, error) {
	if isNull(src) {
		return guard.Object{}, nil
	}
	var a struct {
		ID          string `json:"id"`
		PublicIP    string `json:"public_ip"`
		InterfaceID string `json:"network_interface_id"`
	}
	err := json.Unmarshal(src, &a)
	return guard.Object{ID: a.ID, PublicIP: a.PublicIP, InterfaceID: a.InterfaceID}, err
}
