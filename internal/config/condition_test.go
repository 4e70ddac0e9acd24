package config

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"
)

const answer = `{
	"status": "green", "lag": 12, "ratio": 0.25, "offset": 9007199254740993, "count": "7", "ok": true, "error": null,
	"leader": {"name": "a"}, "commit": "12e3456", "roles": ["data", "master"], "by_key": {"b": {"lag": 3}},
	"nodes": [{"name": "a", "up": true, "lag": 0}, {"name": "b", "up": false, "lag": 40}]
}`

func judge(ctx context.Context, t *testing.T, source, body string, secrets ...string) error {
	t.Helper()
	c, err := ParseCondition(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return c.Judge(ctx, []byte(body), Member{Key: "b"}, secrets)
}

func TestConditionsThatHold(t *testing.T) {
	for _, source := range []string{
		`json.ok`,
		`json.status == "green" && json.lag < 13`,
		`json.offset != 9007199254740992`,
		`json.count < 8 && tonumber(json.count) == 7 && tostring(json.lag) == "12"`,
		`json.error == null && json.leader != null`,
		`json.commit == "12e3456"`,
		`json.leader.name != member.key && json.by_key[member.key].lag == 3`,
		`length(json.roles) == 2 && length(json.leader) == 1 && length(json.status) == 5`,
		`contains(json.roles, "data") && contains(keys(json.by_key), "b") && contains(values(json.leader), "a")`,
		`try(json.absent, 0) == 0 && !can(json.absent)`,
		`anytrue(json.nodes[*].up) && !alltrue(json.nodes[*].up)`,
		`alltrue([for n in json.nodes : n.up if n.name != member.key])`,
		`max(json.nodes[*].lag...) == 40 && min(json.lag, 1) == 1 && abs(-json.ratio) == 0.25`,
		`can(regex("^gr", lower(json.status)))`,
		`json.ok ? json.lag > 1 : false`,
	} {
		if err := judge(t.Context(), t, source, answer); err != nil {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestAConditionSaysWhatItSaw(t *testing.T) {
	long := strings.Repeat("é", 2000)
	for _, tt := range []struct{ source, body, want string }{
		{`json.status == "green" && json.lag < 10`, answer, `the condition is false: json.status is "green", json.lag is 12`},
		{`json.ratio > 1 || json.ratio < 0`, answer, `the condition is false: json.ratio is 0.25`},
		{`json.count == 7`, answer, `the condition is false: json.count is "7"`},
		{`length(json.nodes) > 2`, answer, `the condition is false: length(json.nodes) is 2`},
		{`json.by_key[member.key].lag == 0`, answer, `the condition is false: json.by_key[member.key].lag is 3`},
		{`alltrue([for n in json.nodes : n.up])`, answer, `the condition is false: alltrue([for n in json.nodes : n.up]) is false`},
		{`json.error`, answer, `the condition is neither true nor false: json.error is null`},
		{`json.status`, answer, `the condition is neither true nor false: json.status is "green"`},
		{`json.leader`, answer, `the condition is neither true nor false`},
		{`json.absent != 1`, answer, `the condition cannot be worked out (Unsupported attribute. This object does not have an attribute named "absent")`},
		{`json.error < 1`, answer, `the condition cannot be worked out (Operation failed. Error during operation: argument must not be null): json.error is null`},
		{`alltrue(json)`, `[true, null]`, `the condition is false: alltrue(json) is false`},
		{`anytrue(json)`, `[true, 1]`, `the condition cannot be worked out (Error in function call. Call to function "anytrue" failed: each item has to be true or false)`},
		{`json == "x"`, `"` + long + `"`, `the condition is false: json is "` + long[:2*shownValue] + `…"`},
		{`json == "x"`, `"a\u001b[2J\nb"`, `the condition is false: json is "a\x1b[2J\nb"`},
		{`json == "x"`, `"bad token hunter2"`, `the condition is false: json is "bad token ***"`},
		{`json.ok`, "\ufeff{\"ok\": false}\r\n", `the condition is false: json.ok is false`},
		{`json.ok`, ``, `the answer is not JSON`},
		{`json.ok`, `<html>hunter2`, `the answer is not JSON`},
		{`json.ok`, `{"ok": true} {"ok": false}`, `the answer is not JSON`},
		{`json.ok`, `{"ok": true, "ok": 1}`, `the answer is JSON that cannot be read; an object in it may have a key twice`},
	} {
		if err := judge(t.Context(), t, tt.source, tt.body, "hunter2"); err == nil || err.Error() != tt.want {
			t.Errorf("%s\n got %v\nwant %s", tt.source, err, tt.want)
		}
	}
}

func TestARunawayAnswerIsRefused(t *testing.T) {
	for body, want := range map[string]string{
		strings.Repeat("[", 500) + strings.Repeat("]", 500): "nested more than 100 deep",
		"1e99999999":   "exponent is beyond 999",
		`"1e99999999"`: "not between 1e-100 and 1e100",
	} {
		if err := judge(t.Context(), t, "json <= 1", body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %q", body, err, want)
		}
	}
}

func TestLoopsEndWithTheirContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	// Left to run, this would take hours.
	err := judge(ctx, t, `can([for a in json : [for b in json : a if a != b]])`, "["+strings.Repeat("1,", 30_000)+"1]")
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAConditionIsReadAsPeopleSaveIt(t *testing.T) {
	src := fleetWith("health {\ncheck \"é\" {\nhttp = \"http://h/\"\ncondition = ( # both\n  json.ok &&\n  json.lag < 10\n) // why\n}\n}")
	for _, src := range []string{src, "\ufeff" + strings.ReplaceAll(src, "\n", "\r\n")} {
		err := mustLoad(t, src).Fleets[0].Health.Checks[0].Condition.Judge(t.Context(), []byte(answer), Member{}, nil)
		if want := "the condition is false: json.ok is true, json.lag is 12"; err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzCondition(f *testing.F) {
	for _, source := range []string{`json.lag < 10 && json.ok`, `alltrue([for n in json.nodes : n.up])`, `try(json.a[0], length(json)) != null`, `contains(json.nodes[*].name, member.key)`} {
		f.Add(source, answer)
		f.Add(source, `[null]`)
	}
	f.Fuzz(func(t *testing.T, source, body string) {
		c, err := ParseCondition(source)
		if err != nil {
			return
		}
		if err := c.Judge(t.Context(), []byte(body), Member{}, nil); err != nil && strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Errorf("%q is not one plain line", err)
		}
	})
}
