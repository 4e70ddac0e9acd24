package app

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

const ami = "ami-0123abcd"

const settingsFile = `
fleet "db" {
  aws { region = "eu-north-1" }
  terraform {
    dir       = "infra"
    instances = ["aws_instance.db[*]"]
    binary    = "./terraform"
  }
  tfvars {
    file = "terraform.tfvars"
    new  = "db_ami"
  }
  image { ssm_parameter = "/golden/db" }
  git {
    remote = "origin"
    branch = "main"
  }
}`

// fakeTerraform notes each start with its region. It can init, and fails at all else.
const fakeTerraform = `#!/bin/sh
echo "$1 $AWS_REGION" >>../started
[ "$1" = init ] || exit 1
grep -q backend main.tf || exit 0
echo '{"backend": {"type": "s3", "config": {"bucket": "b", "key": "k"}}}' >.terraform/terraform.tfstate
`

// site is a fleet in a fresh git checkout, with an AWS in which nothing is new.
type site struct {
	*App
	fleet    config.Fleet
	dir      string
	awsCalls atomic.Int32
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T, mainTF string) *site {
	s := &site{dir: t.TempDir()}
	aws := httptest.NewServer(http.HandlerFunc(s.serveAWS))
	t.Cleanup(aws.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": aws.URL, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_REGION": "us-east-1", "AWS_PROFILE": "", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1",
	} {
		t.Setenv(name, value)
	}
	must(t, os.Mkdir(filepath.Join(s.dir, "infra"), 0o755))
	for name, content := range map[string]string{
		"rotatord.hcl": settingsFile, "terraform": fakeTerraform, "started": "",
		"infra/main.tf": mainTF, "infra/terraform.tfvars": fmt.Sprintf("db_ami = %q\n", ami),
	} {
		must(t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o755))
	}
	publish := exec.Command("sh", "-ec", `git init -q --bare origin.git; cd infra; git init -qb main; git add .
		git -c user.name=ops -c user.email=ops@example.com commit -qm Start; git remote add origin ../origin.git; git push -q origin main`)
	publish.Dir = s.dir
	if out, err := publish.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	settings, err := config.Load(filepath.Join(s.dir, "rotatord.hcl"))
	must(t, err)
	s.App, s.fleet = New(settings, zap.NewNop()), settings.Fleets[0]
	return s
}

func (s *site) serveAWS(w http.ResponseWriter, r *http.Request) {
	s.awsCalls.Add(1)
	switch r.FormValue("Action") {
	case "DescribeImages":
		fmt.Fprintf(w, "<r><imagesSet><item><imageId>%s</imageId><imageState>available</imageState></item></imagesSet></r>", ami)
	case "DescribeInstances":
		fmt.Fprintf(w, "<r><reservationSet><item><instancesSet><item><instanceId>i-1</instanceId><imageId>%s</imageId>"+
			"<instanceState><name>running</name></instanceState></item></instancesSet></item></reservationSet></r>", ami)
	default:
		fmt.Fprintf(w, `{"Parameter": {"Type": "String", "Value": %q, "Version": 1}}`, ami)
	}
}

func (s *site) run(t *testing.T, verb rotation.Verb) (end event.Event, terraform string) {
	t.Helper()
	var last event.Event
	end = s.Run(t.Context(), s.fleet, rotation.Request{Verb: verb}, func(e event.Event) { last = e })
	if last.Kind != event.Ended || last.Outcome != end.Outcome {
		t.Errorf("the sink's last event is %+v, but Run returned %+v", last, end)
	}
	started, err := os.ReadFile(filepath.Join(s.dir, "started"))
	must(t, err)
	return end, string(started)
}

func TestAnIdleTickStartsNoTerraform(t *testing.T) {
	s := newSite(t, "")
	j, err := s.Journal(t.Context(), s.fleet)
	must(t, err)
	must(t, j.SetLastSeen(t.Context(), journal.LastSeen{
		Settled: true, Newest: ami, Values: journal.Values{New: ami}, Members: []journal.SeenMember{{Key: "a", InstanceID: "i-1", AMI: ami}},
	}))
	end, terraform := s.run(t, rotation.Tick)
	if end.Outcome != journal.UpToDate || terraform != "" || s.awsCalls.Load() > 4 {
		t.Errorf("%s (%s) after %d AWS calls and Terraform %q", end.Outcome, end.Message, s.awsCalls.Load(), terraform)
	}
}

func TestAFreshCloneIsInitialisedOnceAndInTheFleetsRegion(t *testing.T) {
	s := newSite(t, "terraform {\n  backend \"s3\" {}\n}\n")
	if end, terraform := s.run(t, rotation.Now); terraform != "init eu-north-1\nstate eu-north-1\n" {
		t.Errorf("Terraform ran as %q, and the run ended with %q", terraform, end.Message)
	}
}

func TestALockedStateIsBusyUntilItIsReleased(t *testing.T) {
	s := newSite(t, "")
	key, err := s.StateKey(t.Context(), s.fleet)
	must(t, err)
	store, err := s.openStore(t.Context())
	must(t, err)
	lease, err := store.Lock(t.Context(), key, "a colleague")
	must(t, err)
	if end, terraform := s.run(t, rotation.Now); end.Outcome != journal.Busy || !strings.Contains(end.Message, "a colleague") || terraform != "" {
		t.Errorf("%s (%s) after Terraform %q", end.Outcome, end.Message, terraform)
	}
	must(t, lease.Release())
	for range 2 { // the second shows that the first gave the lock up
		if end, _ := s.run(t, rotation.Cancel); end.Outcome != journal.UpToDate {
			t.Errorf("%s (%s)", end.Outcome, end.Message)
		}
	}
}

func TestUncommittedChangesAreRefused(t *testing.T) {
	s := newSite(t, "")
	must(t, os.WriteFile(filepath.Join(s.dir, "infra/main.tf"), []byte("# half done\n"), 0o644))
	end, terraform := s.run(t, rotation.Now)
	if end.Outcome != journal.Refused || len(end.Findings) != 1 || terraform != "" {
		t.Errorf("%s (%s) after Terraform %q", end.Outcome, end.Message, terraform)
	}
}

func TestReportsWarnOfACheckoutThatARunWouldNotUseAsItIs(t *testing.T) {
	const commit = "git -c user.name=ops -c user.email=ops@example.com commit -q --allow-empty -m More"
	for script, want := range map[string]string{
		"true": "",
		commit + "; git push -q origin main; git reset -q --hard HEAD~": "behind origin/main",
		"echo >>main.tf":           "would refuse this checkout: it has uncommitted changes to main.tf",
		"mv ../origin.git ../away": "could not be compared with its remote",
	} {
		s := newSite(t, "")
		change := exec.Command("sh", "-ec", script)
		change.Dir = s.fleet.Terraform.Dir
		must(t, change.Run())
		r, err := s.assemble(t.Context(), s.fleet)
		must(t, err)
		found, err := r.allFindings(t.Context(), nil, nil)
		r.close()
		must(t, err)
		if (len(found) == 0) != (want == "") || len(guard.Errors(found)) > 0 || !strings.Contains(fmt.Sprint(found), want) {
			t.Errorf("after `%s`: got %v, want a warning with %q", script, found, want)
		}
	}
}
