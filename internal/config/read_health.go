package config

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"
)

func readHealth(s *section, dir string) Health {
	faults := len(*s.problems)
	h := Health{
		Timeout:  setting(s, "timeout", 10*time.Minute, positiveDuration),
		Interval: setting(s, "interval", 5*time.Second, positiveDuration),
		Passes:   setting(s, "passes", 2, atLeast(1)),

		IgnoreTargetGroups: list(s, "ignore_target_groups", nonEmpty),
	}
	if len(*s.problems) == faults && int64(h.Passes-1) > int64(h.Timeout/h.Interval) {
		s.reject("timeout", fmt.Sprintf("%s is too short for %d passes %s apart, so every batch would fail; raise it", h.Timeout, h.Passes, h.Interval))
	}
	h.Checks = readChecks(s, "check", "api", dir)
	h.Gates = readChecks(s, "gate", "lag", dir)
	return h
}

// readChecks reads the blocks of one type, check or gate.
func readChecks(parent *section, block, exampleName, dir string) (checks []Check) {
	lines := map[string]int{}
	parent.each(block, exampleName, func(s *section) {
		if strings.TrimSpace(s.label) == "" {
			s.report(s.at, fmt.Sprintf("%s needs a name, as in %[1]s %q { … }", block, exampleName))
		} else if line, taken := lines[s.label]; taken {
			s.report(s.at, fmt.Sprintf("there is already a %s on line %d; rename one", s.name, line))
		}
		lines[s.label] = s.at.Start.Line
		checks = append(checks, readCheck(s, dir))
	})
	return checks
}

func readCheck(s *section, dir string) Check {
	s.requireOne("http", "tcp", "command", "ssm")
	timeout := 10 * time.Second
	if s.has("ssm") {
		timeout = time.Minute // Run Command takes seconds just to deliver
	}
	c := Check{
		Name:    s.label,
		HTTP:    template(s, "http", httpURL),
		TCP:     template(s, "tcp", tcpAddress),
		Command: command(s, "command"),
		SSM:     filledList(s, "ssm", nonEmpty),
		Timeout: setting(s, "timeout", timeout, positiveDuration),
	}
	readHTTP(s, &c, dir)
	return c
}

func readHook(s *section) Hook {
	point, err := enum(BeforeRotation, BeforeStop, AfterAttach, AfterHealthy, AfterRotation)(s.label)
	if err != nil {
		s.report(s.at, "hook: "+err.Error())
	}
	if point != BeforeRotation && point != AfterRotation {
		s.requireOne("command", "ssm")
	} else if s.has("ssm") {
		s.reject("ssm", s.name+" is about no member, so there is no instance to run this on; use command")
	} else {
		s.require("command", `["./silence.sh"]`)
	}
	return Hook{
		Point:   point,
		Command: command(s, "command"),
		SSM:     filledList(s, "ssm", nonEmpty),
		Timeout: setting(s, "timeout", 5*time.Minute, positiveDuration),
	}
}

func command(s *section, name string) []string {
	faults := len(*s.problems)
	argv := filledList(s, name, anyText)
	if len(*s.problems) == faults && len(argv) > 0 && argv[0] == "" {
		s.reject(name, `the first item must be a program, as in ["./check.sh", "--quick"]`)
	}
	return argv
}

var sampleMember = Member{Fleet: "db", Key: "1", InstanceID: "i-1", AMI: "ami-1", PrivateIP: "192.0.2.1", Zone: "zone"}

// template reads a template, and tries it on a made-up member so that a
// malformed address shows now and not in the middle of a batch.
func template(s *section, name string, check parser[string]) Template {
	expr := s.expr(name)
	if expr == nil {
		return Template{}
	}
	t, err := templateOf(expr)
	var sample string
	if err == nil {
		sample, err = t.Render(sampleMember)
	}
	if err == nil {
		_, err = check(sample)
	}
	if err != nil {
		s.reject(name, err.Error())
	}
	return t
}

func tcpAddress(text string) (string, error) {
	if host, port, err := net.SplitHostPort(text); err != nil || host == "" || !isPort(port) {
		return "", errors.New(`this is not HOST:PORT; write it like "${member.private_ip}:5432"`)
	}
	return text, nil
}
