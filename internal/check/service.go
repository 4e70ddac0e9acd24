package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
)

// These rules are about what the fleet's settings do for the service on its members.

func (f *facts) mountCheck() []guard.Finding {
	if !f.holdsData() {
		return nil
	}
	for _, c := range f.settings.Health.Checks {
		text := strings.Join(slices.Concat([]string{c.Name}, c.Command, c.SSM), " ")
		if strings.Contains(text, "mount") || strings.Contains(text, "findmnt") {
			return nil
		}
	}
	return one(guard.Finding{
		Name: guard.NoMountCheck, Warning: true,
		Cause:   "no check shows that the data is mounted, so a member that starts empty on its root disk would pass as healthy",
		Fix:     "Add one to the fleet's health block, with your mount point, and with \"mount\" in its name or its command",
		Snippet: `check "mounted" { ssm = ["mountpoint -q /data"] }`,
	})
}

// shutdown warns of a service that only the operating system would stop.
func (f *facts) shutdown() []guard.Finding {
	if !f.holdsData() || slices.ContainsFunc(f.settings.Hooks, func(h config.Hook) bool { return h.Point == config.BeforeStop }) {
		return nil
	}
	return one(guard.Finding{
		Name: guard.NoBeforeStop, Warning: true,
		Cause:   "nothing stops the service before its instance, and EC2 cuts the power of one that takes more than a few minutes to shut down",
		Fix:     fmt.Sprintf("Stop the service in a hook, with its name in place of NAME. If it always ends within seconds, say so with `%s`", f.accepting(guard.NoBeforeStop, "")),
		Snippet: "hook \"before_stop\" {\n  ssm     = [\"systemctl stop NAME\"]\n  timeout = \"30m\"\n}",
	})
}
