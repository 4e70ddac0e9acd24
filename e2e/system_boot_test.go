//go:build system

package e2e

import (
	"encoding/base64"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// diskSize is a little more than XFS needs.
const diskSize = 320 << 20

func TestSystemBootScript(t *testing.T) {
	f := newSystemFleet(t, spec{Members: "a", NoDNS: true})
	script := f.userData("a")
	volumes := f.member("a").Volumes
	data := volumes[slices.IndexFunc(volumes, f.Proxy.IsData)]
	// This is udev's name for it on a Nitro instance.
	link := "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + strings.Replace(data, "-", "", 1)

	// launch boots a new instance, which gets its volume only while the script waits.
	launch := func(t *testing.T, d disk) (*machine, outcome) {
		t.Helper()
		m := f.boot(t)
		m.write("/root/user-data", script)
		p := m.start("root", "./user-data")
		p.until("the script waited for its volume", func() bool { return p.Runs("sleep") })
		m.attach(d)
		m.sh("mkdir -p /dev/disk/by-id && ln -s /dev/nvme1n1 %s", link)
		return m, p.wait()
	}

	for _, c := range []struct{ name, prepare, mountedAs string }{
		{"new", "", "xfs"},
		{"new and encrypted by EBS", "head -c 8M /dev/urandom >/dev/nvme1n1", "xfs"},
		{"ext4", "mkfs.ext4 /dev/nvme1n1", "ext4"},
	} {
		t.Run("keeps data on/"+c.name, func(t *testing.T) {
			d := f.newDisk(t, c.prepare)
			t.Run("first instance", func(t *testing.T) {
				m, ran := launch(t, d)
				ran.wantExit(0)
				equal(t, "the mount", m.sh("findmnt --noheadings --raw --output SOURCE,FSTYPE /data"), "/dev/nvme1n1 "+c.mountedAs)
				m.sh("echo precious >/data/row && sync /data/row")

				m.sh("./user-data")
				equal(t, "the data after a second run", m.sh("cat /data/row"), "precious")
				equal(t, "the lines for /data in fstab", m.sh("grep -c ' /data ' /etc/fstab"), "1")
			})
			t.Run("its replacement", func(t *testing.T) {
				m, ran := launch(t, d)
				ran.wantExit(0)
				equal(t, "the data", m.sh("cat /data/row"), "precious")
			})
		})
	}

	for _, c := range []struct{ name, prepare, says string }{
		{"partition table", "echo 'label: gpt' | sfdisk --no-reread --no-tell-kernel /dev/nvme1n1", "wrong fs type"},
		{"swap", "mkswap /dev/nvme1n1", "unknown filesystem type 'swap'"},
		{"xfs that has lost its superblock", "mkfs.xfs /dev/nvme1n1 && head -c 4K /dev/zero >/dev/nvme1n1", "is not blank"},
		{"data without a file system", "seq 100000 >/dev/nvme1n1", "is not blank"},
	} {
		t.Run("leaves alone/"+c.name, func(t *testing.T) {
			d := f.newDisk(t, c.prepare)
			before := d.checksum(t)
			m, ran := launch(t, d)
			equal(t, "the disk's checksum", d.checksum(t), before)
			ran.wantOutput(c.says)
			if ran.Code == 0 {
				t.Error("the script succeeded")
			}
			m.sh("! mountpoint -q /data")
		})
	}
}

// userData returns what Terraform gave to EC2 for a member to boot with.
func (f *fleet) userData(key string) string {
	f.t.Helper()
	out := must(f.EC2.DescribeInstanceAttribute(f.t.Context(), &ec2.DescribeInstanceAttributeInput{
		InstanceId: aws.String(f.member(key).ID),
		Attribute:  ec2types.InstanceAttributeNameUserData,
	}))(f.t)
	return string(must(base64.StdEncoding.DecodeString(aws.ToString(out.UserData.Value)))(f.t))
}

// disk is an open loop device.
type disk struct{ *os.File }

// newDisk returns a disk of zeros, on which another machine has then run prepare.
func (f *fleet) newDisk(t *testing.T, prepare string) disk {
	t.Helper()
	f = f.under(t)
	file := filepath.Join(t.TempDir(), "disk")
	noError(t, os.WriteFile(file, nil, 0o600))
	noError(t, os.Truncate(file, diskSize))
	device := strings.TrimSpace(f.run("/sbin/losetup", "--find", "--show", file).wantExit(0).Stdout)
	// An open device is detached only once it is closed, which happens however the test ends.
	open, err := os.Open(device)
	f.run("/sbin/losetup", "--detach", device).wantExit(0)
	noError(t, err)
	t.Cleanup(func() { noError(t, open.Close()) })

	d := disk{open}
	if prepare != "" && !t.Run("earlier use", func(t *testing.T) {
		m := f.boot(t)
		m.attach(d)
		m.sh("%s && sync /dev/nvme1n1", prepare)
	}) {
		t.FailNow()
	}
	return d
}

func (d disk) checksum(t *testing.T) uint32 {
	t.Helper()
	sum := crc32.NewIEEE()
	must(io.Copy(sum, io.NewSectionReader(d, 0, diskSize)))(t)
	return sum.Sum32()
}

// attach makes the disk the machine's /dev/nvme1n1.
func (m *machine) attach(d disk) {
	m.t.Helper()
	m.sh("mknod /dev/nvme1n1 b $(tr : ' ' </sys/block/%s/dev)", filepath.Base(d.Name()))
}
