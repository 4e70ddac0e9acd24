package script

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

// tool says when a program formats. Each field lists flags or subcommands, of which one is enough.
type tool struct {
	needs   string // it formats only with one
	dry     string // it does not with one
	force   string
	refuses bool // to overwrite a file system, unless it is forced
	asks    bool // and takes its answer from a pipe
	onFiles bool // most often, so that a target that is not known is probably no disk
}

// mke2fs and cryptsetup ask only on a terminal, which no boot script has.
var tools = map[string]tool{
	"mkfs":       {force: "-F -f", dry: "-n"},
	"mke2fs":     {force: "-F", dry: "-n"},
	"mkfs.ext2":  {force: "-F", dry: "-n"},
	"mkfs.ext3":  {force: "-F", dry: "-n"},
	"mkfs.ext4":  {force: "-F", dry: "-n"},
	"mkfs.xfs":   {force: "-f", dry: "-N", refuses: true},
	"mkfs.btrfs": {force: "-f --force", refuses: true},
	"mkfs.f2fs":  {force: "-f", refuses: true},
	"mkfs.vfat":  {},
	"mkfs.fat":   {},
	"mkfs.ntfs":  {dry: "-n"},
	"mkswap":     {force: "-f --force", onFiles: true},
	"wipefs":     {needs: "-a --all -o --offset", dry: "-n --no-act"},
	"pvcreate":   {force: "-f -y --force --yes", dry: "-t --test", refuses: true, asks: true},
	"vgcreate":   {needs: "-f -y --force --yes", dry: "-t --test"},
	"zpool":      {needs: "create", force: "-f", dry: "-n", refuses: true},
	"mdadm":      {needs: "--create -C", force: "--run -R", refuses: true, asks: true},
	"cryptsetup": {needs: "luksFormat"},
	"sgdisk":     {needs: "-Z -z -o --zap-all --zap --clear", dry: "-P --pretend"},
	"parted":     {needs: "mklabel mktable", force: "-s --script", refuses: true},
	"sfdisk":     {dry: "-l -d -J -V -s -F -g -n -a -N --list --dump --json --verify --show-size --list-free --no-act --append --part-type --part-label --part-uuid --relocate"},
	"fdisk":      {dry: "-l -s --list", refuses: true}, // what it is told is not read
	"blkdiscard": {force: "-f --force"},
	"dd":         {onFiles: true},
	"shred":      {onFiles: true},
}

// otherMkfs stands for a type of file system that is not listed, or not known.
var otherMkfs = tool{force: "-f -F", refuses: true}

// probes lists the programs that look at what is on a disk, and the flags or subcommands that they need for it.
var probes = map[string]string{
	"blkid": "", "findfs": "", "wipefs": "", "partx": "", "file": "-s --special-files", "lsblk": "-f --fs", "udevadm": "info",
	"xfs_admin": "", "xfs_info": "", "xfs_db": "", "xfs_repair": "", "dumpe2fs": "", "tune2fs": "", "e2label": "", "e2fsck": "", "fsck": "",
	"pvs": "", "pvdisplay": "", "pvscan": "", "vgs": "", "vgdisplay": "", "lvs": "", "lvdisplay": "", "lvscan": "",
	"zpool": "import list status", "zfs": "list", "btrfs": "show check", "swapon": "",
	"cryptsetup": "isLuks luksDump luksUUID luksOpen open", "mdadm": "--examine -E --assemble -A --detail -D",
	"parted": "print", "sfdisk": "", "fdisk": "", "sgdisk": "-p --print",
}

var (
	contentColumn = regexp.MustCompile(`(?i)fstype|uuid|label|pttype`)
	instanceStore = regexp.MustCompile(`(?i:instance.?stor|ephemeral)|^/?Instance\b`)
	noVolume      = regexp.MustCompile(`^/dev/(null|zero|u?random|std|fd/|shm/|tty|console|kmsg|tcp/|z?ram)`)
	literalDevice = regexp.MustCompile(`^/dev/[\w/.:-]+$`)
	shortFlags    = regexp.MustCompile(`^-[a-zA-Z]+$`)
	bareDisk      = regexp.MustCompile(`^((xv|s)d[a-z]+|nvme\d+n\d+)$`)
	plainDisk     = regexp.MustCompile(`^/dev/(?:(?:xv|s|v)(d)([a-z]+)\d*|(nvme)(\d+n\d+)(?:p\d+)?|(disk/by-id)/(.+?)(?:-part\d+)?)$`)
)

// among returns a test for the words of a list.
func among(list string) func(string) bool {
	words := strings.Fields(list)
	return func(word string) bool { return slices.Contains(words, word) }
}

// flag returns the first of a list of flags that args have, alone or combined.
func flag(args []string, list string) string {
	for name := range strings.FieldsSeq(list) {
		for _, arg := range args {
			if arg == name || len(name) == 2 && name[0] == '-' && strings.Contains(arg, name[1:]) && shortFlags.MatchString(arg) {
				return name
			}
		}
	}
	return ""
}

