package source

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTextKeepsWhatIsKnown(t *testing.T) {
	const around = `
locals {
  flags = "-F"
  loop  = "a${local.loop}"
  disks = { a = "/dev/sdf", b = "/dev/sdg" }
}
variable "wipe" {}
module "boot" {
  source = "./boot"
  disk   = aws_ebs_volume.db.id
}
data "template_file" "old" {
  count    = 2
  template = file("boot.tftpl")
  vars     = { disk = "/dev/sd${count.index}", extras = [] }
}
resource "local_file" "made" { filename = "made.sh" }
`
	for expr, want := range map[string]string{
		`"mkfs ${local.flags} ${aws_ebs_volume.db[each.key].id}"`:      "mkfs -F ?",
		`"mkfs ${each.value} ${each.key} ${self.tags.Name}${self.id}"`: "mkfs /dev/sdg b db?",
		"<<-EOT\n  a\n    ${no_such_function(1)}\n  EOT":               "a\n  ?\n",
		`var.wipe ? "mkfs" : "true"`:                                   "true",
		`var.unset ? "mkfs" : "true"`:                                  "?",
		`join(" ", ["mkfs", aws_ebs_volume.db.id])`:                    "mkfs ?",
		`format("mkfs %s", replace(aws_ebs_volume.db.id, "-", ""))`:    "mkfs ?",
		`["a", aws_ebs_volume.db.id, 3, null]`:                         "a\n?\n3",
		`yamlencode({ runcmd = ["mkfs ${aws_ebs_volume.db.id}"] })`:    `{"runcmd":["mkfs ?"]}`,
		`base64encode("ab${aws_ebs_volume.db.id}")`:                    "YWI/",
		`file("absent.sh")`:                                            "?",
		`local.loop`:                                                   "a?",
		`local_file.made.filename`:                                     "made.sh",
		`module.boot.script`:                                           "mkfs.xfs ?",
		`element(data.template_file.old.*.rendered, 1)`:                "mkfs /dev/sd1",
		`templatefile("self.tftpl", {})`:                               "....?",

		`templatefile("${path.module}/boot.tftpl", { disk = aws_ebs_volume.db.id, extras = ["x"] })`: "mkfs ? x",
	} {
		root := load(t, map[string]string{
			"main.tf":      around + "resource \"a\" \"b\" {\nfor_each = local.disks\ntags = { Name = \"db\" }\ntext = " + expr + "\n}",
			"boot.tftpl":   "mkfs ${disk}%{ for extra in extras } ${extra}%{ endfor }",
			"self.tftpl":   `.${templatefile("self.tftpl", {})}`,
			"boot/main.tf": "variable \"kind\" { default = \"xfs\" }\noutput \"script\" { value = \"mkfs.${var.kind} ${var.disk}\" }",
		})
		if got := root.Values(`{"wipe":{"value":false},"none":{"value":null}}`, "?").At(`a.b["b"]`).Text("text"); got != want {
			t.Errorf("%s: got %q, want %q", expr, got, want)
		}
	}
}

func TestEachInstanceOfAModuleHasItsOwnValues(t *testing.T) {
	values := load(t, map[string]string{
		"main.tf":         "module \"db\" {\nsource = \"./db\"\nfor_each = var.members\nname = each.value\n}",
		"db/main.tf.json": `{"locals":{"name":"${var.name}"},"resource":{"a":{"b":{"count":2,"text":"${local.name}-${count.index}-${x.y.id}"}}}}`,
	}).Values(`{"members":{"value":["a","b"]}}`, "?")
	for address, want := range map[string]string{`module.db["a"].a.b[0]`: "a-0-?", `module.db["b"].a.b[1]`: "b-1-?"} {
		if got := values.At(address).Text("text"); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
	if values.At("module.db.a.absent") != nil {
		t.Error("found what is not there")
	}
}

func TestProvisioners(t *testing.T) {
	found := load(t, map[string]string{
		"main.tf": `
resource "a" "b" {
  provisioner "local-exec" {
    when        = destroy
    on_failure  = continue
    interpreter = ["bash", "-ec"]
    working_dir = "bin"
    command     = "./run ${self.id}"
    environment = { DISK = "/dev/sdf" }
  }
  provisioner "file" {
    content     = "uploaded"
    destination = "/tmp/run"
  }
  provisioner "remote-exec" {
    inline = ["one", "two"]
    script = "bin/run"
  }
  lifecycle {
    action_trigger {
      events  = [after_create, before_update]
      actions = [action.local_command.seed, action.aws_ssm_send_command.seed]
    }
    action_trigger {
      events    = [after_create]
      condition = false
      actions   = [action.local_command.seed]
    }
  }
}
action "local_command" "seed" {
  config {
    command   = "mkfs"
    arguments = ["-F", "/dev/sdf"]
  }
}
action "aws_ssm_send_command" "seed" {
  config { parameters = { commands = ["three"] } }
}`,
		"bin/run": "local",
	}).Values("", "?").At("a.b").Provisioners()
	var got []string
	for _, p := range found {
		script, _ := p.Script("./run")
		got = append(got, fmt.Sprintf("%d %s %s %t %t %q %s %s", p.Line, p.Name, p.On, p.LogsIn, p.Continues, p.Commands, p.Env, script))
	}
	if diff := cmp.Diff([]string{
		`3 local-exec provisioner [destroy] false true [["bash" "-ec" "./run ?"]] [DISK=/dev/sdf] local`,
		`11 file provisioner [create] true false [] [] `,
		`15 remote-exec provisioner [create] true false [["sh" "-c" "one\ntwo"] ["sh" "bin/run"]] [] uploaded`,
		`20 action.local_command.seed [create update] false false [["mkfs" "-F" "/dev/sdf"]] [] `,
		`20 action.aws_ssm_send_command.seed [create update] false false [["sh" "-c" "three"] []] [] `,
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestCredentials(t *testing.T) {
	values := load(t, map[string]string{
		"main.tf": `
provider "aws" { profile = var.profile }
provider "aws" {
  alias = "west"
  assume_role { role_arn = "arn:role" }
}
module "db" { source = "./db" }`,
		"db/main.tf": `provider "aws" { access_key = "key" }`,
	}).Values(`{"profile":{"value":null}}`, "?")
	const aws = `provider["registry.terraform.io/hashicorp/aws"]`
	for provider, want := range map[string]string{aws: "", aws + ".west": "assume_role arn:role", "module.db." + aws: "access_key key", "": ""} {
		if kind, value := values.Credentials(provider); strings.TrimSpace(kind+" "+value) != want {
			t.Errorf("%s: got %s %s", provider, kind, value)
		}
	}
}
