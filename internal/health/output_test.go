package health

import (
	"fmt"
	"strings"
	"testing"
)

func TestExcerpt(t *testing.T) {
	for _, c := range []struct{ output, want string }{
		{" \n\n", ""},
		{"one\r\n\n\ttwo\n", "one | two"},
		{"\x1b[1;31mred\x1b[0m\x07\x00 \u202eé", "red é"},
		{"cannot reach postgres://ops:p@ss@db:5432/x", "cannot reach postgres://***@db:5432/x"},
		{`GET "https://db/ready?token=abc" failed, why?`, `GET "https://db/ready?***" failed, why?`},
		{strings.Repeat("é", 1000) + "end", "…" + strings.Repeat("é", shownOutput-3) + "end"},
		{"https://ops:" + strings.Repeat("secret", 100) + "@db", "https://***@db"},
	} {
		if got := excerpt(c.output); got != c.want {
			t.Errorf("excerpt(%q) = %q, want %q", c.output, got, c.want)
		}
	}
}

func TestTailKeepsTheEnd(t *testing.T) {
	end := &tail{limit: 5}
	for _, c := range []struct {
		write, want string
		overflowed  bool
	}{{"abc", "abc", false}, {"de", "abcde", false}, {"f", "bcdef", true}, {"0123456789", "56789", true}} {
		fmt.Fprint(end, c.write)
		if end.String() != c.want || end.overflowed != c.overflowed {
			t.Errorf("after %q: holds %q, overflowed %t", c.write, end, end.overflowed)
		}
	}
}
