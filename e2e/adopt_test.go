package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/adopt"
	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
	"github.com/rotatord/rotatord/internal/tfvars"
)

func TestAdoptSingleInstanceWithInlineDisk(t *testing.T) {
	f := newFleet(t, spec{Fixture: "e2e/testdata/adopt/single"})
	old := f.original("wiki")

	before := f.snapshot()
	f.rotatord("adopt").wantExit(0).wantOutput(
		`+  ami           = lookup(var.wiki_ami_old, "wiki", var.wiki_ami_new) # bumped by hand`,
		"import 2 resources, and create and destroy nothing", "image-source", "Nothing was written",
		"--instance-id "+old.ID+" --block-device-mappings 'DeviceName=/dev/xvdj,Ebs={DeleteOnTermination=false}'",
	)
	f.wantUnchanged(before)

	f.adoptAndApply()
	f.rotatord("check").wantExit(3).wantOutput("DeleteOnTermination")
	must(f.EC2.ModifyInstanceAttribute(t.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: &old.ID,
		BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{{
			DeviceName: new("/dev/xvdj"), Ebs: &types.EbsInstanceBlockDeviceSpecification{DeleteOnTermination: new(false)},
		}},
	}))(t)
	noError(t, os.Remove(f.path("rotatord_imports.tf")))
	if again := f.adopt(0, "--write"); len(again.Changes)+len(again.Notes) > 0 {
		t.Errorf("a second run found more to do: %+v", again)
	}

	f.rotateAdopted()
	if now := f.member("wiki"); now.PrivateIP != "10.0.1.20" {
		t.Errorf("the new instance has the address %s, want the fixed one", now.PrivateIP)
	}
}

func TestAdoptCountedFleetInModule(t *testing.T) {
	f := newCloud(t, spec{Toolchain: lab.Toolchain{Provider: lab.AWS5}})
	f.firstAMI = f.publish()
	noError(t, theLab.CopyFixture("e2e/testdata/adopt/counted", f.dir, f.firstAMI))
	f.dir = f.path("live") // the module lies outside it
	f.terraform("init")
	f.apply()
	f.created, f.since = f.instances(), len(f.Proxy.Calls())

	f.adoptAndApply()
	f.rotateAdopted()
	f.wantMostDown(1)
	for _, key := range []string{"0", "1"} {
		if len(f.calls().Where(call("AssociateAddress", f.member(key).ID))) == 0 {
			t.Errorf("the address of member %s did not follow it", key)
		}
	}
}

func TestAdoptKeyedFleetOnThreeAMIs(t *testing.T) {
	var amis []string
	f := newFleet(t, spec{
		Fixture: "e2e/testdata/adopt/keyed", Toolchain: lab.Toolchain{Binary: lab.Tofu}, S3Backend: true,
		Prepare: func(f *fleet) {
			amis = []string{f.firstAMI, f.publish(), f.publish()}
			f.write("terraform.tfvars", fmt.Sprintf("launched_from = { a = %q, b = %q, c = %q }\n", amis[0], amis[1], amis[2]))
		},
	})
	// The source no longer tells what the members run.
	f.write("terraform.tfvars", fmt.Sprintf("launched_from = { a = %[1]q, b = %[1]q, c = %[1]q }\n", amis[2]))

	noError(t, os.RemoveAll(f.path(".terraform"))) // as in a fresh clone
	f.adoptAndApply("--binary", "tofu")
	values := must(tfvars.File{Path: f.path("terraform.tfvars"), New: "db_ami_new", Old: "db_ami_old"}.Read())(t)
	if got := []string{values.AMI("a"), values.AMI("b"), values.AMI("c")}; !slices.Equal(got, amis) {
		t.Errorf("the variables give the members %v, but they run %v", got, amis)
	}

	f.configure("rollout { batch_size = 2 }")
	f.rotateAdopted()
}

func TestAdoptPrintsAWorkingPatchForDynamicDisks(t *testing.T) {
	f := newFleet(t, spec{Fixture: "e2e/testdata/adopt/dynamic", Filler: true})
	f.applyPatch(f.adopt(0, "--write"), "inline-disks")

	if out := f.terraform("apply", "-auto-approve", "-no-color"); !strings.Contains(out, "4 imported, 0 added, 0 changed, 0 destroyed") {
		t.Errorf("the apply did more than import:\n%s", out)
	}
	f.wantOriginal("a")
}

// The module is a stand-in with the real one's resource names and inputs, fetched as a remote package.
func TestAdoptRegistryModuleInAWorkspace(t *testing.T) {
	f := newFleet(t, spec{Fixture: "e2e/testdata/adopt/registry", Filler: true, Prepare: func(f *fleet) {
		module := f.in(f.path("terraform-aws-modules/terraform-aws-ec2-instance"))
		module.run("git", "init").wantExit(0)
		module.run("git", "add", ".").wantExit(0)
		module.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Start").wantExit(0)
		f.edit("main.tf", "terraform-aws-modules/ec2-instance/aws", "git::file://"+module.dir)
		f.terraform("init")
		f.terraform("workspace", "new", "blue")
	}})
	f.rotatord("adopt", "--workspace", "bleu").wantExit(2).wantOutput("the backend has default, blue")
	f.applyPatch(f.adopt(3, "--write"), "registry-module")

	declarations := f.read("rotatord.tf")
	withoutMoves, _, _ := strings.Cut(declarations, "moved {")
	f.write("rotatord.tf", withoutMoves)
	f.rotatord("adopt", "--write").wantExit(3).wantOutput(`delete module.db["a"].aws_instance.this[0]`)
	if f.exists("rotatord.hcl") {
		t.Error("edits that failed their proof were written")
	}

	f.write("rotatord.tf", declarations)
	f.adopt(0, "--write")
	f.apply("-var-file=rotatord.blue.tfvars")
	f.wantOriginal("a")
	f.rotatord("check").wantExit(0)
}

func (f *fleet) applyPatch(report adopt.Report, note string) {
	f.t.Helper()
	at := slices.IndexFunc(report.Notes, func(n adopt.Note) bool { return n.Name == note })
	if at < 0 {
		f.t.Fatalf("no note is called %s: %+v", note, report.Notes)
	}
	f.write("fix.patch", report.Notes[at].Patch)
	f.run("git", "apply", "fix.patch").wantExit(0)
}

func (f *fleet) adopt(code int, args ...string) (report adopt.Report) {
	f.t.Helper()
	out := f.rotatord(append([]string{"adopt", "--json", "--ssm-parameter", lab.Parameter}, args...)...).wantExit(code)
	noError(f.t, json.Unmarshal([]byte(out.Stdout), &report))
	return report
}

// adoptAndApply asserts that adoption writes only files, and that applying them leaves the members alone.
func (f *fleet) adoptAndApply(args ...string) {
	f.t.Helper()
	report := f.adopt(0, append(args, "--write")...)
	if !report.Written || len(report.Proof.Pending) > 0 {
		f.t.Fatalf("want written edits that leave nothing pending, got %+v and %+v", report, report.Proof)
	}
	if writes := f.calls().Where(proxy.By(proxy.Terraform, proxy.Rotatord)).Where(proxy.Call.Mutates); len(writes) > 0 {
		f.t.Errorf("adoption changed AWS, or wrote or locked the state:\n%s", writes)
	}
	f.apply()
	for _, i := range f.created {
		f.wantOriginal(i.Name)
	}
}

func (f *fleet) rotateAdopted() {
	f.t.Helper()
	f.configure(`health { interval = "1s" }`)
	ami := f.publish()
	f.rotate("now", "--yes").wantExit(0)
	f.wantRotated(ami)
}
