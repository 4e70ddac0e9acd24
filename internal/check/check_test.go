package check

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/terraform"
)

// hazard is one case. Its fleet is the instances of one block in testdata/hazards.
type hazard struct {
	name, fleet string
	arrange     func(w *world)
	// want lists the names of all findings, with a ? after a warning. As most
	// blocks lack ignore_changes, only a fleet of "sound" is held to stale-checkout.
	want string
	// says is text that the first of them holds, and at is text on the line that it points to.
	says, at string
}

const sound = "sound[*]"

func surging(w *world) { w.settings.Rollout.Strategy = config.Surge }

func strayDisk(w *world) {
	w.member().Instance.Disks = append(w.member().Instance.Disks, inventory.Disk{Device: "/dev/xvdj", VolumeID: "vol-9"})
}

func disposable(devices ...string) func(*world) {
	return func(w *world) { w.settings.Terraform.DisposableDevices = devices }
}

func both(first, second func(*world)) func(*world) {
	return func(w *world) { first(w); second(w) }
}

func brings(devices ...string) func(*world) { return func(w *world) { w.Target.Devices = devices } }

func localDisks(w *world) { w.member().Instance.Type = "i4i.large" }

func booting(mode string) func(*world) { return func(w *world) { w.Target.BootMode = mode } }

func ofType(name string) func(*world) {
	return func(w *world) { w.planned().After.InstanceType = name }
}

func disallowed(w *world) { w.Target.Disallowed = true }

func denied(w *world) { w.denied = errors.New("UnauthorizedOperation") }

func public(address string) func(*world) {
	return func(w *world) {
		w.member().Instance.Interfaces = []inventory.Interface{{ID: "eni-1", PublicIPs: []string{address}}}
	}
}

func secondInterface(w *world) {
	w.member().Instance.Interfaces = []inventory.Interface{{ID: "eni-1"}, {ID: "eni-2", Index: 1, PrivateIP: "10.0.1.9"}}
}

func planning(c guard.Change) func(*world) {
	return func(w *world) { w.Whole.Changes = append(w.Whole.Changes, c) }
}

func accepting(name, address string) func(*world) {
	return func(w *world) {
		w.settings.Accept = append(w.settings.Accept, guard.Acceptance{Name: name, Address: address})
	}
}

func tracked(w *world) {
	for _, args := range [][]string{{"init"}, {"add", "-f", "terraform.tfvars"}} {
		must(w.t, exec.Command("git", append([]string{"-C", w.settings.Terraform.Dir}, args...)...).Run())
	}
}

func aliased(w *world) {
	surging(w)
	for i := range w.Fleet.Members {
		w.Fleet.Members[i].Provider += ".west"
	}
}

// guarded passes in what the guard finds in the recorded plan.
func guarded(w *world) {
	scope := guard.Scope{Fleet: w.Fleet}
	for _, m := range w.Fleet.Members {
		scope.Batch = append(scope.Batch, guard.Expected{Address: m.Address, AMI: w.Target.ID, Instances: []string{m.Instance.ID}, Volumes: m.Attachments})
	}
	own := slices.DeleteFunc(slices.Clone(w.Whole.Changes), func(c guard.Change) bool {
		return !strings.Contains(c.Address, strings.TrimPrefix(inventory.Resource(w.member().Address), "aws_instance"))
	})
	w.Findings = guard.Rehearsal(scope, guard.Plan{Changes: own}).Findings
}

