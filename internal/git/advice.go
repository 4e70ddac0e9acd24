package git

import (
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/shell"
)

// Line is a git command for a checkout, to be pasted in any folder.
func Line(checkout string, args ...string) string {
	return "`" + shell.Command(nil, append([]string{"git", "-C", checkout}, args...)...) + "`"
}

// orSetAside offers a way to drop edits, unless they may say which AMI a member
// runs. Without those, the next plain apply would replace every such member.
func (c *checkout) orSetAside(edited []string, offer string) string {
	if slices.ContainsFunc(edited, func(name string) bool { return name == c.path || strings.Contains(name, ".tfvars") }) {
		return "; undo no edit of an AMI unless `rotatord status` shows that no member runs it"
	}
	return ", or " + offer
}
