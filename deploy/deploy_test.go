package deploy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheExampleSettingsFitTheUnit(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", "/run/credentials/rotatord.service")
	cfg, err := config.Load("rotatord.hcl")
	if err != nil {
		t.Fatal(err)
	}
	unit := read(t, "rotatord.service")
	for _, want := range []string{
		"\nStateDirectory=" + strings.TrimPrefix(cfg.StateDir, "/var/lib/") + "\n",
		"\nLoadCredential=" + strings.TrimPrefix(cfg.Slack.TokenFile, "/run/credentials/rotatord.service/") + ":",
	} {
		if !strings.Contains(unit, want) {
			t.Errorf("the unit lacks %q", want)
		}
	}
	if dir := cfg.Fleets[0].Terraform.Dir; !strings.HasPrefix(dir, cfg.StateDir+"/") {
		t.Errorf("the service cannot write in %s", dir)
	}
}

func TestTheUnitRestartsEveryCrash(t *testing.T) {
	unit, service, _ := strings.Cut(read(t, "rotatord.service"), "[Service]")
	if !strings.Contains(unit, "\nStartLimitIntervalSec=0\n") {
		t.Error("a host's own start limit could end the restarts")
	}
	for _, want := range []string{"Restart=on-failure", "RestartPreventExitStatus=2", "LimitCORE=0"} {
		if !strings.Contains(service, "\n"+want+"\n") {
			t.Errorf("the unit lacks %s", want)
		}
	}
}

// actions returns those that a policy names with an effect.
func actions(t *testing.T, policy, effect string) []string {
	t.Helper()
	var document struct {
		Statement []struct {
			Effect string
			Action []string
		}
	}
	if err := json.Unmarshal([]byte(read(t, "iam/"+policy+".json")), &document); err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, s := range document.Statement {
		if s.Effect == effect {
			all = append(all, s.Action...)
		}
	}
	return all
}

func TestTheReadOnlyPolicyOnlyReads(t *testing.T) {
	rotate, reads := actions(t, "rotate", "Allow"), regexp.MustCompile(`:(Describe|Get|List)\w+$`)
	for _, action := range actions(t, "read-only", "Allow") {
		if !reads.MatchString(action) || !slices.Contains(rotate, action) {
			t.Errorf("%s does more than read, or is missing from the rotating policy", action)
		}
	}
}

func TestTheRotatingPolicyDeniesDeletingVolumes(t *testing.T) {
	if denied := actions(t, "rotate", "Deny"); !slices.Contains(denied, "ec2:DeleteVolume") {
		t.Errorf("it denies only %v", denied)
	}
}

// This finds the calls on rare paths too, which no recorded run makes.
func TestTheRotatingPolicyAllowsEveryCallInTheSource(t *testing.T) {
	allowed, input := actions(t, "rotate", "Allow"), regexp.MustCompile(`\b(ec2|elb|s3|ssm|sts)\.(\w+)Input\{`)
	for _, pattern := range []string{"../internal/cloud/*.go", "../internal/journal/s3store/*.go"} {
		files, _ := filepath.Glob(pattern) // The patterns are well formed.
		var calls [][]string
		for _, file := range files {
			if !strings.HasSuffix(file, "_test.go") {
				calls = append(calls, input.FindAllStringSubmatch(read(t, file), -1)...)
			}
		}
		if len(calls) == 0 {
			t.Errorf("found no calls in %s", pattern)
		}
		for _, call := range calls {
			action := strings.Replace(call[1], "elb", "elasticloadbalancing", 1) + ":" + call[2]
			if !slices.Contains(allowed, action) {
				t.Errorf("%s is called and not allowed", action)
			}
		}
	}
}