var hazards = []hazard{
	{name: "sound", fleet: sound, arrange: both(guarded, surging)},
	{name: "no new image yet", fleet: sound, arrange: func(w *world) { w.Target.ID, w.Rotating = "", nil }},

	{"zone from the instance", "zoned[*]", guarded, "volume-zone-from-instance volume-unprotected?", "= aws_subnet.main.availability_zone", "aws_instance.zoned[0].availability_zone"},
	{"zone from the instance of a protected volume", "guarded", func(w *world) { w.rejectAsRecorded("aws_ebs_volume.guarded") }, "volume-zone-from-instance", "= aws_subnet.main.availability_zone", "local.zone"},
	{"protected volume", sound, func(w *world) {
		w.reject(guard.Diagnostic{Detail: "Resource aws_ebs_volume.sound has lifecycle.prevent_destroy set, but"})
	}, "volume-destroyed", "vol-", `"aws_ebs_volume" "sound"`},
	{"inline disk", "inline", nil, "inline-disk", "rotatord adopt", `dynamic "ebs_block_device"`},
	{"inline disk without a plan", "inline", func(w *world) { w.reject() }, "plan-failed inline-disk", "no reason", ""},
	{name: "inline scratch disk", fleet: "inline", arrange: disposable("xvdg")},
	{"deleted with the instance", sound, func(w *world) { w.member().Instance.Disks[0].DeleteOnTermination = true },
		"delete-on-termination", `'[{"DeviceName":"/dev/sdf","Ebs":{"DeleteOnTermination":false}}]' --instance-id i-`, `"aws_instance" "sound"`},
	{"stray disk", sound, strayDisk, "unmanaged-disk", `disposable_devices = ["/dev/xvdj"]`, ""},
	{name: "stray scratch disk", fleet: sound, arrange: both(strayDisk, disposable("sdj"))},
	{name: "disk of the old AMI", fleet: sound, arrange: both(strayDisk, func(w *world) { w.old.Devices = []string{"/dev/sdj"} })},
	{"instance store", sound, localDisks, "instance-store", "i4i.large", "instance_type"},
	{name: "disposable instance store", fleet: sound, arrange: both(localDisks, disposable("instance-store"))},
	{"Multi-Attach", sound, func(w *world) { w.sharedVolumes = true }, "multi-attach", "2 instances", `"aws_volume_attachment" "sound"`},

	{"ami ignores the variables", sound, both(func(w *world) { w.planned().After.AMI = "ami-00000009" }, guarded), "wrong-ami", "lookup(var.ami_old, each.key, var.ami_new)", "ami  "},
	{"one variable without ignore_changes", "fixed", func(w *world) {
		patterns, err := inventory.ParsePatterns([]string{"aws_instance.fixed"})
		must(w.t, err)
		w.settings.TFVars.Old = ""
		w.Findings = guard.Staging(patterns, guard.Plan{}, guard.Plan{Changes: []guard.Change{*w.planned()}})
		w.Whole = guard.Plan{}
	}, "staging-changes-plan", "ami = var.ami_new\nlifecycle", "var.ami_new"},
	{"later var file", sound, func(w *world) { w.write("z.auto.tfvars", `ami_new = "ami-00000009"`) }, "variable-shadowed", "z.auto.tfvars", ""},
	{"undeclared in the root", sound, func(w *world) { w.settings.TFVars.Old = "pins" }, "undeclared-variable", `variable "pins"`, ""},
	{"undeclared and used", sound, func(w *world) {
		w.settings.TFVars.Old = "pins"
		w.reject(guard.Diagnostic{Detail: `An input variable with the name "pins" has not been declared.`})
	}, "undeclared-variable", "map(string)", ""},
	{"any other rejection", sound, func(w *world) {
		w.protected = true
		w.reject(guard.Diagnostic{Summary: "Invalid index", Detail: "No such\nkey.", File: "main.tf", Line: 1})
	}, "plan-failed termination-protection termination-protection", "Invalid index: No such key", "One instance for each"},
	{"a parked instance", sound, func(w *world) {
		w.reject(guard.Diagnostic{Detail: `Resource aws_instance.rotatord_parked["a"] has lifecycle.prevent_destroy set`})
	}, "plan-failed", "unfinished surge", "rotatord_parked"},

	{"AMI maps the data device", sound, brings("xvdf"), "device-collision", "no_device", ""},
	{name: "AMI's disk is suppressed", fleet: "zoned[*]", arrange: brings("xvdf"), want: "volume-unprotected?"},
	{"AMI's disks beside an inline one", "inline", both(brings("/dev/sdb"), disposable("sdg")), "ami-extra-disks", "/dev/sdb", "ebs_block_device"},
	{name: "AMI's disks alone", fleet: sound, arrange: brings("/dev/sdb")},
	{"small root", "inline", both(disposable("sdg"), func(w *world) { w.Target.RootSizeGiB = 30 }), "root-too-small", "30 GiB and the configuration gives it 8 GiB", "root_block_device"},
	{"small root, in one of two blocks", "inline", func(w *world) {
		disposable("sdg")(w)
		w.Target.RootSizeGiB, w.member().Key = 30, "x"
		w.Fleet.Members = append(w.Fleet.Members, inventory.Member{Key: "y", Address: "aws_instance.other"})
	}, "root-too-small", "roll it out with `rotate replace db --member x`", ""},
	{"many volumes grow in a replacement", holder, replacement(func(w *world) {
		for n := range 4 {
			address := fmt.Sprintf("aws_ebs_volume.data[%d]", n)
			w.Plain.Changes = append(w.Plain.Changes, guard.Change{Address: address, Type: guard.VolumeType, Action: guard.Update})
			w.Findings = append(w.Findings, guard.Finding{Name: guard.PendingTouchesFleet, Address: address, Cause: "it grows"})
		}
		w.Findings = append(w.Findings, guard.Finding{Name: guard.PendingTouchesFleet, Address: "aws_ebs_volume.data[9]", Cause: "it grows"})
	}), "pending-touches-fleet pending-touches-fleet", "data[2]'\nterraform apply '-target=aws_ebs_volume.data[3]'", ""},
	{name: "root follows the AMI", fleet: sound, arrange: func(w *world) { w.Target.RootSizeGiB = 30 }},
	{"architecture", sound, func(w *world) { w.Target.Architecture = "arm64" }, "architecture-mismatch architecture-mismatch", "arm64 and this t3.micro is x86_64", ""},
	{"boot mode", `sound["a"]`, both(booting("uefi"), ofType("t2.micro")), "boot-mode-mismatch", "uefi and a t2.micro only with legacy-bios", ""},
	{name: "UEFI after BIOS", fleet: sound, arrange: booting("uefi")},
	{name: "BIOS after UEFI", fleet: sound, arrange: both(booting("legacy-bios"), func(w *world) { w.old.BootMode = "uefi" })},
	{name: "either boot mode", fleet: sound, arrange: both(booting("uefi-preferred"), ofType("t2.micro"))},
	{"excluded type", `sound["a"]`, func(w *world) { w.Target.ForTypes, w.Target.NotForTypes = []string{"t*"}, []string{"t3.*"} }, "instance-type-excluded", `deny = ["ami-0fff`, ""},
	{"unlisted type", `sound["a"]`, func(w *world) { w.Target.ForTypes = []string{"m5.*"} }, "instance-type-excluded", "t3.micro", ""},
	{name: "listed type", fleet: sound, arrange: func(w *world) { w.Target.ForTypes = []string{"m5.*", "t3.*"} }},
	{"a type for another processor", holder, ofType("t4g.micro"), "architecture-mismatch old-ami-gone?", "x86_64 and this t4g.micro is arm64", "instance_type"},
	{"a type and an image for another processor", holder, both(ofType("t4g.micro"), func(w *world) { w.Target.Architecture = "arm64" }),
		"old-ami-gone?", "does not start on a t4g.micro", ""},
	{"AMI not allowed", sound, disallowed, "image-not-allowed", "Allowed AMIs", ""},
	{name: "Allowed AMIs is only audited", fleet: sound, arrange: both(disallowed, func(w *world) { w.audits = true })},
	{"Allowed AMIs cannot be read", sound, both(disallowed, denied), "image-not-allowed?", "GetAllowedImagesSettings", ""},
	{"product code", sound, func(w *world) { w.productCodes = []string{"abc123"} }, "product-code", "abc123", `"aws_volume_attachment" "sound"`},
	{"product code unknown", sound, both(denied, func(w *world) { w.copied = true }), "not-tried?", "DescribeVolumeAttribute", ""},
	{name: "a role that may not ask about a volume that was made blank", fleet: sound, arrange: denied},
	{"pending AMI", sound, func(w *world) { w.Target.State = "pending" }, "image-unavailable", "is pending", ""},
	{"withdrawn AMI", sound, func(w *world) { w.Target.State = "" }, "image-unavailable", "does not exist", ""},
	{"old AMI deregistered", sound, func(w *world) { w.old.State = "" }, "old-ami-gone?", "rollback is impossible", ""},

	{"no subnet", "loose", nil, "zone-not-fixed user-data-formats provisioner? volume-unprotected? cannot-surge?", "only in us-east-1a", `"aws_instance" "loose"`},
	{"other subnet", sound, func(w *world) { w.planned().After.Subnet = "subnet-9" }, "zone-not-fixed", "subnet-9", "subnet_id"},
	{"protection", "protected", nil, "termination-protection stop-protection", "never lifts", "disable_api_termination"},
	{"prevent_destroy", "precious", func(w *world) { w.rejectAsRecorded("aws_instance.precious") }, "prevent-destroy", "on the volumes", "lifecycle"},
	{"inherited create_before_destroy", "fixed", nil, "create-before-destroy cannot-surge?", "10.0.1.250", ""},
	{name: "create_before_destroy alone", fleet: sound, arrange: func(w *world) { w.planned().CreateFirst = true }},
	{"Spot", sound, func(w *world) { w.member().Instance.Spot = true }, "spot-member", "not supported", ""},
	{name: "skipped Spot", fleet: sound, arrange: func(w *world) {
		w.member().Instance.Spot, w.Rotating, w.settings.Rollout.Skip = true, nil, []string{"a"}
	}},
	{"Elastic IP", sound, public(elasticIP), "unmanaged-address", "allocation_id       = \"eipalloc-1\"\n  allow_reassociation = true\n  instance_id         = aws_instance.sound[\"a\"].id", ""},
	{"Elastic IP, for a role that may not ask", sound, both(public("192.0.2.8"), denied), "unmanaged-address", "192.0.2.8", ""},
	{name: "address from EC2's pool", fleet: sound, arrange: public("192.0.2.8")},
	{name: "Elastic IP that follows", fleet: sound, arrange: both(public(elasticIP), planning(guard.Change{Type: "aws_eip", Action: guard.Update, Before: guard.Object{PublicIP: elasticIP}}))},
	{name: "Elastic IP of an interface that stays", fleet: "interface", want: "cannot-surge?", arrange: func(w *world) {
		w.member().Instance.Interfaces = []inventory.Interface{{ID: w.planned().After.Interfaces[0], PublicIPs: []string{elasticIP}}}
	}},
	{"secondary address", sound, func(w *world) {
		w.member().Instance.Interfaces = []inventory.Interface{{SecondaryIPs: []string{"10.0.1.9"}}}
	}, "unmanaged-address?", "10.0.1.9", ""},
	{"second interface", sound, secondInterface, "unmanaged-interface", "eni-2, with the address 10.0.1.9", ""},
	{name: "second interface that follows", fleet: sound, arrange: both(secondInterface,
		planning(guard.Change{Type: "aws_network_interface_attachment", Action: guard.Replace, Before: guard.Object{ID: "eni-attach-2", InterfaceID: "eni-2"}}))},
	{name: "accepted interface", fleet: sound, arrange: both(secondInterface, accepting(guard.UnmanagedInterface, "aws_instance.sound"))},
	{"a pending change, and the attachment that follows", sound, func(w *world) {
		for _, address := range []string{w.member().Address, w.member().Attachments[0].Address} {
			w.Findings = append(w.Findings, guard.Finding{Name: guard.PendingTouchesFleet, Address: address, Cause: "of " + address, Fix: "Revert it"})
		}
	}, "pending-touches-fleet", "of aws_instance.sound", ""},
	{"Auto Scaling", sound, func(w *world) { w.member().Instance.Tags["aws:autoscaling:groupName"] = "herd" }, "auto-scaling-member", "herd", ""},
	{"other region", `sound["a"]`, func(w *world) { w.region = "eu-west-1" }, "wrong-account-or-region", "region us-east-1, but", ""},
	{"other account", `sound["a"]`, func(w *world) { w.account = "999999999999" }, "wrong-account-or-region", "999999999999", ""},
	{"remote execution", sound, func(w *world) { w.backend.Type, w.backend.RemoteExecution = "cloud", true; w.reject() }, "remote-execution", "cloud", ""},
	{"faulty release", sound, func(w *world) { w.reject(guard.Diagnostic{Summary: terraform.FaultyRelease, Detail: "1.10.1"}) }, "terraform-version", "1.10.1", ""},

	{"stale checkout", sound, func(w *world) { w.override("sound", "lifecycle { ignore_changes = [] }") }, "stale-checkout?", "# in its lifecycle block\nignore_changes = [ami]", "lookup("},
	{"no mount check", sound, func(w *world) { w.settings.Health.Checks = nil }, "no-mount-check?", "mountpoint", ""},
	{"no before_stop", sound, func(w *world) { w.settings.Hooks = nil }, "no-before-stop?", `accept = ["no-before-stop"]`, ""},
	{"volume_tags", sound, func(w *world) { w.override("sound", "volume_tags = {}") }, "volume-tags?", "Remove volume_tags", "volume_tags"},
	{"tracked tfvars", sound, tracked, "tfvars-tracked?", "git block", ""},
	{name: "published tfvars", fleet: sound, arrange: both(tracked, func(w *world) { w.settings.Git = &config.Git{} })},
	{"tfvars that no plain plan reads", sound, func(w *world) { w.settings.TFVars.File = w.write("env/prod.tfvars", "") }, "tfvars-not-loaded?", `["env/prod.tfvars"]`, ""},

	{"surge with an interface", "interface", surging, "surge-fixed-address", "eni-", ""},
	{"replace with an interface", "interface", nil, "cannot-surge?", "eni-", ""},
	{"surge with a provisioner", `sound["a"]`, both(surging, func(w *world) { w.override("sound", `provisioner "local-exec" { when = destroy }`) }), "surge-provisioner provisioner?", "hooks", "provisioner"},
	{"surge with an import", `sound["a"]`, both(surging, func(w *world) { w.write("import.tf", `import { to = aws_instance.sound["a"] }`) }), "surge-import-block", "Remove", "import {"},
	{"no parking block", sound, both(surging, func(w *world) { w.write("main.tf", "variable \"ami_new\" {}\nvariable \"ami_old\" {}") }), "surge-parking-block", "prevent_destroy = true", ""},
	{"unprotected parking", sound, both(surging, func(w *world) { w.override("rotatord_parked", "lifecycle { prevent_destroy = false }") }), "surge-parking-block", "lacks prevent_destroy", "rotatord_parked"},
	{"occupied parking", sound, both(surging, func(w *world) { w.override("rotatord_parked", "for_each = { a = 1 }") }), "surge-parking-block", "for_each is not", ""},
	{"parking with another provider", sound, aliased, "surge-parking-block", "provider = aws.west", ""},
	{name: "parking with the members' provider", fleet: sound, arrange: both(aliased, func(w *world) { w.override("rotatord_parked", "provider = aws.west") })},
	{"members with two providers", sound, both(surging, func(w *world) { w.member().Provider += ".west" }), "surge-parking-block", "one provider", ""},
}

