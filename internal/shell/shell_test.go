package shell

import (
	"os/exec"
	"strings"
	"testing"
)

func TestACommandSurvivesAShell(t *testing.T) {
	words := []string{"plain", "", "two words", `a["it's"]`, "$HOME `id` *", "a;b", "~", "x\ny"}
	line := commandAs("", []string{"A=it's = $x"}, append([]string{"sh", "-c", `printf '%s|' "$A" "$@"`, "sh"}, words...))
	out, err := exec.Command("/bin/sh", "-c", line).Output()
	if want := "it's = $x|" + strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q (%v), want %q", out, err, want)
	}
}

func TestAServicesCommandRunsAsItsUser(t *testing.T) {
	got := commandAs("rotatord", []string{"TF_WORKSPACE=prod"}, []string{"tofu", "init"})
	if want := "sudo -H -u rotatord env TF_WORKSPACE=prod tofu init"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
