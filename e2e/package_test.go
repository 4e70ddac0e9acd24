package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/lab"
)

const packageVersion = "1.2.3"

func TestPackagedBinaryRotatesTheExample(t *testing.T) {
	// With S3 state and DNS records, this fleet makes Terraform use all that the IAM policies give it.
	f := newFleet(t, spec{Fixture: lab.Example, Members: "a", S3Backend: true})
	dist, root := filepath.Join(f.Dir, "dist"), filepath.Join(f.Dir, "root")
	packageMake(t, theLab.Root, "package", "DIST="+dist, "ARCHES="+runtime.GOARCH, "VERSION="+packageVersion)
	packageUnpackDeb(t, filepath.Join(dist, "rotatord_"+packageVersion+"_"+runtime.GOARCH+".deb"), root)
	f.bin = filepath.Join(root, "usr", "bin")
	f.wantInstalled(filepath.Join(root, "usr"))
	f.wantSoundUnit(root)
	f.rotatord("version").wantExit(0).wantOutput("rotatord " + packageVersion + " ")

	local := filepath.Join(f.Dir, "local")
	noError(t, os.Mkdir(local, 0o755))
	f.run("tar", "-xzf", filepath.Join(dist, "rotatord_"+packageVersion+"_linux_"+runtime.GOARCH+".tar.gz"), "-C", local).wantExit(0)
	f.wantInstalled(local)
	equal(t, "the number of rpms", len(must(filepath.Glob(filepath.Join(dist, "rotatord-"+packageVersion+"-1.*.rpm")))(t)), 1)

	ami := f.publish()
	f.rotatord("check").wantExit(0).wantOutput("ready to rotate (no findings)")
	f.wantReadOnly(func() {
		f.rotatord("check").wantExit(0)
		f.rotate("plan").wantExit(0).wantOutput(ami, "aws_route53_record.db")
		f.rotatord("status").wantExit(0).wantOutput(f.original("a").ID)
	})
	f.rotate("now", "--yes").wantExit(0)
	f.wantRotated(ami)
}

func TestClonedBinaryRotatesTheExample(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, Strategy: "surge", Toolchain: lab.Toolchain{Binary: lab.Tofu}})
	clone, prefix := filepath.Join(f.Dir, "clone"), filepath.Join(f.Dir, "prefix")
	f.run("git", "clone", "--quiet", theLab.Root, clone).wantExit(0)
	packageMake(t, clone, "install", "PREFIX="+prefix)
	noError(t, os.RemoveAll(clone)) // The binary must need nothing from it.
	f.bin = filepath.Join(prefix, "bin")
	f.wantInstalled(prefix)
	if unit := packageRead(t, prefix, "lib/systemd/system/rotatord.service"); !strings.Contains(unit, "\nExecStart="+f.bin+"/rotatord ") {
		t.Errorf("the unit does not start the binary in %s:\n%s", f.bin, unit)
	}

	ami := f.publish()
	f.rotate("now", "--yes").wantExit(0)
	f.wantRotated(ami)
}