var allHazards = slices.Concat(hazards, scripts, keptImages, zones, restores)

func TestHazards(t *testing.T) {
	for _, recording := range recordings {
		for _, h := range allHazards {
			t.Run(recording+"/"+h.name, func(t *testing.T) { h.run(newWorld(t, recording, "aws_instance."+h.fleet)) })
		}
	}
}

func (h hazard) run(w *world) {
	t := w.t
	if h.arrange != nil {
		h.arrange(w)
	}
	findings := slices.DeleteFunc(guard.Unaccepted(w.inspect()), func(f guard.Finding) bool { return f.Name == guard.StaleCheckout && h.fleet != sound })
	var names []string
	for _, f := range findings {
		if f.Warning {
			f.Name += "?"
		}
		names = append(names, f.Name)
		if f.Cause == "" || f.Fix == "" || strings.HasSuffix(f.Cause, ".") || strings.HasSuffix(f.Fix, ".") {
			t.Errorf("not two sentences without a full stop: %s", f)
		}
	}
	if got := strings.Join(names, " "); got != h.want {
		t.Fatalf("got %q, want %q\n%s", got, h.want, findings)
	}
	if CanSurge(findings) == strings.Contains(h.want, "surge") {
		t.Errorf("CanSurge = %t", CanSurge(findings))
	}
	if len(findings) == 0 {
		return
	}
	if text := findings[0].String() + findings[0].Snippet; !strings.Contains(text, h.says) {
		t.Errorf("%q is not in %s", h.says, text)
	}
	if line := lineOf(findings[0]); !strings.Contains(line, h.at) {
		t.Errorf("it points at %q, not at %q", line, h.at)
	}
}

