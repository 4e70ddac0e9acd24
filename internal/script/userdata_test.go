package script

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text)) // a buffer takes anything
	_ = w.Close()
	return out.String()
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func inParts(parts ...string) string {
	return "Content-Type: multipart/mixed; boundary=\"cut\"\nMIME-Version: 1.0\n\n--cut\n" + strings.Join(parts, "\n--cut\n") + "\n--cut--\n"
}

func indented(text string) string {
	return "      " + strings.ReplaceAll(text, "\n", "\n      ") + "\n"
}

// packings are the ways in which a script gets to an instance.
var packings = map[string]func(string) string{
	"plain":           func(s string) string { return s },
	"BOM and CRLF":    func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
	"base64":          inBase64,
	"gzip":            zipped,
	"gzip and base64": func(s string) string { return inBase64(zipped(s)) },
	"boothook":        func(s string) string { return "#cloud-boothook\n" + s },
	"jinja":           func(s string) string { return "## template: jinja\n" + s + "\necho {{ v1.region }}" },
	"second part": func(s string) string {
		return zipped(inParts("Content-Type: text/cloud-config\n\npackages: [jq]", "Content-Type: text/x-shellscript\n\n"+s))
	},
	"base64 part": func(s string) string { return inParts("Content-Transfer-Encoding: base64\n\n" + inBase64(s)) },
	"quoted part": func(s string) string {
		return inParts("Content-Transfer-Encoding: quoted-printable\n\n" + strings.ReplaceAll(s, "f", "=66"))
	},
	"part left open": func(s string) string { return strings.TrimSuffix(inParts("\n"+s), "--cut--\n") },
	"runcmd":         func(s string) string { return "#cloud-config\nruncmd:\n  - |\n" + indented(s) },
	"bootcmd":        func(s string) string { return "#cloud-config\nbootcmd:\n  - - sh\n    - -c\n    - |\n" + indented(s) },
	"config part": func(s string) string {
		return inParts("Content-Type: text/cloud-config\n\nruncmd:\n  - |\n" + indented(s))
	},
	"written and run": func(s string) string {
		return "#cloud-config\nruncmd: [/opt/disk]\nwrite_files:\n  - path: /opt/disk\n    content: |\n" + indented(s)
	},
	"written for each boot": func(s string) string {
		return "#cloud-config\nwrite_files:\n- {path: /var/lib/cloud/scripts/per-boot/disk, encoding: gz+b64, content: " + inBase64(zipped(s)) + "}"
	},
}

func TestUserDataIsJudgedHoweverItIsPacked(t *testing.T) {
	for name, pack := range packings {
		for text, want := range map[string]Risk{
			"#!/bin/sh\nWIPE\nblkid /dev/sdf":                Forced,
			"#!/bin/sh\nmkfs.xfs /dev/sdf":                   Unguarded,
			"#!/bin/sh\nif ! blkid /dev/sdf\nthen\nWIPE\nfi": Safe,
		} {
			if got := UserData([]byte(pack(expand(text)))); worst(got) != want {
				t.Errorf("%s of %q: got %v, want risk %d", name, text, got, want)
			}
		}
	}
}

var cloudConfigs = map[string][]Format{
	"runcmd:\n- true\n- [mkfs.xfs, -f, /dev/sdf]":                   {{Forced, "mkfs.xfs -f", 4, "/dev/sdf"}},
	"x: &c WIPE\nruncmd: [*c]":                                      {{Forced, "mkfs.xfs -f", 2, "/dev/sdf"}},
	"runcmd: [blkid /dev/sdf && exit]\nbootcmd: [WIPE]":             {{Forced, "mkfs.xfs -f", 3, "/dev/sdf"}},
	"runcmd:\n- if ! blkid /dev/sdf; then\n- WIPE\n- fi":            nil,
	"final_message: WIPE\npackages: [parted, mdadm]":                nil,
	"write_files:\n- {path: /etc/motd, content: WIPE}":              nil,
	"fs_setup:\n- {device: /dev/sdf, overwrite: yes}":               {{Forced, "fs_setup overwrite", 3, "/dev/sdf"}},
	"fs_setup:\n- {device: '??', overwrite: true}":                  {{Forced, "fs_setup overwrite", 3, ""}},
	"fs_setup:\n- {device: /dev/sdf, overwrite: ??}":                {{Unguarded, "fs_setup", 3, "/dev/sdf"}},
	"fs_setup:\n- {device: /dev/sdf, partition: none}":              {{Unguarded, "fs_setup", 3, "/dev/sdf"}},
	"fs_setup:\n- {device: /dev/sdf, overwrite: false}":             nil,
	"fs_setup:\n- {device: ephemeral0, overwrite: true}":            nil,
	"disk_setup:\n  /dev/sdf: {layout: true, overwrite: true}":      {{Forced, "disk_setup overwrite", 3, "/dev/sdf"}},
	"disk_setup:\n  /dev/sdf: {layout: remove}":                     {{Forced, "disk_setup layout: remove", 3, "/dev/sdf"}},
	"disk_setup:\n  /dev/sdf: {layout: [50, 50], overwrite: false}": nil,
	"runcmd:\n- WIPE\n??\n":                                         {{Forced, "mkfs.xfs -f", 3, "/dev/sdf"}},
	"runcmd:\n- blkid /dev/sdf && exit\n- WIPE\n??\n":               {{Unguarded, "mkfs.xfs -f", 4, "/dev/sdf"}},
}

func TestCloudConfig(t *testing.T) {
	for text, want := range cloudConfigs {
		if diff := cmp.Diff(want, UserData([]byte("#cloud-config\n"+expand(text)))); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestExampleIsSafeByItsGuard(t *testing.T) {
	template, err := os.ReadFile("../../examples/basic/boot.sh.tftpl")
	if err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{Hole, "vol0123"} {
		text := regexp.MustCompile(`\$\{.*\}`).ReplaceAllString(string(template), id)
		if got := UserData([]byte(text)); got != nil {
			t.Errorf("with %s: got %v", id, got)
		}
		if got := UserData([]byte(text + `mkfs.xfs -f "$device"`)); worst(got) != Forced {
			t.Errorf("with %s and a format at its end: got %v", id, got)
		}
	}
}
