package term

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/rotation"
)

// Plan writes what a run would do.
func (p *Printer) Plan(plan rotation.Preview) {
	pg := p.page()
	pg.prose(line{{plan.Fleet + ": ", strong}}, strong, headline(plan))
	if !plan.Mend {
		pg.blank()
	}
	if plan.Target.ID != "" && !plan.Mend {
		label := "Target"
		if plan.Back {
			label = "Leaving"
		}
		pg.field(label, plain, p.image(plan.Target))
	}
	label := "Passed over"
	for _, over := range plan.PassedOver {
		pg.field(label, plain, over.ID+" "+over.Reason)
		label = ""
	}
	if !plan.Mend {
		pg.field("Strategy", plain, plan.Strategy)
	}
	if plan.Rotation != "" {
		pg.field("Rotation", plain, plan.Rotation+", already open")
	}
	if len(plan.Left) > 0 {
		pg.field("Left behind", caution, some(plan.Left))
	}
	label = "Out already"
	for _, m := range plan.Out {
		pg.field(label, bad, m.Key+": "+m.Problem)
		label = ""
	}
	pg.batches(plan)
	pg.changes("These change along with the members:", plan.Dependents)
	pg.changes("These were pending already, and are not part of the rotation:", plan.Pending)
	pg.findings(plan.Findings)
	if errors := len(guard.Errors(plan.Findings)); errors > 0 {
		pg.blank()
		pg.add(span{plan.Fleet + ": ", strong}, span{"cannot rotate", bad}, span{" (" + tally(plan.Findings) + ")", plain})
	}
	pg.flush()
}

// Question asks whether to carry out the plan. The answer is typed on the same line.
func (p *Printer) Question(plan rotation.Preview) {
	question := headline(plan)
	question = strings.ToUpper(question[:1]) + question[1:]
	if len(plan.Batches) == 0 && len(plan.Left) == 0 {
		question = "Go on"
	}
	l := line{{plan.Fleet + ": " + question + "?", strong}, {" [y/N] ", plain}}
	fmt.Fprint(p.Out, "\n", l.render(p.Color))
}

func headline(plan rotation.Preview) string {
	members := count(len(slices.Concat(plan.Batches...)), "member")
	batches := count(len(plan.Batches), "batch")
	switch {
	case plan.Mend:
		return "bring back " + members + ", and stop none that serves"
	case len(plan.Batches) > 0 && len(plan.Out) > 0:
		return fmt.Sprintf("roll back %s in %s, with %s out of service", members, batches, count(len(plan.Out), "member"))
	case len(plan.Batches) > 0 && plan.Back:
		return fmt.Sprintf("roll back %s in %s", members, batches)
	case len(plan.Batches) > 0:
		return fmt.Sprintf("replace %s in %s", members, batches)
	case plan.Back:
		return "replace no member, and reject the image"
	case len(plan.Left) > 0:
		return "replace no member, and leave " + count(len(plan.Left), "member") + " behind"
	case plan.Target.ID == "":
		return "no image to move to"
	}
	return "no member to replace"
}

func (pg *page) batches(plan rotation.Preview) {
	if len(plan.Batches) == 0 {
		return
	}
	// Going forward, every member gets the target, and a column of it would only be noise.
	showTo := slices.ContainsFunc(slices.Concat(plan.Batches...), func(m rotation.PlannedMember) bool {
		return m.ToAMI != plan.Target.ID
	})
	headings := []string{"BATCH", "MEMBER", "ZONE", "INSTANCE", "FROM", "VOLUMES"}
	const roleColumn, toColumn = 2, 5
	if showTo {
		headings = slices.Insert(headings, toColumn, "TO")
	}
	showRole := slices.ContainsFunc(slices.Concat(plan.Batches...), func(m rotation.PlannedMember) bool { return m.Role != "" })
	if showRole {
		headings = slices.Insert(headings, roleColumn, "ROLE")
	}
	var rows []line
	var leaders []string
	for i, batch := range plan.Batches {
		number := strconv.Itoa(i + 1)
		if i == 0 && len(plan.Batches) > 1 && plan.Rotation == "" && !plan.Back {
			number += " canary"
		}
		for _, m := range batch {
			row := line{{number, plain}, {m.Key, strong}, {m.Zone, plain}, {m.InstanceID, plain}, {m.FromAMI, plain}, volumes(m.VolumeIDs)}
			if showTo {
				row = slices.Insert(row, toColumn, span{m.ToAMI, plain})
			}
			if showRole {
				row = slices.Insert(row, roleColumn, span{m.Role, plain})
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

func (pg *page) changes(title string, changes []guard.Change) {
	if len(changes) == 0 {
		return
	}
	pg.blank()
	pg.prose(line{pad(2)}, plain, title)
	for _, c := range changes {
		action := span{string(c.Action), plain}
		if c.Action == guard.Replace || c.Action == guard.Delete {
			action.style = caution
		}
		attrs := ""
		if len(c.Attrs) > 0 && c.Action == guard.Update {
			attrs = "(" + some(c.Attrs) + ")"
		}
		pg.add(pad(4), action, pad(9-action.width()), span{c.Address, plain}, pad(1), span{attrs, faint})
	}
}
