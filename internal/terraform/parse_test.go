package terraform

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

// recordings are made by `make record`.
var recordings = []string{"../check/testdata/terraform-aws6", "../check/testdata/tofu-aws5"}

func recorded(t testing.TB, dir, name string) []byte {
	t.Helper()
	src, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return src
}

func TestParseRecordedPlan(t *testing.T) {
	for _, dir := range recordings {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			plan, err := ParsePlan(bytes.NewReader(recorded(t, dir, "plan.json")))
			must(t, err)
			for address, holds := range map[string]func(guard.Change) bool{
				`aws_instance.sound["a"]`: func(c guard.Change) bool {
					// One unknown tag makes the provider report all of them as unknown.
					return c.Action == guard.Replace && c.After.ID == "" && c.After.AMI != c.Before.AMI && c.After.Subnet == c.Before.Subnet &&
						c.Before.Tags["Name"] == "sound" && len(c.After.Tags) == 0 && slices.Contains(c.Unknown, "tags") &&
						slices.Contains(c.Attrs, "ami") && !slices.Contains(c.Unknown, "ami") && !slices.Contains(c.Attrs, "instance_type")
				},
				"aws_volume_attachment.sound": func(c guard.Change) bool {
					return c.After.InstanceID == "" && c.After.VolumeID == c.Before.VolumeID && c.After.Device == "/dev/sdf"
				},
				"aws_ebs_volume.zoned":    func(c guard.Change) bool { return slices.Equal(c.ForcedBy, []string{"availability_zone"}) },
				"aws_instance.zoned[0]":   func(c guard.Change) bool { return slices.Equal(c.After.NoDevices, []string{"/dev/sdf"}) },
				"aws_instance.inline":     func(c guard.Change) bool { return c.After.RootSizeGiB == 8 && len(c.After.InlineDisks) == 1 },
				"aws_instance.fixed":      func(c guard.Change) bool { return c.CreateFirst && c.After.PrivateIP == "10.0.1.250" },
				"aws_instance.interface":  func(c guard.Change) bool { return len(c.After.Interfaces) == 1 },
				"terraform_data.follower": func(c guard.Change) bool { return c.Triggered },
				"terraform_data.after":    func(c guard.Change) bool { return c.Action == guard.NoOp && c.MovedFrom == "terraform_data.before" },
				"terraform_data.imported": func(c guard.Change) bool { return c.Importing },
				"terraform_data.dropped":  func(c guard.Change) bool { return c.Action == guard.Delete },
				"terraform_data.released": func(c guard.Change) bool { return c.Action == guard.Forget },
			} {
				if c, _ := plan.Find(address); !holds(c) {
					t.Errorf("%s: got %+v", address, c)
				}
			}
			if _, kept := plan.Find("aws_vpc.main"); kept || !slices.Equal(plan.Outputs, []string{"address"}) {
				t.Errorf("something unchanged was kept; outputs %q", plan.Outputs)
			}
			if strings.Contains(fmt.Sprint(plan), "hunter2") {
				t.Error("the plan holds user data")
			}
		})
	}
}

func TestStateAndPlanAgreeOnAddresses(t *testing.T) {
	for _, dir := range recordings {
		plan, err := ParsePlan(bytes.NewReader(recorded(t, dir, "plan.json")))
		must(t, err)
		state, err := ParseState(recorded(t, dir, "state.json"))
		must(t, err)
		for _, c := range plan.Changes {
			if c.Type == guard.InstanceType && !slices.ContainsFunc(state.Instances, func(in inventory.StateInstance) bool {
				return in.Address == c.Address && in.ID == c.Before.ID && in.AMI == c.Before.AMI && in.Zone == c.Before.Zone
			}) {
				t.Errorf("%s: the state lacks %s", dir, c.Address)
			}
		}
		if len(state.Attachments) != 4 || len(state.Volumes) != 4 {
			t.Errorf("%s: got %+v", dir, state)
		}
	}
}

