package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// fleetOf reads members as key:zone:ami.
func fleetOf(members string) (fleet inventory.Fleet) {
	for _, m := range strings.Fields(members) {
		parts := strings.Split(m, ":")
		fleet.Members = append(fleet.Members, inventory.Member{Key: parts[0], Instance: inventory.Instance{Zone: parts[1], AMI: parts[2]}})
	}
	return fleet
}

func spelled(batches [][]inventory.Member) string {
	return strings.Join(slice.Map(batches, func(batch []inventory.Member) string {
		return strings.Join(slice.Map(batch, func(m inventory.Member) string { return m.Key }), "")
	}), " ")
}

func TestPartition(t *testing.T) {
	const five = "a:x:1 b:x:1 c:x:1 d:x:1 e:x:1"
	two := config.BatchSize{N: 2}
	for _, tc := range []struct {
		name, members string
		rollout       config.Rollout
		oneVariable   bool
		done          int
		want          string
	}{
		{name: "canary first", members: five, rollout: config.Rollout{Canary: 1, BatchSize: two}, want: "a bc de"},
		{name: "one canary a rotation", members: five, rollout: config.Rollout{Canary: 1, BatchSize: two}, done: 1, want: "ab cd e"},
		{name: "a percentage rounds down", members: five, rollout: config.Rollout{BatchSize: config.BatchSize{N: 59, Percent: true}}, want: "ab cd e"},
		{name: "but not to zero", members: "a:x:1 b:x:1", rollout: config.Rollout{BatchSize: config.BatchSize{N: 1, Percent: true}}, want: "a b"},
		{name: "zone by zone", members: "a:y:1 b:x:1 c:y:1 d:x:1 e:x:1", rollout: config.Rollout{BatchSize: two}, want: "bd e ac"},
		{name: "the leader goes alone and last", members: five, rollout: config.Rollout{BatchSize: two, Last: []string{"a"}, Skip: []string{"e"}}, want: "bc d a"},
		{name: "members on the target stay", members: "a:x:new b:x:1", rollout: config.Rollout{BatchSize: two}, want: "b"},
		{name: "one variable, one old AMI", members: "a:x:1 b:x:2 c:x:1", rollout: config.Rollout{BatchSize: two}, oneVariable: true, want: "ac b"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := config.Fleet{Rollout: tc.rollout, TFVars: config.TFVars{Old: "old"}}
			if tc.oneVariable {
				f.TFVars.Old = ""
			}
			got := Partition(f, State{Record: &journal.Rotation{Target: "new", Batches: tc.done}}, Observed{Fleet: fleetOf(tc.members)})
			if spelled(got) != tc.want {
				t.Errorf("got %q, want %q", spelled(got), tc.want)
			}
		})
	}
}

// What a preview shows has to be what happens, batch after batch.
func TestTheRestOfAPartitionIsThePartitionOfTheRest(t *testing.T) {
	property := rapid.Custom(func(t *rapid.T) error {
		var fleet inventory.Fleet
		for i := range rapid.IntRange(1, 30).Draw(t, "members") {
			zone := rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "zone")
			fleet.Members = append(fleet.Members, inventory.Member{Key: fmt.Sprint(i), Instance: inventory.Instance{Zone: zone, AMI: "1"}})
		}
		f := config.Fleet{Rollout: config.Rollout{
			Canary: rapid.IntRange(0, 3).Draw(t, "canary"), Last: []string{"3"},
			BatchSize: config.BatchSize{N: rapid.IntRange(1, 40).Draw(t, "size"), Percent: rapid.Bool().Draw(t, "percent")},
		}}
		r := &journal.Rotation{Target: "new"}
		previewed := Partition(f, State{Record: r}, Observed{Fleet: fleet})
		for _, batch := range previewed {
			next := Partition(f, State{Record: r}, Observed{Fleet: fleet})[0]
			if spelled([][]inventory.Member{next}) != spelled([][]inventory.Member{batch}) || batch[0].Instance.Zone != batch[len(batch)-1].Instance.Zone {
				return fmt.Errorf("batch %d is %v in %s", r.Batches+1, next, spelled(previewed))
			}
			for _, m := range batch {
				fleet.Members[slices.IndexFunc(fleet.Members, func(x inventory.Member) bool { return x.Key == m.Key })].Instance.AMI = "new"
			}
			r.Batches++
		}
		if left := Due(f, r, fleet); len(left) > 0 {
			return fmt.Errorf("%d members are in no batch", len(left))
		}
		return nil
	})
	for seed := range 200 {
		if err := property.Example(seed); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestChooseTarget(t *testing.T) {
	early := image.Image{ID: "early", Created: time.Unix(1, 0), State: image.Available}
	late := image.Image{ID: "late", Created: time.Unix(2, 0), State: image.Available}
	for _, tc := range []struct {
		name             string
		newest, variable image.Image
		barred, merged   bool
		want             string
	}{
		{name: "a newer image", newest: late, variable: early, want: "late"},
		{name: "the variable is ahead", newest: early, variable: late, want: "late"},
		{name: "ahead and rejected", newest: early, variable: late, barred: true},
		{name: "the variable's image is gone", newest: early, want: "early"},
		{name: "nothing qualifies", variable: late},
		{name: "a merged value goes first", newest: late, variable: early, merged: true, want: "early"},
	} {
		if got := chooseTarget(tc.newest, tc.variable, tc.barred, tc.merged).ID; got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestAStrayHasNothingButWhatItsLaunchGaveIt(t *testing.T) {
	type tags = map[string]string
	name := tags{"Name": "db-a"}
	for _, c := range []struct {
		what         string
		planned, has tags
		disk         string
		want         bool
	}{
		{"the planned tags", name, name, "", true},
		{"no tags, as planned", nil, nil, "", true},
		{"a tag from AWS", name, tags{"Name": "db-a", "aws:ec2launchtemplate:id": "lt-1"}, "", true},
		{"its inline disk", name, name, "/dev/xvdb", true},
		{"its image's disk", name, name, "/dev/sdc", true},
		{"tags that the plan did not know", nil, name, "", false},
		{"one more tag", name, tags{"Name": "db-a", "Owner": "another team"}, "", false},
		{"another disk", name, name, "/dev/sdz", false},
	} {
		in := inventory.Instance{AMI: "new", Tags: c.has}
		if c.disk != "" {
			in.Disks = []inventory.Disk{{Device: c.disk, DeleteOnTermination: true}}
		}
		launches := []journal.Launch{{Specs: []journal.LaunchSpec{{AMI: "new", Tags: c.planned, Disks: []string{"/dev/sdb"}}}}}
		if got := vouchedFor(in, launches, []string{"/dev/sdc"}); got != c.want {
			t.Errorf("an instance with %s counts as a stray: %t, want %t", c.what, got, c.want)
		}
	}
}
