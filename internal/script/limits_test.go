package script

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func numbered(format string, n int) string {
	var all strings.Builder
	for i := range n {
		fmt.Fprintf(&all, format, i, i+1)
	}
	return all.String()
}

var pastLimits = map[string]string{
	"long":         strings.Repeat("#", maxText+1),
	"zipped":       zipped(strings.Repeat("#", 64*maxText)),
	"brackets":     strings.Repeat("(", 200_000),
	"substitution": strings.Repeat("$(", 100_000),
	"arithmetic":   "echo $((" + strings.Repeat("!", 200_000),
	"chain":        strings.Repeat("a && ", 40_000) + "a",
	"wrappers":     strings.Repeat("sudo ", 40_000),
	"test":         "[[ " + strings.Repeat("a && ", 40_000) + "a ]]",
	"doubling":     "a=aa\n" + strings.Repeat("a=$a$a\n", 80),
	"calls":        numbered("f%d() { f%[2]d; f%[2]d; }\n", 80) + "f0",
	"loops":        strings.Repeat("for i in 1 2 3 4; do ", 40) + ":" + strings.Repeat("; done", 40),
	"itself":       "echo 'sh a.sh' > a.sh; sh a.sh",
	"variables":    numbered("v%d=%d\n", 15_000),
	"devices":      numbered("mkfs.xfs /dev/d%d_%d\n", maxDevices+1),
	"aliases":      "#cloud-config\nx: &x [" + strings.Repeat("a,", 20_000) + "]\nruncmd: [" + strings.Repeat("*x,", 20_000) + "]",
	"named":        Unread,
}

func TestInputPastALimitIsAWarning(t *testing.T) {
	for name, text := range pastLimits {
		if got := UserData([]byte(text)); worst(got) != Unguarded || got[len(got)-1].Command != Unread {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestLongOrdinaryScriptIsRead(t *testing.T) {
	text := numbered("v%d=$(curl -s host/%d)\nif [ -n \"$v%[1]d\" ]; then echo \"$v%[1]d\" >> /etc/app; fi\n", 250) +
		"for d in /dev/sdf /dev/sdg /dev/sdh /dev/sdi; do mkfs.ext4 $d; done"
	got := Shell(text)
	if len(got) != 4 || slices.ContainsFunc(got, func(f Format) bool { return f.Risk != Forced }) {
		t.Errorf("%d bytes: got %v", len(text), got)
	}
}

func TestFormatBeforeALimitIsKept(t *testing.T) {
	if got := Shell(expand("WIPE\n") + pastLimits["calls"]); worst(got) != Forced {
		t.Errorf("got %v", got)
	}
}

func checkFormats(t *testing.T, got, again []Format) {
	t.Helper()
	if !slices.Equal(got, again) {
		t.Errorf("got %v, and then %v", got, again)
	}
	for _, f := range got {
		if f.Risk == Safe || f.Line < 1 || f.Command == "" || !known(f.Command+f.Device) {
			t.Errorf("got %+v", f)
		}
	}
}

func FuzzShell(f *testing.F) {
	for _, groups := range []map[string][]string{forced, unguarded, safe} {
		for _, texts := range groups {
			f.Add(expand(strings.Join(texts[:3], "\n")))
			f.Add(expand(texts[len(texts)-1]))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkFormats(t, Shell(text), Shell(text))
		if programs := Programs(text); !known(strings.Join(programs, " ")) {
			t.Errorf("got the programs %q", programs)
		}
	})
}

func FuzzUserData(f *testing.F) {
	for _, pack := range packings {
		f.Add([]byte(pack(expand("#!/bin/sh\nblkid /dev/sdg || WIPE"))))
	}
	for text := range cloudConfigs {
		f.Add([]byte("#cloud-config\n" + expand(text)))
	}
	f.Fuzz(func(t *testing.T, data []byte) { checkFormats(t, UserData(data), UserData(data)) })
}