func TestParseState(t *testing.T) {
	got, err := ParseState([]byte(`{"version":4,"lineage":"l","serial":7,"resources":[
		{"mode":"data","type":"aws_instance","name":"other","instances":[{"attributes":{"id":"i-0"}}]},
		{"mode":"managed","type":"odd_thing","name":"a","instances":[{"attributes":{"id":5}}]},
		{"module":"module.db[\"b\"]","mode":"managed","type":"aws_instance","name":"this","provider":"p.west","instances":[
			{"index_key":0,"status":"tainted","attributes":{"id":"i-1"}},
			{"index_key":0,"deposed":"00ff","attributes":{"id":"i-2"}}]}]}`))
	must(t, err)
	const address = `module.db["b"].aws_instance.this[0]`
	want := inventory.State{Lineage: "l", Serial: 7, Instances: []inventory.StateInstance{
		{Address: address, ID: "i-1", Provider: "p.west", Tainted: true},
		{Address: address, ID: "i-2", Provider: "p.west", Deposed: true},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadInputIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, src := range []string{
		`hunter2`, `{"secret":"hunter2"`, `{"version":3,"format_version":"2.0"}`, `{"version":"hunter2","format_version":["hunter2"]}`,
		`{"format_version":"1.2","errored":true}`, `{"format_version":"1.2"`, `{"format_version":"1.2",`, `["hunter2"]`,
		`{"format_version":"1.2","resource_changes":[{"mode":"managed","change":{"actions":["explode"],"after":{"a":"hunter2"}}}]}`,
	} {
		_, planErr := ParsePlan(strings.NewReader(src))
		_, stateErr := ParseState([]byte(src))
		for _, err := range []error{planErr, stateErr} {
			if err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: got %v", src, err)
			}
		}
	}
}

func TestTagsAreKeptWhileTagsAllIsUnknown(t *testing.T) {
	o, err := parseObject([]byte(`{"tags":{"Name":"db","Blank":"","Later":null}}`))
	must(t, err)
	if diff := cmp.Diff(map[string]string{"Name": "db", "Blank": ""}, o.Tags); diff != "" {
		t.Error(diff)
	}
}

// An instance's network_interface is a list of blocks, and an Elastic IP's is an id.
func TestAnElasticIPIsReadByItsOwnSchema(t *testing.T) {
	plan, err := ParsePlan(strings.NewReader(`{"format_version": "1.2", "resource_changes": [{
		"address": "aws_eip.db", "mode": "managed", "type": "aws_eip", "change": {"actions": ["update"],
		"before": {"id": "eipalloc-1", "public_ip": "127.0.0.9", "network_interface": "eni-1"},
		"after": {"network_interface": "eni-1"}, "after_unknown": {"instance": true}}}]}`))
	must(t, err)
	if got := plan.Changes[0].Before.PublicIP; got != "127.0.0.9" {
		t.Errorf("its address is %q", got)
	}
}

func TestMarksUnknown(t *testing.T) {
	for marks, want := range map[string]bool{
		``: false, `false`: false, `true`: true, `[{"true":false,"a\"t":[]}]`: false, `[{"a\\":[false,true]}]`: true,
	} {
		if marksUnknown([]byte(marks)) != want {
			t.Errorf("%s: want %t", marks, want)
		}
	}
}

func BenchmarkParsePlan(b *testing.B) {
	var sample struct {
		Changes []json.RawMessage `json:"resource_changes"`
	}
	must(b, json.Unmarshal(recorded(b, recordings[0], "plan.json"), &sample))
	var member string // an instance, its volume and its attachment
	for _, c := range sample.Changes {
		if address, _, _ := strings.Cut(string(c), ","); strings.HasSuffix(address, `.sound"`) || strings.HasSuffix(address, `.sound[\"a\"]"`) {
			member += string(c) + ","
		}
	}
	for _, members := range []int{100, 1000} {
		list := "[" + strings.TrimSuffix(strings.Repeat(member, members), ",") + "]"
		// The copy stands in for the parts of a plan that are skipped.
		src := []byte(`{"format_version":"1.2","prior_state":` + list + `,"resource_changes":` + list + `}`)
		b.Run(fmt.Sprint(members, "members"), func(b *testing.B) {
			b.SetBytes(int64(len(src)))
			b.ReportAllocs()
			for b.Loop() {
				_, err := ParsePlan(bytes.NewReader(src))
				must(b, err)
			}
		})
	}
}

func TestAChangeMentionsTheVolumesInItsNewValues(t *testing.T) {
	plan, err := ParsePlan(strings.NewReader(`{"format_version":"1.2","resource_changes":[
		{"address":"aws_iam_policy.a","mode":"managed","type":"aws_iam_policy","change":{"actions":["update"],
			"before":{"policy":"vol-0ccccccccccccccc1"},
			"after":{"policy":"hunter2\nvol-0bbbbbbbbbbbbbbb1 volume/vol-0bbbbbbbbbbbbbbb1 vol-data Store_vol0ddddddddddddddd1","deep":[{"id":"vol-0aaaaaa1"}]}}}]}`))
	must(t, err)
	if diff := cmp.Diff([]string{"vol-0aaaaaa1", "vol-0bbbbbbbbbbbbbbb1", "vol-0ddddddddddddddd1"}, plan.Changes[0].Mentions); diff != "" {
		t.Error(diff)
	}
}
