package proxy

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// Policy is an IAM policy, written as those of deploy/iam are: actions come in
// lists, and have no wildcards. Names and tags are for each user to fit, so a
// resource is judged by its kind, and a condition only if it tells how a call comes about.
type Policy struct{ Statement []statement }

type statement struct {
	Effect    string
	Action    []string
	Resource  oneOrMore
	Condition map[string]map[string]oneOrMore // by operator and key
}

type oneOrMore []string

func (l *oneOrMore) UnmarshalJSON(src []byte) error {
	if src[0] == '[' {
		return json.Unmarshal(src, (*[]string)(l))
	}
	*l = make(oneOrMore, 1)
	return json.Unmarshal(src, &(*l)[0])
}

// ReadPolicy reads a policy's file.
func ReadPolicy(path string) (p Policy, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return p, err
	}
	if err := json.Unmarshal(text, &p); err != nil {
		return p, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// With returns the policy with more statements: JSON objects with commas between, as a fix prints them.
func (p Policy) With(statements string) (Policy, error) {
	var more []statement
	err := json.Unmarshal([]byte("["+statements+"]"), &more)
	return Policy{slices.Concat(p.Statement, more)}, err
}

// Without returns the policy with no statement that allows the actions.
func (p Policy) Without(actions ...string) Policy {
	rest := slices.Clone(p.Statement)
	for i, s := range rest {
		if s.Effect == "Allow" {
			rest[i].Action = slices.DeleteFunc(slices.Clone(s.Action), func(a string) bool { return slices.Contains(actions, a) })
		}
	}
	return Policy{rest}
}

// Lacks returns the permissions that the calls need and the policy does not give.
func (p Policy) Lacks(calls Calls) []string {
	lacking := map[string]bool{}
	for _, c := range calls {
		for _, n := range c.needs() {
			if !p.allows(n) {
				lacking[n.action+" for "+string(c.Caller)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(lacking))
}

func (p Policy) allows(n need) bool { return p.says("Allow", n) && !p.says("Deny", n) }

func (p Policy) says(effect string, n need) bool {
	return slices.ContainsFunc(p.Statement, func(s statement) bool { return s.Effect == effect && s.covers(n) })
}

func (s statement) covers(n need) bool {
	for _, keys := range s.Condition {
		for key, values := range keys {
			switch key {
			case "ec2:CreateAction":
				if !slices.Contains(values, n.within) {
					return false
				}
			case "kms:ViaService", "kms:GrantIsForAWSResource":
				if n.within == "" {
					return false
				}
			}
		}
	}
	ofKind := func(arn string) bool { return arn == "*" || n.kind == "" || strings.Contains(arn, ":"+n.kind+"/") }
	return slices.Contains(s.Action, n.action) && slices.ContainsFunc(s.Resource, ofKind)
}
