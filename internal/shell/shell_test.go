package shell

import (
	"os/exec"
	"strings"
	"testing"
)

func TestACommandSurvivesAShell(t *testing.T) {
	words := []string{"plain", "", "two words", `a["it's"]`, "$HOME `id` *", "a;b", "~", "x\ny", "\x1b[2J7\u202e", "it's!"}
	line := commandAs("", []string{"A=it's = $x"}, append([]string{"sh", "-c", `printf '%s|' "$A" "$@"`, "sh"}, words...))
	out, err := exec.Command("bash", "-c", line).Output()
	if want := "it's = $x|" + strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q (%v), want %q", out, err, want)
	}
	if strings.ContainsAny(line, "`\n\x1b\u202e") {
		t.Errorf("%q would not be shown as it is", line)
	}
}

func TestAServicesCommandRunsAsItsUser(t *testing.T) {
	got := commandAs("rotatord", []string{"TF_WORKSPACE=prod"}, []string{"tofu", "init"})
	if want := "sudo -H -u rotatord env TF_WORKSPACE=prod tofu init"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
