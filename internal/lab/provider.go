package lab

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// reattach sends a command to the shared provider, if there is one. That has the
// role's credentials, so it serves only commands that have those or make no call.
// An apply gets a provider of its own, which dies with it as a user's does.
const reattach = `case "$1 $AWS_ACCESS_KEY_ID $AWS_REGION$AWS_PROFILE" in
"plan ` + dummyKey + " " + Region + `" | show* | validate*)
	[ ! -e %[1]s ] || { read -r TF_REATTACH_PROVIDERS <%[1]s; export TF_REATTACH_PROVIDERS; }
esac
`

func (c *Cloud) reattachFile() string { return filepath.Join(c.Dir, "reattach.json") }

// ShareProvider starts one provider for the cloud's plans, most of whose time is
// otherwise spent loading one. It cannot serve two provider blocks that differ.
func (c *Cloud) ShareProvider(ctx context.Context) error {
	p, err := c.Start(ctx, c.Command(c.Dir, c.provider, "-debug"))
	if err != nil {
		return err
	}
	announced := regexp.MustCompile(`TF_REATTACH_PROVIDERS='(.*)'`)
	for {
		if found := announced.FindStringSubmatch(p.Output()); found != nil {
			return WriteFile(c.reattachFile(), strings.Replace(found[1], "registry.terraform.io/hashicorp/aws", c.providerName, 1)+"\n")
		}
		select {
		case <-p.Exited():
			return fmt.Errorf("the shared provider ended before it listened: %s", p.Output())
		case <-time.After(100 * time.Millisecond):
		}
	}
}
