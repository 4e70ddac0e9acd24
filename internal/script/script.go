// Package script tells whether a text would wipe a data volume that is attached
// again. It does no I/O.
//
// It follows a script once to find the devices that it may format, and then once
// for each, supposing that this device holds a file system. A format that is still
// reached is not guarded. Variables, functions and the sense of a test thus need
// no rules of their own.
package script

import (
	"path"
	"slices"
	"strings"
)

// Risk is what a command would do to a file system that exists.
type Risk int

const (
	// Safe commands leave it alone.
	Safe Risk = iota
	// Unguarded ones are stopped only by the tool itself, or by something that is not understood.
	Unguarded
	// Forced ones overwrite it.
	Forced
)

// Format is a command that formats a disk.
type Format struct {
	Risk Risk
	// Command is the program and the flag that forces it, such as "mkfs.xfs -f", or
	// Unread. It is never other text of the script, which may hold secrets.
	Command string
	// Line is in the script or part that has the command.
	Line int
	// Device is empty unless it is a literal path.
	Device string
}

const (
	// Hole stands for text that is known only later.
	Hole = "knownafterapply"
	// Unread is the Command of the Unguarded Format that input past a limit gets.
	// As a text, it stands for input that could not be had.
	Unread = "(not read)"
)

const (
	maxText    = 256 << 10 // bytes of a script, decoded
	maxWork    = 8 << 20   // in bytes copied, for the first reading, and again for the others
	stepWork   = 40        // of a statement, a word or a variable copied
	parseWork  = 6         // of a byte parsed
	maxDepth   = 500       // statements, calls and encodings within each other
	maxFrames  = 5000      // of the stack under the shell parser
	maxDevices = 64
)

// Shell returns every format in a script that is not guarded, in order.
func Shell(text string) []Format {
	j := newJudge()
	return j.formats(func(s state) { j.child(stream{text: text}, nil, s) })
}

// UserData is Shell for EC2 user data, however it is written or encoded.
func UserData(data []byte) []Format {
	j := newJudge()
	return j.formats(func(s state) { j.userData(string(data), "", s) })
}

// Programs returns the literal programs and script paths that a shell text runs.
func Programs(text string) []string { return survey(text).programs }

// LogsIn reports whether a shell text runs something that needs another machine to be up.
func LogsIn(text string) bool { return survey(text).logsIn }

// Trivial reports whether a shell text only prints, waits and keeps files in order,
// so that it cannot matter whether any machine is up.
func Trivial(text string) bool {
	j := survey(text)
	return !j.unread && !j.opaque && !slices.ContainsFunc(j.programs, func(program string) bool { return !chores(path.Base(program)) })
}

var chores = among("sh bash date rm touch mkdir tee cat sed sleep logger ssh-keygen")

func survey(text string) *judge {
	j := newJudge()
	j.follow("", func(s state) { j.child(stream{text: text}, nil, s) })
	return j
}

// site is a Format before its risk is known. Its device may have holes.
type site struct {
	command, device string
	line            int
}

type judge struct {
	pass
	work, depth int
	unread      bool

	sites    []site
	risks    map[site]Risk
	devices  []string
	programs []string
	logsIn   bool
	opaque   bool // it runs something that is not among programs
	// own tells whether the script sets a variable before it reads it. If so, it
	// is empty, not unknown, wherever the assignment is passed over.
	own map[string]bool
	// ran holds the written files that something runs, be it under a guard.
	ran map[string]bool
}

// pass is what one reading of the input keeps.
type pass struct {
	target    string // the device that holds a file system; none in the first pass
	functions map[string]function
	files     map[string]stream
	written   []string        // the keys of files, in order
	made      map[string]bool // the images, loop devices and arrays that the script creates
	locals    []string        // the variables of the function that is being read

	in, out stream
	base    int // the lines before the text that is being read
	line    int
	testing int // how many conditions are open, in which set -e does nothing
	escapes map[string]escape
}

func newJudge() *judge {
	return &judge{risks: map[site]Risk{}, own: map[string]bool{}, ran: map[string]bool{}}
}

func (j *judge) formats(read func(state)) (found []Format) {
	j.follow("", read)
	// What comes before a limit is judged all the same.
	cut := j.unread
	j.work, j.unread = 0, len(j.devices) > maxDevices
	for i := 0; i < len(j.devices) && !j.unread; i++ {
		j.follow(j.devices[i], read)
	}
	for _, at := range j.sites {
		f := Format{Risk: j.risks[at], Command: at.command, Line: max(at.line, 1)}
		if literalDevice.MatchString(at.device) && known(at.device) {
			f.Device = at.device
		}
		if f.Risk != Safe && !slices.Contains(found, f) {
			found = append(found, f)
		}
	}
	if cut || j.unread {
		found = append(found, Format{Risk: Unguarded, Command: Unread, Line: 1})
	}
	return found
}

func (j *judge) follow(target string, read func(state)) {
	j.pass = pass{target: target, functions: map[string]function{}, files: map[string]stream{}, made: map[string]bool{}, escapes: map[string]escape{}}
	start := state{reach: surely, vars: &variables{"EUID": "0", "UID": "0"}, status: "0"}
	read(start)
	j.runLeftovers(start)
}

// report notes a command that is reached with this risk, and holds it against the target.
func (j *judge) report(command, device string, risk Risk, s state) {
	at := site{command, device, j.line}
	if j.made[device] || j.made[path.Dir(device)] || !j.spend(len(j.sites)) {
		return
	}
	if _, noted := j.risks[at]; !noted {
		j.sites, j.risks[at] = append(j.sites, at), Safe
	}
	if !slices.Contains(j.devices, device) {
		j.devices = append(j.devices, device)
		j.unread = len(j.devices) > maxDevices
	}
	if s.reach == maybe || strings.Contains(device, seen) || strings.Contains(device, picked) {
		risk = Unguarded
	}
	if device == j.target {
		j.risks[at] = max(j.risks[at], risk)
	}
}

// spend reports whether the limits allow more work.
func (j *judge) spend(work int) bool {
	j.work += work
	j.unread = j.unread || j.work > maxWork || j.depth > maxDepth
	return !j.unread
}

func (j *judge) deeper() (back func()) {
	j.depth++
	return func() { j.depth-- }
}
