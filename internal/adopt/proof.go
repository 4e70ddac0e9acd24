package adopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
)

// Proof is what a plan of the edited code shows.
type Proof struct {
	Imports int `json:"imports"`
	// Pending lists the other things that the next apply will do, and that do no harm to the fleets' data.
	Pending []string `json:"pending"`
	// Problems lists why the edits must not be written. If there are none, they are proven.
	Problems []string `json:"problems"`
}

// diskShape names the attributes that an import must leave as they are.
var diskShape = []string{"size", "type", "iops", "throughput"}

// judge compares the plan of the edited code with that of the untouched code,
// which is nil if Terraform rejected it.
func judge(baseline *guard.Plan, edited guard.Plan) Proof {
	proof := Proof{Pending: []string{}, Problems: []string{}}
	for _, c := range edited.Changes {
		if c.Importing {
			proof.Imports++
		}
		if c.Action == guard.NoOp {
			continue
		}
		line := fmt.Sprintf("%s %s", c.Action, c.Address)
		if attrs := c.Attrs; c.Action == guard.Update || c.Action == guard.Replace {
			if len(c.ForcedBy) > 0 {
				attrs = c.ForcedBy
			}
			if len(attrs) > 0 {
				line += " (" + strings.Join(attrs, ", ") + ")"
			}
		}
		switch pending := wasPending(baseline, c); {
		case c.Importing && c.Action == guard.Update:
			if slices.ContainsFunc(c.Attrs, func(name string) bool { return slices.Contains(diskShape, name) }) {
				proof.Problems = append(proof.Problems, line+": the inline block no longer describes the disk; correct it first")
			} else {
				proof.Pending = append(proof.Pending, line)
			}
		case !pending:
			proof.Problems = append(proof.Problems, line)
		case c.Action != guard.Update && holdsData(c.Type):
			proof.Problems = append(proof.Problems, line+": this is pending without the edits too; settle it first")
		case guard.Restarts(c):
			proof.Problems = append(proof.Problems, line+": the next apply would restart it; revert that change for now, and later roll it out with `rotate replace`")
		default:
			proof.Pending = append(proof.Pending, line)
		}
	}
	return proof
}

func wasPending(baseline *guard.Plan, c guard.Change) bool {
	if baseline == nil {
		return c.Action == guard.Update
	}
	before, found := baseline.Find(c.Address)
	// An instance that a newer AMI was going to replace may have an update left over.
	return found && (before.Action == c.Action || before.Action == guard.Replace && c.Action == guard.Update)
}
