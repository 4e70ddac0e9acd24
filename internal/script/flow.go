package script

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

type function struct {
	body *syntax.Stmt
	base int
}

// escape gathers the ways that leave by one of exit, return, break and continue.
type escape struct {
	outcome
	count int
}

func (j *judge) escape(how string, o outcome) {
	j.escapes[how] = escape{j.both(j.escapes[how].outcome, o), j.escapes[how].count + 1}
}

func (j *judge) escaped() int {
	return j.escapes["exit"].count + j.escapes["return"].count + j.escapes["break"].count + j.escapes["continue"].count
}

// catch joins the ways that leave body by one kind of escape to those that reach its end.
func (j *judge) catch(how string, body func() outcome) outcome {
	outer := j.escapes[how]
	delete(j.escapes, how)
	o := body()
	o = j.both(o, j.escapes[how].outcome)
	j.escapes[how] = outer
	return o
}

// subshell keeps what body sets, and its exit, from the shell around it.
func (j *judge) subshell(s state, body func() outcome) outcome {
	o := j.catch("exit", func() outcome { return j.catch("return", body) })
	o.ok.vars, o.fail.vars = s.vars, s.vars
	if o.ok.reach == never && o.fail.reach == never {
		return s.split(unclear)
	}
	return o
}

// after returns the state that follows a step. Whatever was unclear within the
// step, its end is reached as surely as its start if nothing left it.
func (j *judge) after(s state, step func() outcome) state {
	before := j.escaped()
	next := j.end(step())
	if next.reach != never && j.escaped() == before {
		next.reach = s.reach
	}
	return next
}

func (j *judge) list(stmts []*syntax.Stmt, s state) outcome {
	if len(stmts) == 0 {
		return s.split(succeeds)
	}
	for _, stmt := range stmts[:len(stmts)-1] {
		s = j.after(s, func() outcome { return j.stmt(stmt, s) })
	}
	return j.stmt(stmts[len(stmts)-1], s)
}

func (j *judge) condition(s state, stmts ...*syntax.Stmt) outcome {
	j.testing++
	defer func() { j.testing-- }()
	return j.list(stmts, s)
}

func (j *judge) stmt(stmt *syntax.Stmt, s state) outcome {
	defer j.deeper()()
	if s.reach == never || !j.spend(stepWork) {
		return outcome{}
	}
	o := j.redirected(stmt.Redirs, s, func() outcome {
		j.line = j.base + int(stmt.Pos().Line())
		if stmt.Background {
			j.subshell(s, func() outcome { return j.command(stmt.Cmd, s) })
			return s.split(succeeds)
		}
		return j.command(stmt.Cmd, s)
	})
	if stmt.Negated {
		return o.not()
	}
	switch stmt.Cmd.(type) {
	case *syntax.CallExpr, *syntax.TestClause:
		if s.get(errexit) == "on" && j.testing == 0 && o.fail.reach > o.ok.reach {
			j.escape("exit", outcome{fail: o.fail})
			return outcome{ok: o.ok}
		}
	}
	return o
}

func (j *judge) command(command syntax.Command, s state) outcome {
	switch c := command.(type) {
	case *syntax.CallExpr:
		return j.call(c, s)
	case *syntax.DeclClause:
		for _, a := range c.Args {
			if a.Name != nil && c.Variant.Value == "local" {
				j.locals = append(j.locals, a.Name.Value)
			}
		}
		return j.end(j.assign(c.Args, s)).split(succeeds)
	case *syntax.Block:
		return j.list(c.Stmts, s)
	case *syntax.Subshell:
		return j.subshell(s, func() outcome { return j.list(c.Stmts, s) })
	case *syntax.TimeClause:
		if c.Stmt != nil {
			return j.stmt(c.Stmt, s)
		}
	case *syntax.FuncDecl:
		if c.Name != nil {
			j.functions[c.Name.Value] = function{c.Body, j.base}
		}
	case *syntax.TestClause:
		return j.clause(c.X, s)
	case *syntax.ArithmCmd:
		return j.test(j.arithmeticWords(c.X, s), s)
	case *syntax.BinaryCmd:
		return j.binary(c, s)
	case *syntax.IfClause:
		cond := j.condition(s, c.Cond...)
		then := j.list(c.Then, cond.ok)
		if c.Else == nil || cond.fail.reach == never {
			return j.both(then, cond.fail.split(succeeds))
		}
		return j.both(then, j.stmt(&syntax.Stmt{Cmd: c.Else}, cond.fail))
	case *syntax.CaseClause:
		return j.cases(c, s)
	case *syntax.WhileClause:
		return j.catch("break", func() outcome { return j.while(c, s) })
	case *syntax.ForClause:
		return j.catch("break", func() outcome { return j.each(c, s) })
	}
	return s.split(succeeds)
}

