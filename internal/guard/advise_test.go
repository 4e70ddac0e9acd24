package guard

import (
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/inventory"
)

func TestAnApplyIsAdvisedOnlyIfItHarmsNothing(t *testing.T) {
	tags := other("aws_instance.db[0]", Update, "tags")
	script := func(key string) Change { return other("aws_instance.db["+key+"]", Update, "user_data") }
	for name, c := range map[string]struct {
		plain *Plan
		down  bool
		harm  string
	}{
		"tags":                     {plain: &Plan{Changes: []Change{tags, bucket, other("aws_route53_record.old", Delete)}}},
		"one restart":              {plain: &Plan{Changes: []Change{script("0")}}},
		"one restart, another out": {&Plan{Changes: []Change{script("0")}}, true, "while a member is down"},
		"two restarts":             {&Plan{Changes: []Change{script("0"), script("1")}}, false, "restart 2 instances"},
		"a volume":                 {&Plan{Changes: []Change{tags, volume}}, false, "destroy a volume, aws_ebs_volume.data"},
		"a member":                 {&Plan{Changes: []Change{instance("1")}}, false, "destroy aws_instance.db"},
		"an attachment":            {&Plan{Changes: []Change{attachment("1")}}, false, "destroy aws_volume_attachment.data"},
		"somebody's database":      {&Plan{Changes: []Change{tags, other("aws_db_instance.x", Replace)}}, false, "destroy aws_db_instance.x"},
		"no plan":                  {nil, false, "cannot plan"},
	} {
		fleet := inventory.Fleet{Members: []inventory.Member{{Instance: inventory.Instance{Power: inventory.Running}}}}
		if c.down {
			fleet.Members[0].Instance.Power = inventory.Stopped
		}
		findings := []Finding{pendingTouchesFleet(tags), pendingNotSeparable(record), moveOrImport(bucket), {Name: StopProtection}, {Fix: Register}}
		for _, f := range Advise(findings, fleet, Apply{Plan: c.plain, Command: "tofu apply"}) {
			if offered := strings.Contains(f.Fix+f.Snippet, "tofu apply"); offered != (c.harm == "") || !strings.Contains(f.Fix, c.harm) {
				t.Errorf("%s: got %+v", name, f)
			}
		}
	}
}

func TestWhatWouldReplaceOrRestartIsToBeIgnored(t *testing.T) {
	fromImage := volume.with(func(c *Change) { c.ForcedBy = []string{"snapshot_id"} })
	s := scope(t)
	s.Baseline = NewSet([]Change{fromImage})
	for want, findings := range map[string][]Finding{
		"snapshot_id": append(Rehearsal(s, batch(fromImage)).Findings, Staging(s.Patterns, Plan{}, Plan{Changes: []Change{fromImage, attachment("0")}})...),
		"user_data":   {pendingTouchesFleet(other("aws_instance.db[0]", Update, "public_ip", "user_data"))},
	} {
		for _, f := range findings {
			if f.Snippet != Ignoring(want) {
				t.Errorf("got %+v, want it to ignore %s", f, want)
			}
		}
	}
}

func TestAcceptance(t *testing.T) {
	const member = `module.db["a"].aws_instance.this[0]`
	for _, c := range []struct {
		accept  Acceptance
		finding Finding
		want    bool
	}{
		{Acceptance{Name: StaleCheckout}, Finding{Name: StaleCheckout, Address: member}, true},
		{Acceptance{Name: StaleCheckout}, Finding{Name: VolumeTags}, false},
		{Acceptance{Provisioner, "module.db.aws_instance.this"}, Finding{Name: Provisioner, Address: member}, true},
		{Acceptance{Provisioner, member}, Finding{Name: Provisioner, Address: member}, true},
		{Acceptance{Provisioner, `module.db["b"].aws_instance.this[0]`}, Finding{Name: Provisioner, Address: member}, false},
		{Acceptance{Provisioner, "aws_instance.db"}, Finding{Name: Provisioner, Address: "aws_instance.db2"}, false},
		{Acceptance{Provisioner, "module.db"}, Finding{Name: Provisioner, Address: member}, false},
		{Acceptance{Name: Provisioner}, Finding{Name: Provisioner, Address: member}, false},
		{Acceptance{Provisioner, member}, Finding{Name: ProvisionerFormats, Address: member}, false},
		{Acceptance{Name: UserDataFormats}, Finding{Name: UserDataFormats, Warning: true}, true},
		{Acceptance{Name: UserDataFormats}, Finding{Name: UserDataFormats}, false},
		{Acceptance{VolumeDestroyed, member}, Finding{Name: VolumeDestroyed, Address: member}, false},
	} {
		marked := Accepted{c.accept}.Mark([]Finding{c.finding})
		if marked[0].Accepted != c.want || c.want && len(Errors(marked))+len(Unaccepted(marked)) > 0 {
			t.Errorf("%s made %+v", c.accept, marked[0])
		}
	}
}
