package tfvars

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	hclFile  = File{Path: "t.tfvars", New: "new", Old: "old"}
	jsonFile = File{Path: "t.tfvars.json", New: "new", Old: "old"}
	pathFile = File{Path: "prod.vars", New: "ami.prod", Old: "pins.prod"}
)

// values gives each key after the first argument the AMI "ami-KEY".
func values(ami string, pinned ...string) Values {
	v := Values{New: ami, Pins: map[string]string{}}
	for _, key := range pinned {
		v.Pins[key] = "ami-" + key
	}
	return v
}

func TestRender(t *testing.T) {
	script := "s = <<-EOT\r\n" + strings.Repeat("  new = \"ami-1\" }\r\n", 200) + "  EOT\r\n"
	tests := []struct {
		name string
		file File
		src  string
		to   Values
		want string
	}{
		{"staging lines the keys up", hclFile, "new = \"ami-1\"\nold = {}\n", values("ami-2", "9", "10"),
			"new = \"ami-2\"\nold = {\n  \"10\" = \"ami-10\"\n  \"9\"  = \"ami-9\"\n}\n"},
		{"the last unpin leaves {}", hclFile, "new = \"ami-2\"\nold = {\n  a = \"ami-a\" # leader\n\n} // pins\n", values("ami-2"),
			"new = \"ami-2\"\nold = {} // pins\n"},
		{"a comment outlives the last pin", hclFile, "old = {\n  # by rotatord\n  a = \"ami-a\"\n}\n", values(""),
			"old = {\n  # by rotatord\n}\n"},
		{"pins go below a comment", hclFile, "old = {\n  # by rotatord\n}\n", values("", "a"),
			"old = {\n  # by rotatord\n  \"a\" = \"ami-a\"\n}\n"},
		{"comments and look-alikes", hclFile, "# new = \"ami-1\"\n/* new = \"ami-1\" */\nother=\"ami-1\"\nnew  =  \"ami-1\" // ami-1\nold=null", values("ami-2"),
			"# new = \"ami-1\"\n/* new = \"ami-1\" */\nother=\"ami-1\"\nnew  =  \"ami-2\" // ami-1\nold={}"},
		{"colons, commas and tabs", hclFile, "old = {\n\ta: \"ami-a\",\n\tb: \"x\", # kept\n\tc:  \"ami-c\",\n}\n", values("", "b", "c", "d"),
			"old = {\n\tb: \"ami-b\", # kept\n\tc:  \"ami-c\",\n\t\"d\": \"ami-d\",\n}\n"},
		{"one line loses its first", hclFile, `old = { 0 = "ami-0", 1 = "ami-1" }`, values("", "1"), `old = { 1 = "ami-1" }`},
		{"one line loses its last", hclFile, `old = { 0 = "ami-0", 1 = "ami-1" }`, values("", "0"), `old = { 0 = "ami-0" }`},
		{"one line gains", hclFile, `old = { 0 = ("ami-0") }`, values("", "0", "1"), `old = { 0 = ("ami-0"), "1" = "ami-1" }`},
		{"BOM, CRLF and a long heredoc", hclFile, bom + "new = \"ami-1\"\r\n" + script, values("ami-2", "a"),
			bom + "new = \"ami-2\"\r\n" + script + "old = {\r\n  \"a\" = \"ami-a\"\r\n}\r\n"},
		{"appended after a comment with no line end", hclFile, "x = 1 # end", values("ami-2"), "x = 1 # end\nnew = \"ami-2\"\nold = {}\n"},
		{"no AMI takes the variable out", hclFile, "x = 1\nnew = \"ami-2\"\nold = {}\n", values(""), "x = 1\nold = {}\n"},
		{"keys stay text", hclFile, "", Values{Pins: map[string]string{`${a}"\`: "x"}}, "old = {\n  \"$${a}\\\"\\\\\" = \"x\"\n}\n"},
		{"controls stay text", hclFile, "", Values{Pins: map[string]string{"\x1b\n\u202e": "x"}}, "old = {\n  \"\\u001b\\n\\u202e\" = \"x\"\n}\n"},
		{"controls stay text in JSON", jsonFile, `{"x":1}`, Values{Pins: map[string]string{"\x7f\u009b\u202e": "x"}}, `{"x":1,"old":{"\u007f\u009b\u202e":"x"}}`},
		{"paths into maps", pathFile, "ami = {\n    dev  = \"ami-1\"\n    prod = \"ami-1\"\n}\n", values("ami-2", "a"),
			"ami = {\n    dev  = \"ami-1\"\n    prod = \"ami-2\"\n}\npins = {\n    \"prod\" = {\n        \"a\" = \"ami-a\"\n    }\n}\n"},
		{"a heredoc as a map's last entry", File{Path: "t", New: "db.ami"}, "db = {\n  boot = <<EOT\n}\nEOT\n}\n", values("ami-2"),
			"db = {\n  boot = <<EOT\n}\nEOT\n  \"ami\" = \"ami-2\"\n}\n"},
		{"JSON staging", jsonFile, "{\n\t\"new\" :  \"ami-1\"\n}", values("ami-2", "a", "b"),
			"{\n\t\"new\" :  \"ami-2\",\n\t\"old\": {\n\t\t\"a\": \"ami-a\",\n\t\t\"b\": \"ami-b\"\n\t}\n}"},
		{"JSON on one line", jsonFile, `{"n":1e999,"old":{"a":"ami-a","b":"ami-b","c":"ami-c"}}`, values("ami-2", "b", "d"),
			`{"n":1e999,"old":{"b":"ami-b","d":"ami-d"},"new":"ami-2"}`},
		{"JSON finishes", jsonFile, `{"old": { "a": "ami-a" , "b": "ami-b" }}`, values(""), `{"old": {}}`},
		{"JSON from nothing", jsonFile, "", values("ami-2"), "{\n  \"new\": \"ami-2\",\n  \"old\": {}\n}\n"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got, err := tt.file.Render([]byte(tt.src), tt.to)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tt.want, string(got)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestParseNamesPlaceAndCause(t *testing.T) {
	many := func(s string) string { return strings.Repeat(s, 1<<20) }
	tests := []struct {
		file      File
		src, want string
	}{
		{hclFile, "\xff\xfen\x00e\x00", ":1:1: the file is UTF-16"},
		{jsonFile, "{\x00}\x00", ":1:1: the file is UTF-16"},
		{hclFile, "\nnew = “ami-1”\n", ":2:7: “ is a typographic quote"},
		{hclFile, "new = \"ami-1”\n", ":1:13: ” is a typographic quote"},
		{jsonFile, `{"new": “ami-1”}`, ":1:9: “ is a typographic quote"},
		{hclFile, "new =\u00a0\"ami-1\"", ":1:6: this is a no-break space"},
		{hclFile, bom + "new = var.ami", ":1:7: new is not a literal string"},
		{hclFile, `new = "ami-${1}"`, "new is not a literal string"},
		{hclFile, "new = <<E\nami-1\nE\n", "new is not a literal string"},
		{hclFile, `new = "` + many("1") + `"`, "new is not a literal string"},
		{hclFile, `new = { prod = "ami-1" }`, `as in "new.KEY"`},
		{hclFile, `old = ["ami-1"]`, "old must be a map"},
		{hclFile, `old = { a = 1 }`, `:1:13: old["a"] is not a literal string`},
		{hclFile, `old = { (a) = "x" }`, "key is not a literal"},
		{hclFile, `old = { a = "x", "a" = "y" }`, `:1:18: old["a"] is set twice`},
		{pathFile, `ami = "ami-1"`, "ami must be a map"},
		{hclFile, `variable "new" {}`, "variable is a block"},
		{hclFile, "s = <<E\nx\nE", ":1:5: this heredoc is never closed"},
		{jsonFile, `{"new": "a", "new": "b"}`, "new is set twice"},
		{jsonFile, "{\n\"new\": \"a\",\n}", ":3:1: not valid JSON"},
		{jsonFile, `{} {}`, ":1:4: not valid JSON"},
		{hclFile, "# AMIs\rnew = \"ami-1\"\r", ":1:7: this line ends in a carriage return alone"},
		{hclFile, "x = 1\rnew = \"ami-1\"\r", ":1:6: this line ends in a carriage return alone"},
		{hclFile, "s = <<E \nx\nE\n", "not even a space"},
		{hclFile, `{"new": "ami-1"}`, "looks like JSON"},
		{jsonFile, "", ":1:1: not valid JSON"},
		{jsonFile, `[]`, "must be one object"},
		{File{Path: "t", New: "ami", Old: "ami.old"}, "", "two separate variables"},
		{hclFile, strings.Repeat(" ", maxSize+1), "larger than 16 MB"},
		{hclFile, "x = " + many("["), ":1:105: values are nested more than 100 deep"},
		{hclFile, "x = " + many(`"${`), "nested more than 100 deep"},
		{jsonFile, `{"x":` + many("["), ":1:105: values are nested more than 100 deep"},
		{hclFile, "x = " + many("!") + "true", "more than 1000 operators"},
		{hclFile, "x = " + many("-") + "1", "more than 1000 operators"},
		{hclFile, "x = " + many("a?b:") + "c", "more than 1000 operators"},
		{hclFile, "x = " + many("1"), "longer than 1024 bytes"},
		{hclFile, "x = 1e99999999", ":1:5: this number's exponent is beyond 999"},
		{jsonFile, `{"x": -1E-99999999}`, ":1:8: this number's exponent is beyond 999"},
		{jsonFile, `{"x": ` + many("1") + "}", "longer than 1024 bytes"},
		{hclFile, "x = " + many("1+") + "1", "more than 1000 operators"},
		{hclFile, many("/* "), "comment is never closed"},
	}
	for _, tt := range tests {
		if _, err := tt.file.Parse([]byte(tt.src)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("Parse(%.40q) = %v, want %q", tt.src, err, tt.want)
		}
	}
}

func TestPinsNeedAnOldVariable(t *testing.T) {
	_, err := File{Path: "t", New: "new"}.Render(nil, values("ami-2", "a"))
	if err == nil || !strings.Contains(err.Error(), "set tfvars.old") {
		t.Fatalf("got %v", err)
	}
}