func lineOf(f guard.Finding) string {
	src, err := os.ReadFile(f.File)
	if err != nil || f.Line == 0 {
		return ""
	}
	return strings.Split(string(src), "\n")[f.Line-1]
}

func TestLargeFleetIsOneFindingAndFewCalls(t *testing.T) {
	w := newWorld(t, recordings[0], `aws_instance.sound["a"]`)
	model, change := *w.member(), *w.planned()
	w.Fleet.Members, w.Whole.Changes = nil, nil
	for n := range 1000 {
		m, volume := model, fmt.Sprintf("vol-%04x", n)
		m.Address, m.Instance.ID = fmt.Sprintf(`aws_instance.sound["%d"]`, n), fmt.Sprintf("i-%04x", n)
		m.Attachments = []inventory.Attachment{{VolumeID: volume, Device: "/dev/sdf"}}
		m.Instance.Disks = []inventory.Disk{{VolumeID: volume, Device: "/dev/sdf", DeleteOnTermination: true}}
		change.Address = m.Address
		w.Fleet.Members, w.Whole.Changes = append(w.Fleet.Members, m), append(w.Whole.Changes, change)
	}
	w.Rotating = w.Fleet.Members

	findings := w.inspect()
	if len(findings) != 1 || !strings.HasSuffix(findings[0].Cause, "and 996 more") || w.calls.Load() != 4 {
		t.Fatalf("got %d findings in %d calls", len(findings), w.calls.Load())
	}
	paste := exec.Command("/bin/sh")
	paste.Stdin = strings.NewReader("aws() { echo \"$*\"; }\n" + findings[0].Snippet)
	out, err := paste.Output()
	must(t, err)
	if got := strings.Count(string(out), `"DeleteOnTermination":false}}] --instance-id i-`); got != 1000 {
		t.Errorf("the command mends %d members", got)
	}
}

