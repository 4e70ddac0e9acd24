package config

import (
	"strings"
	"testing"
)

func TestAcceptance(t *testing.T) {
	for text, want := range map[string]string{
		"cannot-surge":                               "cannot-surge",
		"provisioner:aws_instance.db":                "provisioner:aws_instance.db",
		"provisioner:module.db[*].aws_instance.this": "provisioner:module.db.aws_instance.this",
		`stale-checkout:aws_instance.db["eu:1"]`:     `stale-checkout:aws_instance.db["eu:1"]`,
		"cannot_surge":                               `did you mean "cannot-surge"?`,
		"provisoner:aws_instance.db":                 `did you mean "provisioner"?`,
		"":                                           "use ami-extra-disks, ",
		"provisioner":                                "add its address",
		"provisioner:":                               "add its address",
		"provisioner:module.db":                      "not the address of a resource",
		"provisioner:db":                             "not the address of a resource",
		"provisioner:*":                              "not the address of a resource",
		"stale-checkout:":                            "not the address of a resource",
		"volume-destroyed":                           "cannot be accepted",
		"delete-on-termination:aws_instance.db":      "cannot be accepted",
		"other-instance-changed:aws_instance.bystander": "cannot be accepted",
	} {
		a, err := acceptance(text)
		if err == nil && a.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %q, %v; want %q", text, a, err, want)
		}
	}
}
