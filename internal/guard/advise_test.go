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
		harm  string
	}{
		"tags":                {plain: &Plan{Changes: []Change{tags, bucket, other("aws_route53_record.old", Delete)}}},
		"one restart":         {&Plan{Changes: []Change{script("0")}}, "restart 1 instance"},
		"two restarts":        {&Plan{Changes: []Change{script("0"), script("1")}}, "restart 2 instances"},
		"a volume":            {&Plan{Changes: []Change{tags, volume}}, "destroy a volume, aws_ebs_volume.data"},
		"a member":            {&Plan{Changes: []Change{instance("1")}}, "destroy aws_instance.db"},
		"an attachment":       {&Plan{Changes: []Change{attachment("1")}}, "destroy aws_volume_attachment.data"},
		"somebody's database": {&Plan{Changes: []Change{tags, other("aws_db_instance.x", Replace)}}, "destroy aws_db_instance.x"},
		"no plan":             {nil, "cannot plan"},
	} {
		findings := []Finding{pendingTouchesFleet(tags), pendingNotSeparable(record), moveOrImport(bucket), {Name: StopProtection}, {Fix: Register}}
		for _, f := range Advise(findings, inventory.Fleet{}, Apply{Plan: c.plain, Command: "tofu apply"}) {
			if offered := strings.Contains(f.Fix+f.Snippet, "tofu apply"); offered != (c.harm == "") || !strings.Contains(f.Fix, c.harm) {
				t.Errorf("%s: got %+v", name, f)
			}
		}
	}
}

func TestPendingChangesAreRolledOutOrAppliedAlone(t *testing.T) {
	var fleet inventory.Fleet
	for _, key := range []string{"0", "1"} {
		fleet.Members = append(fleet.Members, inventory.Member{Key: key, Address: "aws_instance.db[" + key + "]"})
	}
	edit := func(key string, attrs ...string) Change { return other("aws_instance.db["+key+"]", Update, attrs...) }
	forced := func(by ...string) Change { return instance("0").with(func(c *Change) { c.ForcedBy = by }) }
	var (
		resized  = edit("0", "instance_type")
		profile  = other("aws_iam_instance_profile.new", Create)
		grown    = other(`aws_ebs_volume.data["a"]`, Update, "size")
		follower = other("aws_route53_record.db", Update, "records").with(func(c *Change) { c.Unknown = c.Attrs })
		gone     = Finding{Name: OldAMIGone, Address: resized.Address, Warning: true}
		wipes    = Finding{Name: ProvisionerFormats, Address: profile.Address}
	)
	const first = "rotate replace db --member 0"
	for name, c := range map[string]struct {
		finding   func(Change) Finding // of the first change
		plain     []Change
		replacing bool
		beside    Finding
		snippet   string
	}{
		"every member's type":    {finding: pendingTouchesFleet, plain: []Change{resized, edit("1", "instance_type")}, snippet: "rotate replace db"},
		"one member's user data": {finding: pendingTouchesFleet, plain: []Change{edit("0", "user_data"), edit("1", "tags")}, snippet: first},
		"a root disk":            {finding: pendingTouchesFleet, plain: []Change{edit("0", "root_block_device")}, snippet: first},
		"a profile":              {finding: pendingNotSeparable, plain: []Change{edit("0", "iam_instance_profile")}, snippet: first},
		"a key pair":             {finding: pendingTouchesFleet, plain: []Change{forced("key_name")}, snippet: first},
		"tainted":                {finding: pendingTouchesFleet, plain: []Change{forced()}, snippet: first},
		"what follows a member":  {finding: pendingNotSeparable, plain: []Change{follower, forced("key_name")}, snippet: first},

		"an AMI":                    {finding: pendingTouchesFleet, plain: []Change{forced("ami")}, snippet: Ignoring("ami")},
		"a type, and the AMI gone":  {finding: pendingTouchesFleet, plain: []Change{resized}, beside: gone, snippet: Ignoring("instance_type")},
		"a member that rides along": {finding: pendingNotSeparable, plain: []Change{resized}, replacing: true},
		"tags":                      {finding: pendingTouchesFleet, plain: []Change{edit("0", "tags")}, snippet: "tofu apply"},
		"a protection":              {finding: pendingTouchesFleet, plain: []Change{edit("0", "disable_api_stop")}, snippet: "tofu apply"},

		"a volume":                    {finding: pendingTouchesFleet, plain: []Change{grown}, snippet: "tofu apply"},
		"a volume, in a replacement":  {finding: pendingTouchesFleet, plain: []Change{grown}, replacing: true, snippet: `tofu apply '-target=aws_ebs_volume.data["a"]'`},
		"a new profile, and a member": {finding: pendingNotSeparable, plain: []Change{profile, edit("0", "iam_instance_profile")}, snippet: "tofu apply -target=" + profile.Address},
		"a group that is replaced":    {finding: pendingNotSeparable, plain: []Change{other("aws_security_group.db", Replace), resized}, replacing: true},
		"something that formats":      {finding: pendingNotSeparable, plain: []Change{profile, resized}, replacing: true, beside: wipes},
	} {
		apply := Apply{Plan: &Plan{Changes: c.plain}, Command: "tofu apply", Fleet: "db", Replacing: c.replacing}
		f := Advise([]Finding{c.finding(c.plain[0]), c.beside}, fleet, apply)[0]
		if f.Snippet != c.snippet || strings.Contains(f.Snippet, "-target") != strings.Contains(f.Fix, "only if the plan changes no instance") {
			t.Errorf("%s: got %+v", name, f)
		}
	}

	f := Advise([]Finding{{Name: StopProtection}}, fleet, Apply{Plan: &Plan{Changes: []Change{resized}}, Command: "tofu apply"})[0]
	if strings.Contains(f.Fix, "tofu apply") || !strings.Contains(f.Fix, "Revert the members' other changes") {
		t.Errorf("a protection beside a restart: got %+v", f)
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
