package term

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const (
	oldAMI = "ami-0aaa1111222233334"
	newAMI = "ami-0bbb1111222233334"
)

var (
	night    = time.Date(2026, 3, 10, 3, 0, 0, 0, time.UTC)
	oldImage = image.Image{ID: oldAMI, Name: "db-2026-01", Created: night.Add(-55 * day)}
	newImage = image.Image{ID: newAMI, Name: "db-2026-03", Created: night.Add(-3 * day)}

	zoneFinding = guard.Finding{
		Name: "volume-replaced", Address: `aws_ebs_volume.data["a"]`, File: "main.tf", Line: 42,
		Cause:   "its availability_zone comes from the instance, so replacing the instance would replace the volume and lose its data",
		Fix:     "Take the zone from the subnet",
		Snippet: "resource \"aws_ebs_volume\" \"data\" {\n  availability_zone = aws_subnet.db.availability_zone\n}\n",
	}
	mountFinding = guard.Finding{Name: "no-mount-check", Warning: true, Cause: "no check shows that the data is mounted", Fix: "Add one"}
	surgeFinding = guard.Finding{Name: "cannot-surge", Warning: true, Address: `aws_instance.db["a"]`, Cause: "it has a fixed private_ip", Fix: "Use replace"}
)

func testPrinter(out *bytes.Buffer, width, height int) *Printer {
	p := &Printer{Out: out, Now: func() time.Time { return night }, Describe: func(s journal.Step) string { return string(s) }}
	if width > 0 {
		p.Size = func() (int, int) { return width, height }
	}
	return p
}

func planned(key string) rotation.PlannedMember {
	return rotation.PlannedMember{
		Key: key, InstanceID: "i-0123456789abcdef" + key, Zone: "eu-central-1a",
		FromAMI: oldAMI, ToAMI: newAMI, VolumeIDs: []string{"vol-0123456789abcdef" + key},
	}
}

func moved(key string, gap time.Duration) journal.Rotated {
	return journal.Rotated{Key: key, FromAMI: oldAMI, ToAMI: newAMI, NewInstance: "i-0fedcba987654321" + key, Gap: gap, Out: gap + 40*time.Second}
}

func samplePlan() rotation.Preview {
	return rotation.Preview{
		Fleet: "db", Strategy: "replace", Target: newImage,
		PassedOver: []image.PassedOver{{ID: "ami-0ccc1111222233334", Reason: "is 3h old, and min_age is 24h"}},
		Batches:    [][]rotation.PlannedMember{{planned("a")}, {planned("b"), planned("c")}},
		Left:       []string{"d"},
		Dependents: []guard.Change{{Address: `aws_route53_record.db["a"]`, Action: guard.Update, Attrs: []string{"records"}}},
		Pending:    []guard.Change{{Address: "aws_s3_bucket.logs", Action: guard.Create}},
		Findings:   []guard.Finding{mountFinding},
	}
}

func sampleRun() []event.Event {
	a, b := moved("a", 82*time.Millisecond), moved("b", 51*time.Second)
	events := []event.Event{
		{Kind: event.NewImage},
		{Kind: event.Started, Members: []journal.Rotated{a, b}},
		{Kind: event.StepStarted, Batch: 1, Step: "draining", Members: []journal.Rotated{a}},
		{Kind: event.Waiting, Batch: 1, Step: "draining", Message: "a is still draining from db-tg"},
		{Kind: event.StepDone, Batch: 1, Step: "draining"},
		{Kind: event.BatchDone, Batch: 1, Done: 1, Took: 95 * time.Second, Members: []journal.Rotated{a}},
		{Kind: event.StepStarted, Batch: 2, Done: 1, Step: "checking health", Members: []journal.Rotated{b}},
		{Kind: event.Warning, Done: 1, Message: "hook after_attach wrote:\nfirst line\nsecond line"},
		{Kind: event.BatchFailed, Batch: 2, Done: 1, Message: "b is unhealthy after 10m"},
		{
			Kind: event.Ended, Done: 1, Outcome: journal.RolledBack, Took: 14 * time.Minute, Members: []journal.Rotated{a},
			Message: "b is unhealthy after 10m", Next: "rotate rollback db",
			Situation: []string{"a and b serve", "vol-0123456789abcdefb is attached to i-0123456789abcdefb"},
		},
	}
	for i := range events {
		e := &events[i]
		e.Time, e.Fleet, e.Rotation, e.Total = night.Add(time.Duration(i)*time.Minute), "db", "20260310-0300", 2
		e.Target, e.TargetName = newAMI, newImage.Name
	}
	return events
}

