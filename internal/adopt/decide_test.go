package adopt

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
)

const plainInstance = "resource \"aws_instance\" \"db\" {\n  ami = var.ami\n}\n"

func TestWhatCannotBeEditedIsExplained(t *testing.T) {
	for _, c := range []struct {
		want, state string
		files       map[string]string
	}{
		{"Spot", "aws_instance.db i-1 instance_lifecycle=spot", map[string]string{"main.tf": plainInstance}},
		{"tainted", "aws_instance.db i-1 status=tainted", map[string]string{"main.tf": plainInstance}},
		{"the state holds aws_instance.db[0]", "aws_instance.db[0] i-1", map[string]string{"main.tf": plainInstance}},
		{"not in the source", "aws_instance.gone i-1", map[string]string{"main.tf": plainInstance}},
		{"db_override.tf overrides", "aws_instance.db i-1", map[string]string{"main.tf": plainInstance, "db_override.tf": plainInstance}},
		{"JSON", "aws_instance.db i-1", map[string]string{"main.tf.json": `{"resource": {"aws_instance": {"db": {}}}}`}},
		{"launch template", "aws_instance.db i-1", map[string]string{"main.tf": `resource "aws_instance" "db" {}`}},
		{"not a local module", "module.db.aws_instance.x i-1", map[string]string{"main.tf": `module "db" { source = "acme/db/aws" }`}},
		{"symbolic link", "aws_instance.db i-1", map[string]string{"../common.tf": plainInstance}},
	} {
		r := newRepo(t, c.state, c.files)
		if c.want == "symbolic link" {
			r.files["repo/live/main.tf"] = &fstest.MapFile{Data: []byte("../common.tf"), Mode: fs.ModeSymlink}
		}
		p := r.decide(t, usualChoices())
		if len(p.Changes) > 0 || len(p.Fleets) > 0 || len(p.Notes) != 1 || !p.Notes[0].Required || !strings.Contains(p.Notes[0].Text, c.want) {
			t.Errorf("want only a note with %q, got %+v", c.want, p)
		}
	}
}

func TestNothingToAdopt(t *testing.T) {
	r := newRepo(t, "aws_instance.db i-1", map[string]string{"main.tf": plainInstance})
	choices := usualChoices()
	if _, err := Decide(r.source(t), must(ParseState(nil))(t), choices); !errors.As(err, new(*Refusal)) {
		t.Errorf("an empty state gives %v, want a refusal", err)
	}
	choices.Only = []string{"aws_instance.bd"}
	if _, err := Decide(r.source(t), r.state, choices); !errors.As(err, new(*UsageError)) || !strings.Contains(err.Error(), "has aws_instance.db") {
		t.Errorf("a wrong --only gives %v, want the addresses that exist", err)
	}
}

func TestOpenTofuFilesShadowTheirTwins(t *testing.T) {
	r := newRepo(t, "aws_instance.db i-1", map[string]string{"main.tf": plainInstance, "main.tofu": plainInstance})
	edited := r.with(must(Decide(must(Load(r.files, rootDir, true))(t), r.state, usualChoices()))(t).Changes)
	if edited.read("main.tf") != plainInstance || !strings.Contains(edited.read("main.tofu"), "lookup(") {
		t.Errorf("want main.tofu edited and main.tf left, got:\n%s\n%s", edited.read("main.tofu"), edited.read("main.tf"))
	}
}

func TestSettingsNameTheVariables(t *testing.T) {
	choices := usualChoices()
	choices.Configured = []config.Fleet{{
		Name: "db", Terraform: config.Terraform{Instances: []string{"aws_instance.db"}},
		TFVars: config.TFVars{File: rootDir + "/amis.tfvars", New: "ami", Old: "pins"},
	}}
	r := newRepo(t, "aws_instance.db i-1", map[string]string{"main.tf": plainInstance})
	edited := r.with(r.decide(t, choices).Changes)
	if !strings.Contains(edited.read("main.tf"), `lookup(var.pins, "db", var.ami)`) || !strings.Contains(edited.read("amis.tfvars"), "ami-0000000a") {
		t.Errorf("the names in the settings were not used:\n%s%s", edited.read("main.tf"), edited.read("amis.tfvars"))
	}

	r = newRepo(t, "aws_instance.db i-1", map[string]string{"main.tf": plainInstance + `resource "aws_launch_template" "web" { image_id = var.ami }`})
	if p := r.decide(t, choices); len(p.Changes) > 0 || !strings.Contains(p.Notes[0].Text, "something else reads") {
		t.Errorf("a shared variable was accepted: %+v", p)
	}
}

func TestSecondEnvironmentGetsItsOwnValuesAndImports(t *testing.T) {
	files := map[string]string{"prod.tfvars": "password = \"hunter2\"", "test.tfvars": "", "main.tf": `resource "aws_instance" "db" {
  ami       = var.ami
  subnet_id = aws_subnet.a.id
  ebs_block_device { device_name = "/dev/sdf" }
}`}
	prod := newRepo(t, "aws_instance.db i-1 disk=/dev/sdf:vol-1:false", files)
	choices := usualChoices()
	choices.VarFiles = []string{rootDir + "/prod.tfvars"}
	changes := prod.decide(t, choices).Changes
	for _, c := range changes {
		if strings.Contains(c.Diff, "hunter2") {
			t.Errorf("the diff shows a secret:\n%s", c.Diff)
		}
	}

	test := prod.with(changes)
	delete(test.files, "repo/live/"+importsFile)
	test.state = newRepo(t, "aws_instance.db i-2 ami=ami-0000000b disk=/dev/sdf:vol-2:false", nil).state
	choices.VarFiles, choices.Workspace, choices.TakenNames = []string{rootDir + "/test.tfvars"}, "test", []string{"db"}
	want := map[string]string{settingsFile: `fleet "db_2"`, importsFile: `"/dev/sdf:vol-2:i-2"`, "test.tfvars": `db_ami_new = "ami-0000000b"`}
	changes = test.decide(t, choices).Changes
	for _, c := range changes {
		if len(changes) != len(want) || want[c.Path] == "" || !strings.Contains(c.Diff, want[c.Path]) {
			t.Errorf("want just %v, got:\n%s", want, c.Diff)
		}
	}
}

