package guard

// Launch is what RunInstances is told besides what an Object holds, and what the
// provider sets afterwards. It leaves out user data, which may hold secrets.
// What is unset or unknown is empty.
type Launch struct {
	Profile    string // the name of an instance profile
	KeyName    string
	Groups     []string // security groups: ids, or names in a default VPC
	Interfaces []Interface
	PublicIP   *bool

	// DefaultTags are the provider's, as far as the instance's own do not hide them. Disks get them too.
	DefaultTags map[string]string
	VolumeTags  map[string]string
	Disks       []Disk
	LocalDisks  []LocalDisk

	Metadata     Metadata
	Placement    Placement
	Reservation  Reservation
	EBSOptimized bool

	// The provider sets these with a call of their own, once the instance runs.
	Monitoring        bool
	ShutdownBehavior  string
	NoSourceDestCheck bool

	// Unknown names arguments that are set, and known only after the apply. A plan
	// shows most unset arguments as unknown too, so it tells this of just a few.
	Unknown []string
}

// Interface is a network interface made beforehand.
type Interface struct {
	ID           string
	Device, Card int32
}

// Disk is an EBS volume that comes with an instance.
type Disk struct {
	Device                    string // empty for the root, which the image names
	Type, Snapshot, Key       string
	SizeGiB, IOPS, Throughput int32
	Encrypted                 bool
	DeleteOnTermination       bool
	Tags                      map[string]string // the provider sets them after the launch
}

// LocalDisk maps an instance store volume to a device.
type LocalDisk struct{ Device, Name string }

// Metadata holds the options of the instance metadata service.
type Metadata struct {
	Endpoint, Tokens, IPv6, Tags string
	HopLimit                     int32
}

// Placement says where an instance runs within its zone.
type Placement struct {
	Group, GroupID, Tenancy, Host, HostGroup string
	Partition                                int32
}

// Reservation says which capacity reservation an instance takes.
type Reservation struct{ Preference, ID, Group string }
