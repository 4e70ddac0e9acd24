package explain

import (
	"fmt"
	"strings"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Edit returns the change of tfvars to some values, with its commit message.
func (r Run) Edit(to tfvars.Values) tfvars.Edit {
	from, fleet := r.Seen.Values, r.Fleet.Name
	subject := fmt.Sprintf("Pin the members of %s to the AMIs that they run", fleet)
	switch b := r.Batch(); {
	case to.New != from.New && decide.GaveUp(r.Record):
		subject = fmt.Sprintf("Put %s back on %s", fleet, to.New)
	case to.New != from.New:
		subject = fmt.Sprintf("Stage %s for %s", to.New, fleet)
	case b != nil && r.Record.Target != "":
		verb := "Move"
		if b.Undo != "" {
			verb = "Return"
		}
		subject = fmt.Sprintf("%s %s of %s to %s", verb, plain.List(decide.BatchKeys(b)), fleet,
			plain.List(slice.Distinct(slice.Map(b.Moves, func(m journal.Move) string { return decide.BatchAMI(b, m) }))))
	}
	body := "- " + strings.Join(decide.Differences(r.Fleet, from, to), "\n- ")
	return tfvars.Edit{From: from, To: to, Message: fmt.Sprintf("%s\n\n%s\n\nRotation %s, asked for by %s.\n", subject, body, r.Record.ID, plain.Line(r.Record.By))}
}