func sampleStatus() rotation.Status {
	member := func(key, state string, ami image.Image) rotation.MemberStatus {
		m := planned(key)
		behind := ami.ID != newAMI
		return rotation.MemberStatus{Key: key, InstanceID: m.InstanceID, State: state, Zone: m.Zone, AMI: ami, VolumeIDs: m.VolumeIDs, Pinned: behind, Behind: behind}
	}
	return rotation.Status{
		Fleet: "db", Target: newImage,
		Members: []rotation.MemberStatus{member("a", "running", newImage), member("b", "absent", oldImage), member("c", "running", oldImage)},
		Rotation: &rotation.Progress{
			ID: "20260310-0300", By: "schedule", Rotated: []string{"a"}, Batch: []string{"b"}, Step: "launching",
			Hold: &journal.Hold{Outcome: journal.Halted, Reason: "no capacity", Since: night.Add(-90 * time.Minute)},
		},
		Rejected: []journal.Rejection{{AMI: "ami-0ddd1111222233334", Reason: "the canary failed", At: night.Add(-9 * day)}},
	}
}

func TestGolden(t *testing.T) {
	reports := map[string]func(*Printer){
		"plan": func(p *Printer) {
			p.Plan(samplePlan())
			p.Question(samplePlan())
		},
		"plan-refused": func(p *Printer) {
			twin := zoneFinding
			twin.Address = `aws_ebs_volume.data["b"]`
			p.Plan(rotation.Preview{
				Fleet: "db", Strategy: "surge", Target: newImage, Batches: [][]rotation.PlannedMember{{planned("a")}},
				Findings: []guard.Finding{zoneFinding, mountFinding, twin},
			})
		},
		"plan-rollback": func(p *Printer) {
			m := planned("a")
			m.FromAMI, m.ToAMI, m.VolumeIDs = newAMI, oldAMI, nil
			p.Plan(rotation.Preview{Fleet: "db", Strategy: "replace", Target: newImage, Back: true, Rotation: "20260310-0300", Batches: [][]rotation.PlannedMember{{m}}})
		},
		"plan-service": func(p *Printer) {
			a, b := planned("a"), planned("b")
			a.Role, a.Leads, a.HandsOver, b.Role = "leader", true, true, "follower"
			p.Plan(rotation.Preview{Fleet: "db", Strategy: "surge", Target: newImage, Batches: [][]rotation.PlannedMember{{b}, {a}}, Shrunk: true})
		},
		"status-service": func(p *Printer) {
			s := sampleStatus()
			a, b, c := &s.Members[0], &s.Members[1], &s.Members[2]
			a.Role, b.State, b.Role, b.Lag, c.Trouble = "leader", "running", "replica", "12 kB", "no server listens at 192.0.2.3"
			s.Rotation, s.Rejected, s.Problems = nil, nil, []string{"c is not known to serve: " + c.Trouble}
			p.Status(s, Timetable{})
		},
		"check": func(p *Printer) {
			p.Check("db", []guard.Finding{zoneFinding, surgeFinding}, 0, false)
			p.Gap()
			p.Check("cache", nil, 2, true)
		},
		"status": func(p *Printer) {
			p.Status(sampleStatus(), Timetable{Schedule: "0 3 * * TUE", Daemon: true, NextRun: night.Add(7 * day)})
		},
		"status-trouble": func(p *Printer) {
			s := sampleStatus()
			s.Rotation, s.Target, s.Next, p.Flags = nil, oldImage, "rotate now db --member b", "--config prod.hcl"
			s.Problems = []string{"b is down, as it has no instance", "a is on " + newAMI + ", which was rejected"}
			a, b, c := &s.Members[0], &s.Members[1], &s.Members[2]
			a.Behind, a.OnRejected, b.Down, b.Detached, c.Lacks = true, true, "it has no instance", b.VolumeIDs, newAMI
			s.Paused = true
			p.Status(s, Timetable{})
		},
		"history": func(p *Printer) {
			p.History("db", []journal.Entry{
				{ID: "20260303-0300", Target: oldAMI, Previous: "ami-0999", By: "schedule", Started: night.Add(-7 * day), Ended: night.Add(-7*day + 2*time.Hour), Outcome: journal.Finished, Rotated: []journal.Rotated{moved("a", time.Second), moved("b", 2340*time.Millisecond)}},
				{ID: "20260310-0300", Target: newAMI, Previous: oldAMI, By: "ops@bastion", Started: night, Ended: night.Add(14 * time.Minute), Outcome: journal.RolledBack, Reason: "a is unhealthy after 10m"},
			})
			p.Gap()
			p.History("cache", nil)
		},
	}
	goldenReports(t, reports)
}

