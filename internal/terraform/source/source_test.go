package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func load(t *testing.T, files map[string]string) *Module {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	root, err := Load(dir, filepath.Join(dir, ".terraform"))
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func TestFindFollowsModules(t *testing.T) {
	root := load(t, map[string]string{
		"main.tf":                         "module \"db\" { source = \"./db\" }\nmodule \"absent\" { source = \"a/b/c\" }",
		"broken.tf":                       "resource {{{",
		"broken.tf.json":                  "[1",
		"db/main.tf":                      "module \"node\" { source = \"a/b/c\" }\nmodule \"cycle\" { source = \"../\" }",
		".terraform/modules/modules.json": `{"Modules":[{"Key":"db.node","Dir":".terraform/modules/x"}]}`,
		".terraform/modules/x/a.tf":       "\nresource \"aws_instance\" \"this\" {}",
	})
	if r := root.Find(`module.db["a.\"]"].module.node[0].aws_instance.this[0]`); r == nil || r.Line != 2 || r.Module.Call.Name != "node" {
		t.Errorf("got %+v", r)
	}
	for _, address := range []string{"", "module.absent.aws_instance.this", "module.db.module.cycle.aws_instance.this", "module.none"} {
		if r := root.Find(address); r != nil {
			t.Errorf("%q: got %+v", address, r)
		}
	}
}

func TestLifecycleInEverySyntax(t *testing.T) {
	const block = "resource \"a\" \"b\" {\nlifecycle {\n%s\n}\n}"
	with := func(lines string) string { return strings.Replace(block, "%s", lines, 1) }
	for name, files := range map[string]map[string]string{
		"native":   {"a.tf": with("prevent_destroy = true\nignore_changes = [tags[\"a\"], ami]")},
		"quoted":   {"a.tofu": with("prevent_destroy = true\nignore_changes = [\"ami\"]")},
		"json":     {"a.tf.json": `{"resource":{"a":{"b":{"lifecycle":{"prevent_destroy":true,"ignore_changes":["ami"]}}}}}`},
		"override": {"z.tf": with("prevent_destroy = false\nignore_changes = [ami]"), "a_override.tf": with("prevent_destroy = true")},
	} {
		if r := load(t, files).Find("a.b"); !r.PreventsDestroy() || !r.Ignores("ami") || r.Ignores("tags") {
			t.Errorf("%s: the lifecycle was misread", name)
		}
	}
	if r := load(t, map[string]string{"a.tf": with("ignore_changes = all")}).Find("a.b"); !r.Ignores("ami") || r.PreventsDestroy() {
		t.Error("ignore_changes = all was misread")
	}
}

func TestOrigin(t *testing.T) {
	root := load(t, map[string]string{
		"main.tf": `
module "node" {
  source = "./node"
  boot   = data.cloudinit_config.boot.rendered
}
data "cloudinit_config" "boot" {
  part { content = file("${path.module}/boot.sh") }
}
locals { loop = local.loop }
resource "aws_ebs_volume" "bad" {
  for_each          = toset([module.node[local.loop].zone])
  availability_zone = each.value
}
resource "aws_ebs_volume" "good" { availability_zone = module.node.subnet_zone }`,
		"boot.sh": "mkfs",
		"node/main.tf": `
resource "aws_subnet" "this" {}
resource "aws_instance" "this" { user_data = var.boot }
output "zone" { value = aws_instance.this.availability_zone }
output "subnet_zone" { value = aws_subnet.this.availability_zone }`,
	})
	for address, want := range map[string]bool{"aws_ebs_volume.bad": true, "aws_ebs_volume.good": false} {
		if got := root.Find(address).Origin("availability_zone").Types; got["aws_instance"] != want {
			t.Errorf("%s takes its zone from %v", address, got)
		}
	}
	if got := root.Values("", "?").At("module.node.aws_instance.this").Text("user_data"); !strings.Contains(got, "mkfs") {
		t.Errorf("got the user data %q", got)
	}
}
