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

// CopyBareExample copies the example without what only AWS needs, and without
// its hook and its ignore_changes, so that a plain apply replaces a member.
func (l *Lab) CopyBareExample(dir, ami string) error {
	if err := l.copyWithoutAgent(dir, ami); err != nil {
		return err
	}
	return errors.Join(
		MergeHCL(filepath.Join(dir, "main.tf"), "resource \"aws_instance\" \"db\" {\nlifecycle { ignore_changes = [] }\n}"),
		editHCL(filepath.Join(dir, "rotatord.hcl"), func(file *hclwrite.Body) {
			fleet := file.FirstMatchingBlock("fleet", []string{"db"}).Body()
			fleet.RemoveBlock(fleet.FirstMatchingBlock("hook", []string{"before_stop"}))
		}),
	)
}

// CopyServiceExample copies the example for instances that boot, with an empty
// service block. Its members have addresses in cidr, and no DNS records.
func (l *Lab) CopyServiceExample(dir, ami, kind, cidr string) error {
	if err := l.copyWithoutAgent(dir, ami); err != nil {
		return err
	}
	return errors.Join(
		os.Remove(filepath.Join(dir, "dns.tf")),
		MergeHCL(filepath.Join(dir, "network.tf"), fmt.Sprintf(`resource "aws_vpc" { cidr_block = %q }`, cidr)),
		MergeHCL(filepath.Join(dir, "rotatord.hcl"), fmt.Sprintf("fleet {\nservice %q {}\n}", kind)),
	)
}

// copyWithoutAgent leaves out what SSM Agent needs on AWS, which would slow every plan.
func (l *Lab) copyWithoutAgent(dir, ami string) error {
	if err := l.CopyFixture(Example, dir, ami); err != nil {
		return err
	}
	return errors.Join(
		os.Remove(filepath.Join(dir, "ssm.tf")),
		editHCL(filepath.Join(dir, "main.tf"), func(file *hclwrite.Body) {
			file.FirstMatchingBlock("resource", []string{"aws_instance", "db"}).Body().RemoveAttribute("iam_instance_profile")
		}),
	)
}