func (j *judge) binary(c *syntax.BinaryCmd, s state) outcome {
	switch c.Op {
	case syntax.AndStmt:
		left := j.condition(s, c.X)
		return j.both(j.stmt(c.Y, left.ok), outcome{fail: left.fail})
	case syntax.OrStmt:
		left := j.condition(s, c.X)
		return j.both(j.stmt(c.Y, left.fail), outcome{ok: left.ok})
	}
	defer func(in stream) { j.in = in }(j.in)
	j.in = j.capture(func() { j.subshell(s, func() outcome { return j.condition(s, c.X) }) })
	return j.catch("exit", func() outcome { return j.stmt(c.Y, s) })
}

func (j *judge) cases(c *syntax.CaseClause, s state) (o outcome) {
	subject := j.text(c.Word, s)
	for _, item := range c.Items {
		var taken state
		for _, pattern := range item.Patterns {
			if s.reach != never {
				match := s.split(j.equal(subject, j.text(pattern, s)))
				taken, s = j.join(taken, match.ok), match.fail
			}
		}
		o = j.both(o, j.list(item.Stmts, taken))
	}
	return j.both(o, s.split(succeeds))
}

func (j *judge) round(body []*syntax.Stmt, s state) state {
	return j.after(s, func() outcome {
		return j.catch("continue", func() outcome { return j.list(body, s) })
	})
}

// while goes round once, and takes it that the loop ends.
func (j *judge) while(c *syntax.WhileClause, s state) outcome {
	cond := func(s state) outcome {
		if c.Until {
			return j.condition(s, c.Cond...).not()
		}
		return j.condition(s, c.Cond...)
	}
	first := cond(s)
	last := j.round(c.Do, first.ok)
	if again := cond(last).fail; again.reach != never {
		last.vars = again.vars
	} else if j.escapes["break"].count > 0 {
		last.reach = never
	}
	return j.join(first.fail, last).split(succeeds)
}

func (j *judge) each(c *syntax.ForClause, s state) outcome {
	name, items := "", []string{Hole}
	if loop, ok := c.Loop.(*syntax.WordIter); ok {
		name, items = loop.Name.Value, strings.Split(j.get(s, "@"), apart)
		if loop.InPos.IsValid() {
			items = j.fields(loop.Items, s)
		}
	}
	for _, item := range items {
		if strings.ContainsAny(item, "*?[{") {
			item = unknown(item+Hole, name)
		}
		if s.reach != never {
			s = j.round(c.Do, j.set(s, name, item))
		}
	}
	return s.split(succeeds)
}

func (j *judge) assign(assigns []*syntax.Assign, s state) outcome {
	o := s.split(succeeds)
	for _, a := range assigns {
		if a.Name == nil || a.Naked {
			continue
		}
		e := expansion{judge: j, state: s, outcome: s.split(succeeds)}
		value := e.word(a.Value)
		if a.Array != nil {
			for _, element := range a.Array.Elems {
				value += strings.Join(j.fields([]*syntax.Word{element.Value}, s), apart) + apart
			}
		}
		if a.Append || a.Index != nil {
			value = s.get(a.Name.Value) + value
		}
		if value == Hole {
			value = unknown(Hole, a.Name.Value)
		}
		s, o = j.set(s, a.Name.Value, value), e.outcome
	}
	o.ok.vars, o.fail.vars = s.vars, s.vars
	return o
}

func (j *judge) call(c *syntax.CallExpr, s state) outcome {
	line := j.line
	args := j.fields(c.Args, s)
	o := j.assign(c.Assigns, s)
	if j.line = line; len(args) == 0 {
		return o
	}
	s.vars = o.ok.vars
	return j.run(args, s)
}

var positional = strings.Fields("@ * # 1 2 3 4 5 6 7 8 9")

func (j *judge) withArguments(s state, args []string) state {
	all := strings.Join(args, apart)
	values := append(append([]string{all, all, strconv.Itoa(len(args))}, args...), make([]string, len(positional))...)
	s = j.set(s, "@", all)
	for i, name := range positional {
		if !j.unread { // or else set made no copy
			(*s.vars)[name] = values[i]
		}
	}
	return s
}

func (j *judge) invoke(f function, args []string, s state) outcome {
	defer func(base int, locals []string) { j.base, j.locals = base, locals }(j.base, j.locals)
	j.base, j.locals = f.base, nil
	o := j.catch("return", func() outcome { return j.stmt(f.body, j.withArguments(s, args)) })
	outer := []string{unknown(Hole, "1"), unknown(Hole, "2"), unknown(Hole, "3")}
	if all, set := (*s.vars)["@"]; set {
		outer = strings.Split(all, apart)
	}
	for _, end := range []*state{&o.ok, &o.fail} {
		if end.reach != never {
			*end = j.withArguments(*end, outer)
			for _, name := range j.locals {
				*end = j.set(*end, name, j.get(s, name))
			}
		}
	}
	return o
}
