package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/hcl/v2/hclwrite"
)

// Example is the fixture that the demo shows and most tests start from.
const Example = "examples/basic"

// CopyBareExample copies the example without what only AWS needs, which would
// slow every plan, and without its hook and its ignore_changes, so that a plain
// apply replaces a member.
func (l *Lab) CopyBareExample(dir, ami string) error {
	if err := l.CopyFixture(Example, dir, ami); err != nil {
		return err
	}
	return errors.Join(
		os.Remove(filepath.Join(dir, "ssm.tf")),
		editHCL(filepath.Join(dir, "main.tf"), func(file *hclwrite.Body) {
			instance := file.FirstMatchingBlock("resource", []string{"aws_instance", "db"}).Body()
			instance.RemoveAttribute("iam_instance_profile")
			instance.FirstMatchingBlock("lifecycle", nil).Body().SetAttributeRaw("ignore_changes", hclwrite.TokensForTuple(nil))
		}),
		editHCL(filepath.Join(dir, "rotatord.hcl"), func(file *hclwrite.Body) {
			fleet := file.FirstMatchingBlock("fleet", []string{"db"}).Body()
			fleet.RemoveBlock(fleet.FirstMatchingBlock("hook", []string{"before_stop"}))
		}),
	)
}

// CopyServiceExample copies the bare example for instances that boot, at addresses
// in cidr. It has no DNS records, and an empty service block in place of its check.
func (l *Lab) CopyServiceExample(dir, ami, kind, cidr string) error {
	if err := l.CopyBareExample(dir, ami); err != nil {
		return err
	}
	return errors.Join(
		os.Remove(filepath.Join(dir, "dns.tf")),
		MergeHCL(filepath.Join(dir, "network.tf"), fmt.Sprintf(`resource "aws_vpc" { cidr_block = %q }`, cidr)),
		editHCL(filepath.Join(dir, "rotatord.hcl"), func(file *hclwrite.Body) {
			fleet := file.FirstMatchingBlock("fleet", []string{"db"}).Body()
			health := fleet.FirstMatchingBlock("health", nil).Body()
			health.RemoveBlock(health.FirstMatchingBlock("check", []string{"mounted"}))
			fleet.AppendNewBlock("service", []string{kind})
		}),
	)
}
