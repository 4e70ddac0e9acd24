package term

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

func (pg *page) batches(plan rotation.Preview) {
	if len(plan.Batches) == 0 {
		return
	}
	// Going forward, every member gets the target, and a column of it would only be noise.
	showTo := slices.ContainsFunc(slices.Concat(plan.Batches...), func(m rotation.PlannedMember) bool {
		return m.ToAMI != plan.Target.ID && plan.Purpose == journal.ToImage
	})
	headings := []string{"BATCH", "MEMBER", "ZONE", "INSTANCE", "FROM", "VOLUMES"}
	const roleColumn, whyColumn, amiColumn, toColumn = 2, 2, 4, 5
	if plan.Purpose != journal.ToImage {
		headings[amiColumn] = "AMI"
	}
	if showTo {
		headings = slices.Insert(headings, toColumn, "TO")
	}
	showRole := slices.ContainsFunc(slices.Concat(plan.Batches...), func(m rotation.PlannedMember) bool { return m.Role != "" })
	if showRole {
		headings = slices.Insert(headings, roleColumn, "ROLE")
	}
	showWhy := len(reasons(plan)) > 1
	if showWhy {
		headings = slices.Insert(headings, whyColumn, "WHY")
	}
	var rows []line
	var leaders []string
	for i, batch := range plan.Batches {
		number := strconv.Itoa(i + 1)
		if i == 0 && len(plan.Batches) > 1 && plan.Rotation == "" && !plan.Back {
			number += " canary"
		}
		for _, m := range batch {
			row := line{{number, plain}, {m.Key, strong}, {m.Zone, plain}, {cmp.Or(m.InstanceID, "-"), plain}, {m.FromAMI, plain}, volumes(m.VolumeIDs)}
			if plan.Purpose != journal.ToImage {
				row[amiColumn].text = m.ToAMI // a member that is gone runs none
			}
			if showTo {
				row = slices.Insert(row, toColumn, span{m.ToAMI, plain})
			}
			if showRole {
				row = slices.Insert(row, roleColumn, span{m.Role, plain})
			}
			if showWhy {
				row = slices.Insert(row, whyColumn, span{cmp.Or(why(m.Reason), "-"), plain})
			}
			if m.HandsOver {
				leaders = append(leaders, m.Key+" leads, and hands over before it stops.")
			} else if m.Leads {
				leaders = append(leaders, m.Key+" leads; its cluster elects another leader when it stops.")
			}
			rows, number = append(rows, row), ""
		}
	}
	pg.blank()
	pg.table(headings, rows)
	if plan.Shrunk {
		pg.prose(line{pad(2)}, plain, "Batches are smaller than the settings ask, so that the cluster can spare each.")
	}
	if len(leaders) > 0 {
		pg.prose(line{pad(2)}, plain, strings.Join(leaders, " ")+" The order follows the lead, if that moves.")
	}
}

func volumes(ids []string) span {
	if len(ids) == 0 {
		return span{"none", faint}
	}
	return span{strings.Join(ids, " "), plain}
}

// reasons says why the members of a replacement go.
func reasons(plan rotation.Preview) []group {
	if plan.Purpose != journal.ToReplace || plan.Back || plan.Mend {
		return nil
	}
	return grouped(slices.Concat(plan.Batches...), func(m rotation.PlannedMember) (string, string) { return m.Key, why(m.Reason) })
}

func (pg *page) swaps(plan rotation.Preview) {
	if plan.Restore == nil || plan.Mend {
		return
	}
	var rows []line
	for _, s := range plan.Restore.Swaps {
		rows = append(rows, line{{s.Device, strong}, {s.Snapshot, plain}, {s.Original, plain}, {cmp.Or(s.Restored, "not made yet"), plain}})
	}
	original := "KEPT VOLUME"
	if plan.Back {
		original = "GOES BACK TO"
	}
	pg.blank()
	pg.table([]string{"DEVICE", "SNAPSHOT", original, "RESTORED VOLUME"}, rows)
}