func TestRegistryModuleGetsItsOwnFixes(t *testing.T) {
	w := newWorld(t, recordings[0], `aws_instance.sound["a"]`)
	call := w.write("db.tf", `module "db" {
  source    = "terraform-aws-modules/ec2-instance/aws"
  for_each  = var.members
  subnet_id = each.value
}`)
	w.write(".terraform/modules/modules.json", `{"Modules":[{"Key":"db","Dir":".terraform/modules/db"}]}`)
	w.write(".terraform/modules/db/main.tf", "resource \"aws_instance\" \"this\" { volume_tags = var.tags }\nresource \"aws_ebs_volume\" \"this\" {}")
	const instance, volume = `module.db["a"].aws_instance.this[0]`, `module.db["a"].aws_ebs_volume.this["data"]`
	w.member().Address = instance
	w.Fleet.State.Volumes = []inventory.StateVolume{{Address: volume, ID: w.member().Attachments[0].VolumeID}}
	w.Findings = []guard.Finding{{Name: guard.VolumeZoneFromInstance, Address: volume}, {Name: guard.WrongAMI, Address: instance}}

	want := map[string]string{
		guard.VolumeZoneFromInstance: "for_each = var.members\n\n  id = each.value",
		guard.WrongAMI:               "ami = lookup(var.ami_old, each.key, var.ami_new)",
		guard.StaleCheckout:          "from = " + instance + "\n  to   = module.db[\"a\"].aws_instance.ignore_ami[0]",
		guard.VolumeTags:             "enable_volume_tags = false",
		guard.VolumeUnprotected:      "beside the call",
	}
	for _, f := range w.inspect() {
		if text, wanted := want[f.Name]; !wanted || !strings.Contains(f.Fix+f.Snippet, text) || f.File != call {
			t.Errorf("got %+v", f)
		}
		delete(want, f.Name)
	}
	if len(want) > 0 {
		t.Errorf("missing: %v", want)
	}
}
