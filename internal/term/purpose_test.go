package term

import (
	"bytes"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

func marked(key string, reason journal.Reason) rotation.PlannedMember {
	m := planned(key)
	m.ToAMI, m.Reason = oldAMI, reason
	return m
}

func replaced(key string, reason journal.Reason) journal.Rotated {
	m := moved(key, 2*time.Second)
	m.ToAMI, m.Reason = oldAMI, reason
	return m
}

func sampleRestore(restored string) *journal.Restore {
	return &journal.Restore{Member: "b", Set: "20260307-0300", Taken: night.Add(-3 * day), Swaps: []journal.Swap{
		{Device: "/dev/sdf", Snapshot: "snap-0123456789abcdef0", Original: "vol-0123456789abcdefb", Restored: restored},
	}}
}

func ask(p *Printer, plans ...rotation.Preview) {
	for _, plan := range plans {
		p.Plan(plan)
		p.Question(plan)
		p.Say("n")
		p.Gap()
	}
}

func TestGoldenOfReplacementsAndRestores(t *testing.T) {
	const restoredVolume = "vol-0fedcba987654321b"
	goldenReports(t, map[string]func(*Printer){
		"plan-replace": func(p *Printer) {
			gone := marked("c", journal.OnRequest)
			gone.InstanceID, gone.FromAMI = "", ""
			code := rotation.Preview{
				Fleet: "db", Purpose: journal.ToReplace, Strategy: "surge", Left: []string{"c"},
				Batches: [][]rotation.PlannedMember{{marked("a", journal.ForCode)}, {marked("b", journal.ForItsHost)}},
				Outdated: []journal.Outdated{
					{Key: "a", Arguments: []string{"instance_type", "user_data"}}, {Key: "b"}, {Key: "c", Arguments: []string{"instance_type", "user_data"}},
				},
				Cautions: []string{"Until this has ended, a plain apply would stop the remaining members all at once."},
				Pending:  []guard.Change{{Address: "aws_s3_bucket.logs", Action: guard.Create}},
			}
			one := rotation.Preview{Fleet: "db", Purpose: journal.ToReplace, Strategy: "replace", Batches: [][]rotation.PlannedMember{{marked("a", journal.OnRequest)}}}
			out, mend, back := one, one, one
			out.Out = []rotation.OutMember{{Key: "c", Problem: "it is stopped"}}
			mend.Mend, mend.Batches = true, [][]rotation.PlannedMember{{gone}}
			back.Back, back.Rotation = true, "20260310-0300"
			between := back
			between.Batches = nil
			ask(p, code, out, mend, back, between)
		},
		"plan-restore": func(p *Printer) {
			plan := rotation.Preview{
				Fleet: "db", Purpose: journal.ToRestore, Strategy: "surge", Restore: sampleRestore(""),
				Batches:  [][]rotation.PlannedMember{{marked("b", journal.ForItsData)}},
				Cautions: []string{"What b has written since the snapshots is left behind.", "b will disagree with its peers."},
			}
			back := plan
			back.Back, back.Rotation, back.Restore, back.Cautions = true, "20260310-0300", sampleRestore(restoredVolume), nil
			ask(p, plan, back)
			p.Plan(rotation.Preview{Fleet: "db", Purpose: journal.ToRestore, Findings: []guard.Finding{{Name: guard.SnapshotsUnusable, Cause: "b has no snapshots", Fix: "Take some"}}})
		},
		"status-replace": func(p *Printer) {
			s := sampleStatus()
			s.Members = append(s.Members, s.Members[0])
			s.Members[1].State, s.Members[3].Key = "running", "d"
			s.Target.ID, s.Rejected, s.Rotation.Purpose = "", nil, journal.ToReplace
			p.Status(s, Timetable{})
			p.Gap()
			s.Rotation.Hold, s.Members = nil, s.Members[:1]
			p.Status(s, Timetable{})
		},
		"status-scheduled": func(p *Printer) {
			s := sampleStatus()
			s.Rotation, s.Rejected, s.Members, s.Next, p.Flags = nil, nil, s.Members[:1], "rotate replace db --member a", "--config prod.hcl"
			s.Members[0].Notices = []journal.Notice{
				{Member: "a", Code: "instance-retirement", NotBefore: night.Add(9 * day)},
				{Member: "a", Code: "system-reboot", NotBefore: night.Add(-2 * time.Hour)},
			}
			p.Status(s, Timetable{})
		},
		"history-purposes": func(p *Printer) {
			entries := []journal.Entry{
				{Purpose: journal.ToReplace, Outcome: journal.Finished, Rotated: []journal.Rotated{replaced("a", journal.ForCode), replaced("b", journal.ForItsHost), replaced("c", journal.ForCode)}},
				{Purpose: journal.ToRestore, Outcome: journal.Cancelled, Restore: sampleRestore("")},
				{Purpose: journal.ToRestore, Outcome: journal.Cancelled, Restore: sampleRestore(restoredVolume)},
				{Purpose: journal.ToRestore, Outcome: journal.Finished, Restore: sampleRestore(restoredVolume), Rotated: []journal.Rotated{replaced("b", journal.ForItsData)}},
			}
			for i := range entries {
				e := &entries[i]
				e.Started = night.Add(time.Duration(i) * time.Hour)
				e.ID, e.By, e.Ended = e.Started.Format("20060102-1504"), "ops@bastion", e.Started.Add(5*time.Minute)
			}
			p.History("db", entries)
		},
		"snapshots": func(p *Printer) {
			p.Snapshots("db", []rotation.Set{
				{Member: "a", Rotation: "20260310-0255", Taken: night.Add(-4 * time.Minute), SizeGiB: 1100, State: "pending"},
				{Member: "a", Rotation: "20260307-0300", Taken: night.Add(-3 * day), SizeGiB: 100, State: "completed"},
				{Member: "b", Rotation: "20260307-0300", Taken: night.Add(-3 * day), SizeGiB: 50, State: "incomplete"},
			})
			p.Gap()
			p.Snapshots("cache", nil)
		},
	})
}

func TestAReplacementAndARestoreInAPipe(t *testing.T) {
	var out bytes.Buffer
	for _, end := range []event.Event{
		{Purpose: journal.ToReplace},
		{Purpose: journal.ToRestore, Situation: []string{"vol-0123456789abcdefb is kept"}},
	} {
		end.Kind, end.Outcome = event.Ended, journal.Finished
		events := []event.Event{{Kind: event.Started}, {Kind: event.BatchDone, Batch: 1}, end}
		for i := range events {
			e := &events[i]
			e.Time, e.Fleet, e.Rotation, e.Purpose, e.Members = night, "db", "20260310-0300", end.Purpose, []journal.Rotated{replaced("b", "")}
			e.Done, e.Total, e.Took = 1, 1, time.Minute
		}
		follow(testPrinter(&out, 0, 0), events)
		out.WriteByte('\n')
	}
	follow(testPrinter(&out, 0, 0), []event.Event{{Kind: event.Resumed, Time: night, Fleet: "db", Rotation: "20260310-0300", Purpose: journal.ToRestore, Back: true}})
	golden(t, "run-purposes", out.String())
}
