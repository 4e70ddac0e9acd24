package e2e

import (
	"fmt"
	"testing"

	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// This is the loop by hand that rotatord replaces. It shows that the example,
// the lab and the assertions are sound without the product.
func TestPlainApplyReplacesOneMember(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", NoDNS: true})
	before := f.snapshot()
	f.wantEmptyPlan()
	f.wantUnchanged(before)

	ami := f.publish()
	f.merge("terraform.tfvars", fmt.Sprintf("db_ami_new = %q\ndb_ami_old = { b = %q }", ami, f.firstAMI))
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
	f.wantOriginal("b")
	f.wantMostDown(1)
	f.wantSettled()
	t.Logf("the volume was out of service for %s", f.Proxy.Outages().Of(old.Volumes[0])[0].Gap())
}
