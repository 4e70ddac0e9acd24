package health

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
)

// Each verdict is held against what really happens when the program is started.
func TestMissingPrograms(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"fine.sh": "#!/bin/sh\n", "env.sh": "#!/usr/bin/env sh\n", "plain.txt": "#!/bin/sh\n", "bare.sh": "true\n", "empty.sh": "",
		"crlf.sh": "#!/bin/sh\r\ntrue\r\n", "bom.sh": "\ufeff#!/bin/sh\n", "lost.sh": "#!/no/such/shell\n", "lostenv.sh": "#!/usr/bin/env no-such-shell\n",
	} {
		mode := map[string]os.FileMode{".sh": 0o755, ".txt": 0o644}[filepath.Ext(name)]
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), mode); err != nil {
			t.Fatal(err)
		}
	}
	for command, want := range map[string]string{
		"./fine.sh": "", "./env.sh": "", "true": "", "sh|plain.txt": "", "sh|-c|true": "", dir + "/fine.sh": "",
		"./typo.sh|hunter2": "typo.sh does not exist",
		"fine.sh":           "such as ./fine.sh",
		"true hunter2":      "an item of its own",
		"./fine.sh hunter2": "an item of its own",
		"./plain.txt":       "chmod +x",
		"./":                "is a directory",
		"sh|typo.sh":        "typo.sh does not exist",
		"./bare.sh":         "#! line",
		"./empty.sh":        "#! line",
		"./bom.sh":          "#! line",
		"./crlf.sh":         "Windows line ends",
		"./lost.sh":         "/no/such/shell",
		"./lostenv.sh":      "no-such-shell",
	} {
		argv := strings.Split(command, "|")
		probes := New(config.Fleet{
			Hooks: []config.Hook{{Point: config.AfterAttach, Command: argv}, {SSM: []string{"./typo.sh"}}}, Rollout: config.Rollout{LastCommand: argv},
			Health: config.Health{Checks: []config.Check{{Name: "up", Command: argv}}},
		}, dir, nil)
		found := probes.Missing()
		if _, err := probes.Last(t.Context()); (err == nil) != (want == "") {
			t.Errorf("%s really ends with %v", command, err)
		}
		if want == "" && len(found) > 0 || want != "" && (len(found) != 3 || !strings.Contains(found[1].String(), want) || strings.Contains(found[1].String(), "hunter2")) {
			t.Errorf("%s: got %v, want %q", command, found, want)
		}
	}
}
