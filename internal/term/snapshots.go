package term

import (
	"fmt"

	"github.com/rotatord/rotatord/internal/rotation"
)

// Snapshots writes the snapshot sets of a fleet's members.
func (p *Printer) Snapshots(fleet string, sets []rotation.Set) {
	pg := p.page()
	defer pg.flush()
	if len(sets) == 0 {
		pg.prose(line{{fleet + ": ", strong}}, plain, "no snapshots; rotatord takes them when it stops a member, unless rollout.snapshot is false")
		return
	}
	pg.add(span{fleet + ": ", strong}, span{count(len(sets), "snapshot set"), plain})
	pg.blank()
	rows := make([]line, len(sets))
	for i, set := range sets {
		state := span{set.State, plain}
		if set.State != "completed" {
			state.style = caution
		}
		rows[i] = line{
			{set.Member, strong}, {set.Rotation, plain}, {p.date(set.Taken), plain}, {p.age(set.Taken), plain},
			{fmt.Sprintf("%d GiB", set.SizeGiB), plain}, state,
		}
	}
	pg.table([]string{"MEMBER", "ROTATION", "TAKEN", "AGE", "SIZE", "STATE"}, rows)
	pg.prose(line{pad(2)}, faint, "SIZE: of the volumes together. Only a completed set can be restored.")
}
