package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/terraform"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// facts is everything that the rules look at.
type facts struct {
	port.Inspection
	settings config.Fleet
	members  []*member

	backend         terraform.Backend
	source          *source.Module
	values          *source.Values
	provisioners    []provisioner
	applyLine       string
	rollOut         func(*member) string // see rollingOut
	shadows         []string
	varsLoaded      bool // a plain plan, or one with var_files, reads the tfvars file
	varsUnpublished bool // git tracks the file, and rotatord does not commit it

	account, region     string
	misplaced           bool // members are elsewhere, so the maps below are empty
	images              map[string]image.Image
	volumes             map[string]*volume
	types               map[string]inventory.InstanceType
	zones               map[string]string // by subnet, as far as they are known
	allocations         map[string]string // of Elastic IPs, by address; nil if EC2 did not say
	allowedAMIsEnforced *bool             // nil unless it matters, and EC2 said
	denied              []guard.Finding   // by the dry runs
}

// member is a member with what the plan, the source and EC2 add to it.
type member struct {
	inventory.Member
	block    *source.Resource // nil if the scan did not find it
	userData string           // of its new instance
	nextAMI  string           // of its new instance; empty if there is no image to move to

	planned     bool         // the rehearsal launches it, so next is known
	was, next   guard.Object // its present instance, and its new one
	createFirst bool

	noTerminate, noStop bool
}

// volume is a data volume.
type volume struct {
	inventory.Volume
	productCodes []string
	codesKnown   bool
}

// judge applies every rule.
func (f *facts) judge() []guard.Finding {
	found := slices.Concat(f.Findings, f.denied, f.placement(), f.variables(), f.rejection(), f.provisioning(), f.mountCheck(), f.shutdown())
	for _, rule := range []func(*member) []guard.Finding{
		f.availableImage, f.allowedImage,
		f.unmanagedDisks, f.doomedVolumes, f.instanceStorage, f.sharedVolumes, f.licensedVolumes,
		f.imageFit, f.typeFit, f.imageDisks, f.oldImage,
		zoneRule(f), f.protection, f.addressClash, f.foreignControl, f.unmanagedNetwork(),
		f.staleCheckout, f.bootFormats(), f.volumeTags,
	} {
		for _, m := range f.members {
			found = append(found, rule(m)...)
		}
	}
	return f.present(slices.Concat(found, fixedVolumes(f), importBlockers(f), f.unprotectedVolumes(), f.surge()))
}

// distinct lists the values that the members have, in order, without the empty one.
func (f *facts) distinct(of func(*member) string) []string {
	var values []string
	for _, m := range f.members {
		if value := of(m); value != "" {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func (f *facts) disposable(device string) bool {
	return hasDevice(f.settings.Terraform.DisposableDevices, device)
}

func hasDevice(devices []string, device string) bool {
	return slices.ContainsFunc(devices, func(d string) bool { return inventory.SameDevice(d, device) })
}

func (m *member) manages(volumeID string) bool {
	return slices.ContainsFunc(m.Attachments, func(a inventory.Attachment) bool { return a.VolumeID == volumeID })
}

// nextType is the type of the member's new instance.
func (m *member) nextType() string { return cmp.Or(m.next.InstanceType, m.Instance.Type) }

// keepsImages reports whether each member is launched again on the AMI that it runs.
func keepsImages(in port.Inspection) bool { return in.Purpose != journal.ToImage }

// holdsData reports whether any member has a data volume.
func (f *facts) holdsData() bool {
	return slices.ContainsFunc(f.members, func(m *member) bool { return len(m.Attachments) > 0 })
}

// accepting is the line of the settings that accepts a finding on the block of an address.
func (f *facts) accepting(name, address string) string {
	return f.settings.Accept.Line(guard.Acceptance{Name: name, Address: inventory.Resource(address)})
}

// fixedAddress names what only one instance can have at a time, if the member has any.
func (m *member) fixedAddress() string {
	switch {
	case len(m.next.Interfaces) > 0:
		return "the network interface " + m.next.Interfaces[0]
	case m.next.PrivateIP != "":
		return "the fixed address " + m.next.PrivateIP
	case len(m.next.OtherIPs) > 0:
		return "the fixed address " + m.next.OtherIPs[0]
	}
	return ""
}

// registryCall returns the call of terraform-aws-modules/ec2-instance that
// holds a block, if one does. Its users can change nothing but the call.
func registryCall(block *source.Resource) *source.Call {
	if block == nil || block.Module.Call == nil {
		return nil
	}
	call := block.Module.Call
	if strings.Contains(call.Source, "terraform-aws-modules/ec2-instance/") || strings.Contains(call.Source, "terraform-aws-ec2-instance") {
		return call
	}
	return nil
}

// editable returns the block in which a user sets a resource's arguments.
func editable(block *source.Resource) *source.Block {
	if call := registryCall(block); call != nil {
		return &call.Block
	}
	return &block.Block
}

func one(f guard.Finding) []guard.Finding { return []guard.Finding{f} }
