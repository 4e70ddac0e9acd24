package script

import (
	"maps"
	"strings"
)

// A value that is not known holds Hole, and these say more about it.
const (
	seen      = Hole + "Seen"  // what a probe says of a disk with a file system
	described = seen + "Whole" // the same from file(1), uncut
	loose     = Hole + "Loose" // has nothing to do with what is on the disk
	picked    = Hole + "Pick"  // chosen by looking at disks, in a way that is not understood
)

// The state keeps these among the variables, under names that no script can use.
const (
	errexit = "-e"
	mounted = "-mounted" // where the target is mounted
	exists  = "-exists " // before a path
)

func known(text string) bool { return !strings.Contains(text, Hole) }

// unknown names a value, so that it is recognised when it comes again.
func unknown(kind, name string) string { return kind + "_" + name + "_" }

// kindOf returns what is left of a value that is changed in some way.
func kindOf(text string) string {
	for _, kind := range []string{picked, seen, loose} {
		if strings.Contains(text, kind) {
			return kind
		}
	}
	return Hole
}

// reach says whether a place in a script is come to.
type reach int

const (
	never  reach = iota
	maybe        // it depends on something that is not understood
	surely       // nothing that matters prevents it
)

// variables are copied to be changed, as states share them.
type variables map[string]string

type state struct {
	reach  reach
	vars   *variables
	status string // $?
}

func (s state) get(name string) string { return (*s.vars)[name] }

// outcome is how a command leaves things if it succeeds, and if it fails.
type outcome struct{ ok, fail state }

func (o outcome) not() outcome {
	o.ok, o.fail = o.fail, o.ok
	o.ok.status, o.fail.status = "0", "1"
	return o
}

// odds say whether a command succeeds, and whether it fails.
type odds struct{ ok, fail reach }

var (
	succeeds = odds{surely, never}
	fails    = odds{never, surely}
	usually  = odds{surely, maybe}
	either   = odds{surely, surely}
	unclear  = odds{maybe, maybe}
)

func (o odds) not() odds { return odds{o.fail, o.ok} }

func certain(truth bool) odds {
	if truth {
		return succeeds
	}
	return fails
}

func (s state) split(o odds) outcome {
	return outcome{state{min(s.reach, o.ok), s.vars, "0"}, state{min(s.reach, o.fail), s.vars, "1"}}
}

func (j *judge) set(s state, name, value string) state {
	if _, met := j.own[name]; !met {
		j.own[name] = true
	}
	if j.spend(len(*s.vars) * stepWork / 4) {
		vars := maps.Clone(*s.vars)
		vars[name] = value
		s.vars = &vars
	}
	return s
}

func (j *judge) get(s state, name string) string {
	if name == "?" {
		return s.status
	}
	if value, set := (*s.vars)[name]; set || j.own[name] {
		return value
	}
	j.own[name] = false
	return unknown(Hole, name)
}

// join returns the state where two ways meet.
func (j *judge) join(a, b state) state {
	if a.reach < b.reach {
		a, b = b, a
	}
	if b.reach == never {
		return a
	}
	if a.status != b.status && b.reach == surely {
		a.status = loose
	} else if a.status != b.status && a.reach == maybe {
		a.status = Hole
	}
	if a.vars == b.vars || !j.spend((len(*a.vars)+len(*b.vars))*stepWork/2) {
		return a
	}
	vars := maps.Clone(*a.vars)
	maps.Copy(vars, *b.vars)
	for name := range vars {
		if x, y := a.get(name), b.get(name); x != y && j.spend(len(x)+len(y)) {
			vars[name] = merge(name, x, y)
		}
	}
	a.vars = &vars
	return a
}

func merge(name, x, y string) string {
	switch kind := kindOf(x + y); {
	case strings.Contains(x, "mkfs"): // a command in a variable must not be lost
		return x
	case strings.Contains(y, "mkfs"):
		return y
	case kind == loose:
		return unknown(Hole, name)
	default:
		return unknown(kind, name)
	}
}

func (j *judge) end(o outcome) state { return j.join(o.ok, o.fail) }

func (j *judge) both(a, b outcome) outcome {
	return outcome{j.join(a.ok, b.ok), j.join(a.fail, b.fail)}
}
