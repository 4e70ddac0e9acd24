package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/script"
)

// These serve the rules about user data and about provisioners alike.

var partition = regexp.MustCompile(`^(/dev/(?:xv|s)d[a-z]+)\d+$`)

// gravest returns the first of the formats that do most harm to some data volumes.
// The disks that an image brings are new with each instance.
func (f *facts) gravest(formats []script.Format, data []inventory.Attachment, brought []string) (worst script.Format) {
	scratch := slices.Concat(f.settings.Terraform.DisposableDevices, brought)
	for _, format := range formats {
		switch disk := partition.ReplaceAllString(format.Device, "$1"); {
		case disk == "", slices.ContainsFunc(data, func(a inventory.Attachment) bool { return inventory.SameDevice(a.Device, disk) }):
		case hasDevice(scratch, disk):
			continue
		case len(f.settings.Terraform.DisposableDevices) > 0:
			// An NVMe name or a volume group may be a scratch disk's as well as a data volume's.
			format.Risk = min(format.Risk, script.Unguarded)
		}
		if format.Risk > worst.Risk {
			worst = format
		}
	}
	return worst
}

// describe says what a script does, to follow its name.
func describe(format script.Format) string {
	what := fmt.Sprintf("runs `%s` on %s at line %d", format.Command, cmp.Or(format.Device, "a disk"), format.Line)
	if format.Risk == script.Forced {
		return what + ", which wipes a disk that holds data"
	}
	return what + ", and nothing that rotatord can follow makes sure that the disk is blank"
}

// onlyIfBlank is the guarded form of a format. Without root's rights blkid calls
// every disk blank, so where the script may lack them, sudo is "sudo ".
func onlyIfBlank(format script.Format, sudo string) string {
	device := cmp.Or(format.Device, `"$device"`)
	command := ": # here go the commands that format it"
	switch tool, _, _ := strings.Cut(format.Command, " "); {
	case tool == "fs_setup":
		return "# in fs_setup\npartition: auto\noverwrite: false"
	case tool == "disk_setup":
		return "# in disk_setup\nlayout: true\noverwrite: false"
	case strings.Contains(tool, "-"):
		return "Get-Disk | Where-Object PartitionStyle -eq 'RAW' |\n  Initialize-Disk -PassThru | New-Partition -UseMaximumSize -AssignDriveLetter | Format-Volume"
	case strings.HasPrefix(tool, "mkfs."):
		command = sudo + tool + " " + device
	}
	// blkid says 2 of a disk that is yet to be attached, too.
	return fmt.Sprintf("for try in $(seq 300); do [ -e %[1]s ] && break; sleep 1; done\n"+
		"status=0; [ -e %[1]s ] && { %[2]sblkid -p %[1]s || status=$?; }\n"+
		"if [ \"$status\" -eq 2 ]; then\n  %[3]s\nfi", device, sudo, command)
}

// memo spares a large fleet the reading of the same script for every member.
func memo[T []script.Format | bool](read func(text string) T) func(string) T {
	known := map[string]T{}
	return func(text string) T {
		if _, ok := known[text]; !ok {
			known[text] = read(text)
		}
		return known[text]
	}
}