// option returns the value of the first of a list of options that args have.
func option(args []string, list string) string {
	listed := among(list)
	for i, arg := range args {
		if name, value, joined := strings.Cut(arg, "="); joined && listed(name) {
			return value
		} else if listed(arg) && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}

func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

var takesName = among("-L --label -t --type -U --key-file -d -n")

// disks returns the arguments that name a volume: those under /dev, or else the
// last that may be a device or an image of one.
func disks(args []string) (found []string) {
	var unsure []string
	for i, arg := range args {
		switch {
		case strings.HasPrefix(arg, "/dev/"):
			found = append(found, arg)
		case i > 0 && takesName(args[i-1]), strings.HasPrefix(arg, "-"), strings.Contains(arg, "="):
		case strings.HasPrefix(arg, Hole), isFile(arg):
			unsure = []string{arg}
		}
	}
	if len(found) == 0 {
		return unsure
	}
	return slices.DeleteFunc(found, func(d string) bool { return noVolume.MatchString(d) || instanceStore.MatchString(d) })
}

func isFile(name string) bool {
	return !strings.HasPrefix(name, "/dev/") && (strings.Contains(name, "/") || path.Ext(name) == ".img")
}

// formatting is what a command does to disks that hold a file system.
type formatting struct {
	command string
	risk    Risk
	devices []string
}

// formattingBy has no devices for a command that formats nothing. agrees is whether its input says yes.
func formattingBy(name string, args []string, agrees bool) formatting {
	t, listed := tools[name]
	if kind := option(args, "-t --type"); name == "mkfs" && kind != "" {
		t = cmp.Or(tools["mkfs."+kind], otherMkfs)
	} else if !listed && strings.HasPrefix(name, "mkfs.") {
		name, t = "mkfs", otherMkfs
	} else if !listed {
		return formatting{}
	}
	if name == "mkfs" || name == "mdadm" { // -text4 is no cluster of flags, and /dev/md0 no disk yet
		args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
			return name == "mkfs" && strings.HasPrefix(arg, "-t") && len(arg) > 2 || name == "mdadm" && strings.HasPrefix(arg, "/dev/md")
		})
	}
	needed, force := flag(args, t.needs), flag(args, t.force)
	if t.needs != "" && needed == "" || flag(args, t.dry) != "" {
		return formatting{}
	}
	if name == "zpool" { // which looks under /dev by itself
		args = slices.Clone(args)
		for i, arg := range args {
			args[i] = bareDisk.ReplaceAllString(arg, "/dev/$1")
		}
	}
	conversions := option(args, "conv")
	if name == "dd" {
		if option(args, "of") == option(args, "if") { // which warms a volume
			return formatting{}
		}
		args = []string{option(args, "of")}
	}
	f := formatting{strings.Join(strings.Fields(name+" "+needed+" "+force), " "), Forced, disks(args)}
	if t.onFiles && !strings.Contains(conversions, "notrunc") {
		f.devices = slices.DeleteFunc(f.devices, isFile)
	}
	if t.refuses && force == "" && (!t.asks || !agrees) || t.onFiles && len(f.devices) > 0 && strings.HasPrefix(f.devices[0], Hole) {
		f.risk = Unguarded
	}
	return f
}

func isProbe(name string, args []string) bool {
	name, _, _ = strings.Cut(name, ".") // fsck.ext4
	needs, listed := probes[name]
	return listed && (needs == "" || flag(args, needs) != "") || name == "lsblk" && slices.ContainsFunc(args, contentColumn.MatchString)
}

// probeOdds says whether a probe of these devices finds something. It does unless
// they are plainly not the target, which may be a partition, an array or a link.
func (j *judge) probeOdds(devices []string) odds {
	if j.target == "" {
		return either
	}
	target, result := plainDisk.FindStringSubmatch(j.target), succeeds
	for _, device := range devices {
		switch probed := plainDisk.FindStringSubmatch(path.Clean(device)); {
		case isFile(device) && isFile(j.target) && known(device+j.target) && path.Base(device) != path.Base(j.target):
			result = either
		case target == nil, probed == nil, !known(device + j.target), slices.Equal(target[1:], probed[1:]):
			return succeeds
		case target[1] == probed[1] && target[3] == probed[3]:
			result = either
		default:
			result = unclear // /dev/xvdf may be a link to /dev/nvme1n1
		}
	}
	return result
}

func (j *judge) probe(name string, args []string) odds {
	result := j.probeOdds(disks(args))
	if result == succeeds && name == "file" {
		j.say(described)
	} else {
		j.say(map[odds]string{succeeds: seen, either: loose, unclear: picked}[result])
	}
	return result
}

// mount is a probe if it tries a disk, and after it so is a look at what is mounted.
func (j *judge) mount(args []string, s state) outcome {
	words := operands(args)
	if flag(args, "-a --all") != "" {
		return j.set(s, mounted, Hole).split(usually)
	}
	if len(words) == 0 {
		return s.split(j.mounts(s))
	}
	labelled := option(args, "LABEL UUID -L -U") != ""
	if len(words) > 1 && len(disks(args)) == 0 && !labelled {
		return s.split(usually)
	}
	found := disks(args)
	if i := slices.IndexFunc(words, isFile); i >= 0 && len(found) > 0 && isFile(found[0]) {
		found = words[i : i+1] // an image comes before where it is mounted
	}
	result := j.probeOdds(found)
	if result == succeeds {
		s = j.set(s, mounted, words[len(words)-1])
	}
	return s.split(result)
}

func (j *judge) mounts(s state) odds {
	switch at := s.get(mounted); {
	case at == "":
		j.say(loose)
		return either
	case at == Hole, at == unknown(Hole, mounted):
		j.say(Hole)
		return unclear
	}
	j.say(seen)
	return succeeds
}
