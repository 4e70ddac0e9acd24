package script

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// clause follows [[ ]].
func (j *judge) clause(expr syntax.TestExpr, s state) outcome {
	defer j.deeper()()
	if s.reach == never || !j.spend(stepWork) {
		return outcome{}
	}
	word := func(expr syntax.TestExpr) string {
		if word, ok := expr.(*syntax.Word); ok {
			return j.text(word, s)
		}
		return Hole
	}
	switch x := expr.(type) {
	case *syntax.ParenTest:
		return j.clause(x.X, s)
	case *syntax.UnaryTest:
		if x.Op == syntax.TsNot {
			return j.clause(x.X, s).not()
		}
		return j.test([]string{x.Op.String(), word(x.X)}, s)
	case *syntax.BinaryTest:
		if x.Op != syntax.AndTest && x.Op != syntax.OrTest {
			return s.split(j.compare(word(x.X), x.Op.String(), word(x.Y)))
		}
		left := j.clause(x.X, s)
		if x.Op == syntax.AndTest {
			return j.both(j.clause(x.Y, left.ok), outcome{fail: left.fail})
		}
		return j.both(j.clause(x.Y, left.fail), outcome{ok: left.ok})
	}
	return j.test([]string{word(expr)}, s)
}

// arithmeticWords turns the simplest (( )) into the arguments of test.
func (j *judge) arithmeticWords(expr syntax.ArithmExpr, s state) []string {
	number := func(expr syntax.ArithmExpr) string {
		word, ok := expr.(*syntax.Word)
		if !ok {
			return Hole
		}
		if syntax.ValidName(word.Lit()) {
			return j.get(s, word.Lit())
		}
		return j.text(word, s)
	}
	if x, ok := expr.(*syntax.BinaryArithm); ok {
		return []string{number(x.X), x.Op.String(), number(x.Y)}
	}
	return []string{number(expr), "-ne", "0"}
}

func (j *judge) test(args []string, s state) outcome {
	defer j.deeper()()
	if s.reach == never || !j.spend(stepWork*len(args)) {
		return outcome{}
	}
	if i := slices.IndexFunc(args, among("-o")); i > 0 {
		left := j.test(args[:i], s)
		return j.both(j.test(args[i+1:], left.fail), outcome{ok: left.ok})
	}
	if i := slices.IndexFunc(args, among("-a")); i > 0 {
		left := j.test(args[:i], s)
		return j.both(j.test(args[i+1:], left.ok), outcome{fail: left.fail})
	}
	switch {
	case len(args) == 0:
		return s.split(fails)
	case len(args) > 1 && args[0] == "!":
		return j.test(args[1:], s).not()
	case len(args) == 1, len(args) == 2 && args[0] == "-n":
		return s.split(j.equal(args[len(args)-1], "").not())
	case len(args) == 2 && args[0] == "-z":
		return s.split(j.equal(args[1], ""))
	case len(args) == 2 && args[0] == "-s" && kindOf(j.read(args[1]).text) == seen:
		return s.split(succeeds)
	case len(args) == 2:
		o := s.split(j.exists(args[1], s))
		o.ok = j.set(o.ok, exists+args[1], "yes")
		return o
	case len(args) == 3:
		return s.split(j.compare(args[0], args[1], args[2]))
	}
	return s.split(unclear)
}

// contentPath matches the paths that exist only because of what is on a disk.
var contentPath = regexp.MustCompile(`^/dev/disk/by-(part)?(label|uuid)/|^/dev/(xvd|sd|vd)[a-z]+\d+$|^/dev/.*(\dp|-part)\d+$|` + Hole + `.*_(p|-part)?\d$`)

func (j *judge) exists(file string, s state) odds {
	switch at := s.get(mounted); {
	case s.get(exists+file) == "yes", at != "" && strings.HasPrefix(file, at+"/"):
		return succeeds
	case contentPath.MatchString(file):
		return j.probeOdds([]string{file})
	case strings.HasPrefix(file, "/dev/"), j.isTarget(file), file == j.target:
		return usually
	case !known(file) && !strings.Contains(file, "/"):
		return unclear
	}
	return either // a marker says nothing, as the root disk is new
}