func goldenReports(t *testing.T, reports map[string]func(*Printer)) {
	for name, report := range reports {
		t.Run(name, func(t *testing.T) {
			var pipe, window bytes.Buffer
			report(testPrinter(&pipe, 0, 0))
			report(testPrinter(&window, 80, 24))
			golden(t, name, "== in a pipe\n"+pipe.String()+"\n== in 80 columns\n"+window.String())
		})
	}
}

func TestRunInAPipe(t *testing.T) {
	var out bytes.Buffer
	follow(testPrinter(&out, 0, 0), sampleRun())
	golden(t, "run", out.String())
}

func TestForeignTextCannotDriveTheTerminal(t *testing.T) {
	const foreign = "x\x1b]0;title\a\x1b[2J\r\u009b1A\x9b\u202e\x7f\ndb: forged"
	finding := guard.Finding{Name: foreign, Address: foreign, File: foreign, Cause: foreign, Fix: foreign, Snippet: foreign}
	plan, status, events := samplePlan(), sampleStatus(), sampleRun()
	plan.Target.Name, plan.Batches[0][0].Key, plan.Pending[0].Address, plan.Findings[0] = foreign, foreign, foreign, finding
	status.Members[0].Key, status.Rotation.By, status.Rotation.Hold.Reason = foreign, foreign, foreign
	for i := range events {
		e := &events[i]
		e.Message, e.TargetName, e.Next, e.Situation = foreign, foreign, foreign, []string{foreign}
		e.Members = []journal.Rotated{{Key: foreign}}
	}

	var out bytes.Buffer
	p := testPrinter(&out, 0, 0)
	p.Plan(plan)
	p.Status(status, Timetable{})
	p.Check("db", []guard.Finding{finding}, 0, true)
	p.History("db", []journal.Entry{{By: foreign, Reason: foreign}})
	p.Error(errors.New(foreign))
	follow(p, events)
	out.Write(ASCII([]byte("\"\u009b\u202e\x7f\"")))

	for _, forbidden := range []string{"\x1b", "\a", "\r", "\x9b", "\u202e", "\x7f", "\ndb: forged"} {
		if strings.Contains(out.String(), forbidden) {
			t.Errorf("the output holds %q", forbidden)
		}
	}
	if !strings.Contains(out.String(), `x\x1b]0;title\x07`) {
		t.Error("the output hides that the text held controls")
	}
}

func TestASCIIKeepsWhatJSONMeans(t *testing.T) {
	if got, want := string(ASCII([]byte(`{"k":"é😀"}`))), `{"k":"\u00e9\ud83d\ude00"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func follow(p *Printer, events []event.Event) {
	f := p.Follow("db")
	for _, e := range events {
		f.Event(e)
	}
	f.Close()
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name+".golden")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs (-want +got); run with -update to accept:\n%s", path, diff)
	}
}
