package e2e

import (
	"fmt"
	"testing"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// This is the loop by hand that rotatord replaces. It shows that the example,
// the lab and the assertions are sound without the product.
func TestPlainApplyReplacesOneMember(t *testing.T) {
	f := newFleet(t, spec{})
	before := f.snapshot()
	f.wantEmptyPlan()
	f.wantUnchanged(before)

	ami := f.publish()
	f.merge("terraform.tfvars", fmt.Sprintf("db_ami_new = %q\ndb_ami_old = { b = %[2]q, c = %[2]q }", ami, f.firstAMI))
	f.apply()

	old := f.original("a")
	f.wantOrder(
		call("StopInstances", old.ID).And(proxy.By(proxy.Terraform)),
		call("DetachVolume", old.Volumes[0]),
		call("TerminateInstances", old.ID),
		call("RunInstances", ami),
		call("AttachVolume", f.member("a").ID),
	)
	f.wantAMI(ami, "a")
	f.wantOriginal("b", "c")
	f.wantMostDown(1)
	f.wantSettled()
	t.Logf("the volume was out of service for %s", f.Proxy.Outages().Of(old.Volumes[0])[0].Gap())
}

func TestLabRunsTofuWithProvider5AndTheS3Backend(t *testing.T) {
	f := newFleet(t, spec{
		Toolchain: lab.Toolchain{Binary: lab.Tofu, Provider: lab.AWS5},
		Members:   "x:b", IgnoreAMI: true, NoDNS: true, S3Backend: true, Strategy: "surge",
	})
	f.run("tofu", "version").wantExit(0).wantOutput("OpenTofu", string(lab.AWS5))
	if zone := f.member("x").Zone; zone != lab.Region+"b" {
		t.Errorf("the member is in %s, want zone b", zone)
	}
	if len(f.Proxy.Calls().Where(call("PutObject", stateKey).And(proxy.By(proxy.Terraform)))) == 0 {
		t.Errorf("the record has no write of the state:\n%s", f.Proxy.Calls())
	}
	f.wantSettled()
}
