package terraform

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyAPlanThatIsProvenEmptyIsNotShown(t *testing.T) {
	const (
		nothing = `{"type":"change_summary","changes":{"add":0,"change":0,"import":0,"remove":0,"operation":"plan"}}` + "\n"
		move    = `{"type":"planned_change","change":{"action":"move"}}` + "\n"
	)
	for name, c := range map[string]struct {
		said  string
		shown bool
	}{
		"no change":            {nothing, false},
		"an output that stays": {nothing + `{"type":"outputs","outputs":{"o":{"action":"noop"}}}`, false},
		"a wrapper's greeting": {"using Terraform 1.15.5\n" + nothing, false},
		"an output that moves": {nothing + `{"type":"outputs","outputs":{"o":{"action":"noop"},"p":{"action":"update"}}}`, true},
		"a move":               {move + nothing, true},
		"a garbled move":       {"[wrapper] " + move + nothing, true},
		"a count alone":        {strings.Replace(nothing, `"remove":0`, `"remove":1`, 1), true},
		"no summary":           {"", true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, "plan*) cat said ;;")
			write(t, f.resolve("said"), c.said)
			f.plan()
			if shown := slices.ContainsFunc(f.calls(), func(call string) bool { return strings.HasPrefix(call, "show") }); shown != c.shown {
				t.Errorf("the plan was shown: %t, want %t", shown, c.shown)
			}
		})
	}
}