func TestImageSourceComesFromTheCode(t *testing.T) {
	const search = "data \"aws_ami\" \"x\" {\nowners = [\"self\"]\nfilter {\nname = \"name\"\nvalues = [\"db-*\"]\n}\n"
	const placeholder = `ssm_parameter = "/rotatord/db/ami"`
	for _, c := range []struct{ ami, data, want string }{
		{"nonsensitive(data.aws_ssm_parameter.x.value)", `data "aws_ssm_parameter" "x" { name = "/base" }`, `ssm_parameter = "/base"`},
		{"data.aws_ami.x.id", search + "}", `name   = "db-*"`},
		{"data.aws_ami.x.id", search + "filter {\nname = \"architecture\"\nvalues = [\"arm64\"]\n}\n}", placeholder},
		{"var.ami", "", placeholder},
	} {
		r := newRepo(t, "module.db.aws_instance.db i-1", map[string]string{
			"main.tf": "module \"db\" {\nsource = \"./db\"\nami = " + c.ami + "\n}\n" + c.data, "db/main.tf": plainInstance,
		})
		choices := usualChoices()
		choices.Image = config.Image{}
		p := r.decide(t, choices)
		if got := r.with(p.Changes).read(settingsFile); !strings.Contains(got, c.want) || p.Notes[0].Required != (c.want == placeholder) {
			t.Errorf("for %s, want %s, got:\n%s%+v", c.ami, c.want, got, p.Notes)
		}
	}
}

func TestRefreshedValuesReplaceSavedOnes(t *testing.T) {
	r := newRepo(t, "aws_instance.db i-1 disk=/dev/sdf:vol-1:true", map[string]string{"main.tf": plainInstance})
	r.state = must(r.state.Refreshed([]byte(`{"prior_state": {"values": {"root_module": {"child_modules": [{"resources": [
		{"mode": "managed", "type": "aws_instance", "values": {"id": "i-1", "ami": "ami-0000000f"}}]}]}}}}`)))(t)
	if p := r.decide(t, usualChoices()); p.Fleets[0].Members[0].AMI != "ami-0000000f" || len(p.Notes) != 1 {
		t.Errorf("want the live AMI and no word of the disk, got %+v and %+v", p.Fleets, p.Notes)
	}
}

func TestJudge(t *testing.T) {
	change := func(action guard.Action, kind string, attrs ...string) guard.Change {
		return guard.Change{Address: kind + ".x", Type: kind, Action: action, Attrs: attrs}
	}
	imported := func(c guard.Change) guard.Change { c.Importing = true; return c }
	plan := func(changes ...guard.Change) *guard.Plan { return &guard.Plan{Changes: changes} }
	bucket, replaced := change(guard.Create, "aws_s3_bucket"), change(guard.Replace, guard.InstanceType)
	resized := change(guard.Update, guard.InstanceType, "instance_type")
	for name, c := range map[string]struct {
		baseline *guard.Plan
		edited   guard.Change
		want     [3]int // imports, pending, problems
	}{
		"an import":                      {plan(), imported(change(guard.NoOp, guard.VolumeType)), [3]int{1, 0, 0}},
		"an import that retags":          {plan(), imported(change(guard.Update, guard.VolumeType, "tags")), [3]int{1, 1, 0}},
		"an import that resizes":         {plan(), imported(change(guard.Update, guard.VolumeType, "size")), [3]int{1, 0, 1}},
		"an import that replaces":        {plan(), imported(change(guard.Replace, guard.VolumeType)), [3]int{1, 0, 1}},
		"a new creation":                 {plan(), bucket, [3]int{0, 0, 1}},
		"a new update":                   {plan(), change(guard.Update, guard.InstanceType), [3]int{0, 0, 1}},
		"somebody else's creation":       {plan(bucket), bucket, [3]int{0, 1, 0}},
		"a pending replacement":          {plan(replaced), replaced, [3]int{0, 0, 1}},
		"what is left of a replacement":  {plan(replaced), change(guard.Update, guard.InstanceType), [3]int{0, 1, 0}},
		"a pending restart":              {plan(resized), resized, [3]int{0, 0, 1}},
		"a creation without a baseline":  {nil, bucket, [3]int{0, 0, 1}},
		"an update without any baseline": {nil, change(guard.Update, "aws_s3_bucket"), [3]int{0, 1, 0}},
	} {
		proof := judge(c.baseline, *plan(c.edited))
		if diff := cmp.Diff(c.want, [3]int{proof.Imports, len(proof.Pending), len(proof.Problems)}); diff != "" {
			t.Errorf("%s gives %+v", name, proof)
		}
	}
}