// packageMake runs make with the user's Go and its caches. A change of CGO_ENABLED would compile
// the AWS SDK anew, so it stays as this test was built: 0 under make, as in a release.
func packageMake(t *testing.T, dir string, args ...string) {
	t.Helper()
	cgo := must(exec.CommandContext(t.Context(), "go", "env", "CGO_ENABLED").Output())(t)
	cmd := exec.CommandContext(t.Context(), "make", append(args, "CGO_ENABLED="+strings.TrimSpace(string(cgo)))...)
	// What was said to the make that runs the tests, such as DESTDIR, is not meant for this one.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "MAKEFLAGS=", "DESTDIR=", "DIST=dist")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// packageUnpackDeb does without dpkg, which only some systems have. A deb is an ar archive:
// each file follows a header of 60 bytes with its name and size, and is padded to an even length.
func packageUnpackDeb(t *testing.T, deb, root string) {
	t.Helper()
	noError(t, os.Mkdir(root, 0o755))
	rest, isArchive := bytes.CutPrefix(must(os.ReadFile(deb))(t), []byte("!<arch>\n"))
	for isArchive && len(rest) >= 60 {
		size := must(strconv.Atoi(strings.TrimSpace(string(rest[48:58]))))(t)
		if bytes.HasPrefix(rest, []byte("data.tar.gz")) {
			tar := exec.CommandContext(t.Context(), "tar", "-xzf", "-", "-C", root)
			tar.Stdin = bytes.NewReader(rest[60 : 60+size])
			if out, err := tar.CombinedOutput(); err != nil {
				t.Fatalf("unpacking %s: %v\n%s", deb, err, out)
			}
			return
		}
		rest = rest[60+size+size%2:]
	}
	t.Fatalf("%s has no data.tar.gz", deb)
}

func packageRead(t *testing.T, dir, name string) string {
	t.Helper()
	data := must(os.ReadFile(filepath.Join(dir, name)))(t)
	if strings.HasSuffix(name, ".gz") {
		data = must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data)))(t)))(t)
	}
	return string(data)
}

// wantInstalled asserts what every way of installing puts under its prefix.
func (f *fleet) wantInstalled(prefix string) {
	f.t.Helper()
	equal(f.t, "the target of the rotate link", must(os.Readlink(filepath.Join(prefix, "bin", "rotate")))(f.t), "rotatord")
	for name, text := range map[string]string{
		"share/man/man1/rotatord.1.gz":                  "rotatord-daemon(1)",
		"share/man/man1/rotate-now.1.gz":                "--batches",
		"share/bash-completion/completions/rotatord":    "__start_rotatord rotatord",
		"share/bash-completion/completions/rotate":      "__start_rotate rotate",
		"share/zsh/site-functions/_rotate":              "#compdef rotate\n",
		"share/fish/vendor_completions.d/rotatord.fish": "complete -c rotatord ",
		"lib/systemd/system/rotatord.service":           "\nType=notify\n",
		"lib/sysusers.d/rotatord.conf":                  "/var/lib/rotatord",
		"share/rotatord/rotatord.hcl":                   `fleet "db"`,
		"share/rotatord/alerts.yml":                     "RotatordHalted",
		"share/rotatord/iam/rotate.json":                "ec2:DeleteVolume",
		"share/doc/rotatord/runbook.md":                 "rotate resume",
	} {
		if !strings.Contains(packageRead(f.t, prefix, name), text) {
			f.t.Errorf("%s in %s lacks %q", name, prefix, text)
		}
	}
}

// wantSoundUnit has systemd judge the unit that is unpacked in root. Neither command needs it to run.
func (f *fleet) wantSoundUnit(root string) {
	f.t.Helper()
	// Verifying looks for the program, which is not in /usr/bin here.
	unit := filepath.Join(f.Dir, "rotatord.service")
	text := packageRead(f.t, root, "usr/lib/systemd/system/rotatord.service")
	noError(f.t, lab.WriteFile(unit, strings.Replace(text, "\nExecStart=", "\nExecStart="+root, 1)))
	// A setting that systemd does not know is only a warning.
	if out := f.run("systemd-analyze", "verify", "--man=no", unit).wantExit(0).Output; strings.Contains(out, "rotatord") {
		f.t.Errorf("systemd-analyze verify says:\n%s", out)
	}

	// Versions weigh differently, so the exact score is asked only of the one that the manual names.
	rating := f.run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit).wantExit(0)
	stated := regexp.MustCompile(`\((systemd \d+)\) rates the unit's exposure \*\*(.+?)\*\*`).
		FindStringSubmatch(packageRead(f.t, theLab.Root, "docs/operating.md"))
	if stated == nil {
		f.t.Fatal("docs/operating.md states no exposure")
	}
	if strings.HasPrefix(f.run("systemd-analyze", "--version").wantExit(0).Stdout, stated[1]+" ") {
		rating.wantOutput("rotatord.service: " + stated[2])
	}
}
