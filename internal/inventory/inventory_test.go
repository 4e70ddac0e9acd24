package inventory

import (
	"context"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPatternKey(t *testing.T) {
	for _, tc := range []struct{ pattern, address, key string }{
		{`aws_instance.db[*]`, `aws_instance.db[10]`, "10"},
		{`aws_instance.db[*]`, `aws_instance.db["a.b[\"c\"]"]`, `a.b["c"]`},
		{`aws_instance.db[*]`, `aws_instance.db["$${x}"]`, "${x}"},
		{`aws_instance.db`, `aws_instance.db`, "db"},
		{`module.db[*].aws_instance.this[0]`, `module.db["b"].aws_instance.this[0]`, "b"},
		{`module.db.aws_instance.this["x.y"]`, `module.db.aws_instance.this["x.y"]`, "this"},
		{`module.zone[*].aws_instance.db[*]`, `module.zone["eu"].aws_instance.db[2]`, "eu/2"},

		{`aws_instance.db[*]`, `aws_instance.db`, ""},
		{`aws_instance.db`, `aws_instance.db[0]`, ""},
		{`aws_instance.db[*]`, `aws_instance.db2[0]`, ""},
		{`aws_instance.db[*]`, `module.x.aws_instance.db[0]`, ""},
	} {
		p, err := ParsePattern(tc.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if key, ok := p.Key(tc.address); key != tc.key || ok != (tc.key != "") {
			t.Errorf("%s on %s: got %q, %v; want %q", tc.pattern, tc.address, key, ok, tc.key)
		}
	}
}

func TestPatternCoversAsATargetDoes(t *testing.T) {
	patterns, err := ParsePatterns([]string{"terraform_data.join", "module.dns"})
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]bool{
		`terraform_data.join`: true, `terraform_data.join["a"]`: true, `module.dns[0].x.y`: true,
		`terraform_data.joined`: false, `module.dns2.x.y`: false, `module.a.terraform_data.join`: false,
	} {
		if got := patterns.Covers(address); got != want {
			t.Errorf("%s: got %v", address, got)
		}
	}
}

func TestBadPatterns(t *testing.T) {
	for _, text := range []string{"", "db", "aws_instance.db[", "aws_instance.*", "aws_instance.db[a]", "aws_instance. db", "module.db.aws_instance"} {
		if _, err := ParsePattern(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestParkingPlaceKeepsTheKey(t *testing.T) {
	for _, key := range []string{"a", "eu/2", `a"b`, "${x}"} {
		address := ParkedAddress("db", key)
		if got, ok := ParkedKey("db", address); !ok || got != key {
			t.Errorf("%s gives %q, want %q", address, got, key)
		}
		if _, ok := ParkedKey("d", address); ok {
			t.Errorf("%s counts for another fleet", address)
		}
	}
}

func TestCompareKeys(t *testing.T) {
	want := []string{"0", "2", "10", "a", "db-02", "db-2", "db-10", "db-10a", "eu/9", "eu/10"}
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortFunc(got, CompareKeys); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestSameDevice(t *testing.T) {
	if !SameDevice("sdf", "/dev/xvdf") || SameDevice("/dev/sdf", "/dev/sdg") || SameDevice("xvdba", "sda") {
		t.Error("devices are told apart by their letters alone")
	}
}

type ec2 map[string]Instance

func (e ec2) Instances(_ context.Context, ids []string) (found []Instance, _ error) {
	for _, id := range ids {
		if in, ok := e[id]; ok {
			found = append(found, in)
		}
	}
	return found, nil
}

func TestTakePairsByIDAndBelievesEC2(t *testing.T) {
	crossed := Attachment{Address: "module.disks.aws_volume_attachment.x[2]", VolumeID: "vol-10", InstanceID: "i-10", Device: "/dev/sdf"}
	state := State{
		Instances: []StateInstance{
			{Address: "aws_instance.db[10]", ID: "i-10", AMI: "ami-state"},
			{Address: "aws_instance.db[2]", ID: "i-2", AMI: "ami-state", Zone: "z"},
			{Address: "aws_instance.db[2]", ID: "i-deposed", Deposed: true},
			{Address: "aws_instance.bastion", ID: "i-bastion"},
			{Address: ParkedAddress("db", "2"), ID: "i-parked"},
		},
		Attachments: []Attachment{crossed},
	}
	live := ec2{"i-10": {ID: "i-10", AMI: "ami-live", Power: Running}, "i-parked": {ID: "i-parked"}, "i-bastion": {ID: "i-bastion"}}
	patterns, _ := ParsePatterns([]string{"aws_instance.db[*]"})

	fleet, err := Take(t.Context(), state, patterns, live)
	if err != nil {
		t.Fatal(err)
	}
	want := []Member{
		{Key: "2", Address: "aws_instance.db[2]", Instance: Instance{ID: "i-2", AMI: "ami-state", Zone: "z"}},
		{Key: "10", Address: "aws_instance.db[10]", Instance: live["i-10"], Attachments: []Attachment{crossed}},
	}
	if diff := cmp.Diff(want, fleet.Members); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(map[string]Instance{"i-10": live["i-10"], "i-parked": live["i-parked"]}, fleet.Live); diff != "" {
		t.Error(diff)
	}
	if m, ok := fleet.Member("10"); !ok || m.Instance.ID != "i-10" {
		t.Errorf("member 10 is %+v", m)
	}
}
