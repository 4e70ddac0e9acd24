// Package guard judges Terraform plans. Plans and members go in, findings come
// out, and nothing here does any I/O.
package guard

import (
	"slices"
	"strings"
)

// Plan is what rotatord keeps of Terraform's plan JSON. It shows no secrets:
// attribute names, the values of a few known attributes, and texts that are concealed.
type Plan struct {
	// Changes leaves out data sources, and resources that neither change, move nor get imported.
	Changes []Change
	// Outputs names the root outputs that change.
	Outputs []string
	// Deferred names the data sources that are read only during the apply.
	Deferred []string
	// Variables holds the values of the root variables, as the plan writes them.
	Variables Secret
	// Handle is how the Terraform that saved the plan finds it again. A rehearsal has none.
	Handle string
}

// Action is what a plan does to a resource.
type Action string

const (
	NoOp    Action = "no-op" // only with a move or an import
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
	Forget  Action = "forget"
)

// Change is one resource instance in a plan. The fields that have JSON names
// are enough to recognise it in a later plan, and `plan --json` prints them.
type Change struct {
	Address string `json:"address"`
	Type    string `json:"type"`
	Action  Action `json:"action"`
	// Attrs names, in order, the top-level attributes that change or become unknown.
	Attrs []string `json:"attrs,omitempty"`
	// Unknown names those of Attrs that are at least partly known only after the apply.
	Unknown []string `json:"unknown,omitempty"`
	// Triggered marks a replacement that replace_triggered_by causes.
	Triggered bool `json:"triggered,omitempty"`

	ForcedBy    []string `json:"-"` // top-level attributes that force the replacement
	CreateFirst bool     `json:"-"` // create_before_destroy
	Deposed     bool     `json:"-"`
	MovedFrom   string   `json:"-"`
	Importing   bool     `json:"-"`
	Mentions    []string `json:"-"` // the ids of the volumes that occur anywhere in its new values
	Before      Object   `json:"-"`
	After       Object   `json:"-"`
}

// Object holds the attributes that rotatord reads of an instance, a volume
// or an attachment. An unknown value is empty.
type Object struct {
	ID   string
	Zone string

	// Of an instance.
	AMI          string
	InstanceType string
	Subnet       string
	PrivateIP    string
	Interfaces   []string          // ids of network interfaces made beforehand
	Tags         map[string]string // tags_all, as far as it is known
	RootSizeGiB  int
	InlineDisks  []string // devices of ebs_block_device blocks
	NoDevices    []string // devices that an ephemeral_block_device block suppresses
	OtherIPs     []string // secondary and IPv6 addresses
	Templated    bool     // a launch template supplies settings that the plan does not show
	Template     Template // which one, if that is known
	NoTerminate  bool     // disable_api_termination
	NoStop       bool     // disable_api_stop
	UserData     Secret   // user_data or user_data_base64; version 5 of the provider gives a digest of the first
	Launch       Launch   // the rest of what RunInstances is told; only of an instance to come

	// Of an attachment.
	InstanceID string
	VolumeID   string
	Device     string

	// Of an Elastic IP or its association.
	PublicIP string
	// Of an attachment of a network interface.
	InterfaceID string

	// Of a target group attachment: an instance's id or address.
	Target string
}

// Template names a launch template by ID or by Name.
type Template struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Version string `json:"version"`
}

// IsNetworking reports whether a type of resource gives an instance an Elastic IP or an interface.
func IsNetworking(resourceType string) bool {
	return slices.Contains([]string{"aws_eip", "aws_eip_association", "aws_network_interface", "aws_network_interface_attachment"}, resourceType)
}

// IsRegistration reports whether a type of resource puts a target into a target group.
func IsRegistration(resourceType string) bool {
	return resourceType == "aws_lb_target_group_attachment" || resourceType == "aws_alb_target_group_attachment"
}

// The resource types that the guard tells apart.
const (
	InstanceType   = "aws_instance"
	VolumeType     = "aws_ebs_volume"
	AttachmentType = "aws_volume_attachment"
)

// Creates reports whether the change makes a new object.
func (c Change) Creates() bool { return c.Action == Create || c.Action == Replace }

// Destroys reports whether the change ends an object.
func (c Change) Destroys() bool { return c.Action == Delete || c.Action == Replace }

// Find returns the change of the current object at an address.
func (p Plan) Find(address string) (Change, bool) {
	for _, c := range p.Changes {
		if c.Address == address && !c.Deposed {
			return c, true
		}
	}
	return Change{}, false
}

// PlanError is a plan that Terraform itself rejected.
type PlanError struct{ Diagnostics []Diagnostic }

// Diagnostic is one error that Terraform reported.
type Diagnostic struct {
	Summary string
	Detail  string
	Address string
	File    string
	Line    int
}

func (e *PlanError) Error() string {
	lines := make([]string, len(e.Diagnostics))
	for i, d := range e.Diagnostics {
		lines[i] = strings.TrimSuffix(d.Summary+": "+d.Detail, ": ")
	}
	return "terraform plan failed: " + strings.Join(lines, "; ")
}