// isTarget reports whether a value that is not known is the name of the device that is supposed to be there.
func (j *judge) isTarget(value string) bool {
	return !known(value) && value != Hole && strings.Contains(j.target, value)
}

func (j *judge) compare(a, operator, b string) odds {
	switch operator {
	case "=", "==":
		return j.equal(a, b)
	case "!=":
		return j.equal(a, b).not()
	case "=~":
		return j.matches(a, b)
	}
	if kindOf(a) == seen && (b == "0" || b == "1") {
		a = "1" // a count of what the probe found
	}
	x, errX := strconv.Atoi(a)
	y, errY := strconv.Atoi(b)
	truth, understood := map[string]bool{
		"-eq": x == y, "-ne": x != y, "-lt": x < y, "-le": x <= y, "-gt": x > y, "-ge": x >= y, "<": x < y, ">": x > y,
	}[operator]
	if errX != nil || errY != nil || !understood {
		return vague(a + b)
	}
	return certain(truth)
}

func vague(value string) odds {
	if kindOf(value) == loose {
		return either
	}
	return unclear
}

// blankAnswer matches what scripts expect a probe to say of a blank disk.
var blankAnswer = regexp.MustCompile(`(?i)^(0|\W*|\^(\\s|\[\[:space:\]\])\*\$)$|(^|[:\s*^])data\W*$|\b(raw|none|empty|blank|unknown|unrecogni[sz]ed|unformatted|missing|absent|no_?fs|null|new|false|fail(ed)?|error|bad magic|not|no)\b`)

func (j *judge) equal(value, pattern string) odds {
	if kindOf(pattern) == seen || value == "" {
		value, pattern = pattern, value
	}
	switch {
	case !j.spend(len(value) * (1 + strings.Count(pattern, "*"))):
		return unclear
	case pattern == "*", pattern == "?*" && kindOf(value) == seen:
		return succeeds
	case pattern == "*data*" && strings.Contains(value, described):
		return succeeds // file(1) says "XFS filesystem data" too
	case kindOf(value) == seen:
		prefix, _, _ := strings.Cut(value, Hole) // as in "x$type" = x
		return certain(!blankAnswer.MatchString(strings.TrimPrefix(pattern, prefix)))
	case pattern == "" && j.isTarget(value):
		return fails
	case !known(value + pattern):
		return vague(value + pattern)
	}
	match, _ := path.Match(strings.ReplaceAll(pattern, "/", apart), strings.ReplaceAll(value, "/", apart))
	return certain(match || value == pattern)
}

// matches is equal for a regular expression.
func (j *judge) matches(value, expression string) odds {
	switch {
	case kindOf(value) == Hole && bareDisk.MatchString(path.Base(expression)): // a wait for the device
		return usually
	case kindOf(value) != seen:
		return vague(value)
	case expression == "data" && strings.Contains(value, described), expression == ".", expression == ".+":
		return succeeds
	case strings.HasPrefix(expression, "/dev/") && !blankAnswer.MatchString(expression):
		return j.probeOdds([]string{expression})
	}
	return certain(!blankAnswer.MatchString(expression))
}

func (j *judge) grep(args []string, s state) odds {
	words, input := operands(args), j.in.text
	if len(words) == 0 {
		return unclear
	}
	if len(words) > 1 {
		file := words[len(words)-1]
		if input = j.read(file).text; file != "/etc/fstab" && mountTable.MatchString(file) && s.get(mounted) != "" {
			input = seen
		}
	}
	result, out := j.matches(input, words[0]), kindOf(input)
	switch {
	case out == seen && flag(args, "-v --invert-match") != "", instanceStore.MatchString(words[0]):
		result, out = unclear, picked
	case result == fails && flag(args, "-c --count") != "":
		out = "0"
	case result == fails:
		return result
	case result == either:
		out = loose
	}
	if flag(args, "-q --quiet") == "" {
		j.say(out)
	}
	return result
}
