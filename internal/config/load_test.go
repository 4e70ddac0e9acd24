package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const (
	terraformBlock = "terraform {\ndir = \"infra\"\ninstances = [\"aws_instance.db[*]\"]\n}\n"
	tfvarsBlock    = "tfvars {\nfile = \"t.tfvars\"\nnew = \"ami.new\"\nold = \"old\"\n}\n"
	imageBlock     = "image { ssm_parameter = \"/golden/db\" }\n"
)

// fleetWith returns a sound fleet, with more settings from its line 2 on.
func fleetWith(more string) string {
	return "fleet \"db\" {\n" + more + "\n" + terraformBlock + tfvarsBlock + imageBlock + "}\n"
}

func load(t *testing.T, src string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rotatord.hcl")
	if err := os.WriteFile(path, []byte(src), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func mustLoad(t *testing.T, src string) *Config {
	t.Helper()
	c, err := load(t, src)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func expect[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Template{}, templatePart{}, Condition{})); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestDefaults(t *testing.T) {
	c := mustLoad(t, fleetWith(""))
	expect(t, &Config{
		Path: c.Dir + "/rotatord.hcl", Dir: c.Dir, StateDir: c.Dir + "/.rotatord", MaxParallel: 4,
		Fleets: []Fleet{{
			Name:      "db",
			Terraform: Terraform{Dir: c.Dir + "/infra", Instances: []string{"aws_instance.db[*]"}, Workspace: "default", ApplyTimeout: 20 * time.Minute, PlanTimeout: 30 * time.Minute},
			TFVars:    TFVars{File: c.Dir + "/infra/t.tfvars", New: "ami.new", Old: "old"},
			Image:     Image{SSMParameter: "/golden/db"},
			Rollout:   Rollout{Strategy: Replace, Canary: 1, BatchSize: BatchSize{N: 1}, Snapshot: true, KeepSnapshots: 2, OnFailure: RollBack, Approval: ApproveNever, OnRetirement: WarnOfRetirement},
			Health:    Health{Timeout: 10 * time.Minute, Interval: 5 * time.Second, Passes: 2},
		}},
	}, c)
}

func TestEverySetting(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", "/run/credentials/rotatord.service")
	c, err := Load("testdata/full.hcl")
	if err != nil {
		t.Fatal(err)
	}
	// The tests of schedules and calendars read these two from settings.
	c.Fleets[0].Schedule, c.Fleets[0].Calendar = nil, Calendar{}
	expect(t, &Config{
		Path: c.Dir + "/full.hcl", Dir: c.Dir, StateDir: "/var/lib/rotatord", MetricsListen: "127.0.0.1:9464", MaxParallel: 2,
		Slack: &Slack{TokenFile: "/run/credentials/rotatord.service/slack", Channel: "C01", APIURL: "http://127.0.0.1:8080/"},
		Store: &S3Store{Bucket: "ops", Prefix: "rotatord/", UsePathStyle: true, Lease: 90 * time.Second, AWS: AWS{Profile: "ops"}, Encrypt: true, KMSKeyID: "alias/ops"},
		Fleets: []Fleet{{
			Name: "db",
			AWS:  AWS{Region: "eu-central-1", RoleARN: "arn:aws:iam::123456789012:role/rotatord"},
			Terraform: Terraform{
				Dir: "/srv/infra", Instances: []string{"module.db[*].aws_instance.this[0]"}, Binary: c.Dir + "/bin/tofu", Workspace: "prod",
				VarFiles: []string{"/srv/infra/env/prod.tfvars"}, AllowChanges: []string{"terraform_data.notify[*]"},
				DisposableDevices: []string{"/dev/sdb", "instance-store"}, ApplyTimeout: time.Hour, PlanTimeout: 2 * time.Hour,
			},
			TFVars: TFVars{File: "/srv/infra/env/prod.tfvars", New: "ami.prod"},
			Image:  Image{Owners: []string{"099720109477"}, Name: "db-*", Tags: map[string]string{"Tested": "true"}, MinAge: 7*day + 12*time.Hour, Deny: []string{"ami-0123abcd"}},
			Service: &Service{
				Kind: "etcd", Port: 12379, Timeout: 2 * time.Second, Username: "rotatord", PasswordFile: "/run/credentials/rotatord.service/etcd",
				TLS: &TLS{CAFile: c.Dir + "/ca.pem", CertFile: "/etc/ssl/client.pem", KeyFile: "/run/credentials/rotatord.service/key", ServerName: "db.internal"},
			},
			Rollout: Rollout{
				Strategy: Surge, BatchSize: BatchSize{N: 25, Percent: true}, Bake: 15 * time.Minute, KeepSnapshots: 5, OnFailure: Halt,
				Approval: ApproveCanary, OnRetirement: ReplaceRetiring, Skip: []string{"3"}, Last: []string{"a"}, LastCommand: []string{"./leader.sh"},
			},
			Health: Health{Timeout: 20 * time.Minute, Interval: time.Second, Passes: 3, Checks: []Check{
				{Name: "mounted", SSM: []string{"test -d ${DATA}"}, Timeout: time.Minute},
				{Name: "api", HTTP: Template{[]templatePart{{text: "http://"}, {field: "private_ip"}, {text: "/ready"}}}, Timeout: 10 * time.Second},
				{Name: "port", TCP: Template{[]templatePart{{field: "private_ip"}, {text: ":5432"}}}, Timeout: 10 * time.Second},
				{Name: "quorum", Command: []string{"./quorum.sh"}, Timeout: 30 * time.Second},
			}, Gates: []Check{{
				Name: "quorum", HTTP: Template{[]templatePart{{text: "https://db.internal/"}}}, Timeout: 10 * time.Second, TLS: &TLS{}, Condition: Condition{"json.lag < 10"},
				Headers: map[string]string{"X-Role": "ops"}, HeaderFiles: map[string]string{"Authorization": "/run/credentials/rotatord.service/api"},
			}}},
			Hooks: []Hook{
				{Point: AfterAttach, SSM: []string{"mount /data"}, Timeout: time.Minute},
				{Point: BeforeStop, Command: []string{"./hand-over.sh"}, Timeout: 5 * time.Minute},
				{Point: BeforeRotation, Command: []string{"./silence.sh"}, Timeout: 5 * time.Minute},
				{Point: AfterRotation, Command: []string{"./unsilence.sh"}, Timeout: 5 * time.Minute},
			},
			Git: &Git{Remote: "upstream", Branch: "release", Review: true},
		}},
	}, c)
}

func TestCredentialsAreNotNeededToLoad(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", "")
	c := mustLoad(t, `slack { webhook_url_file = "${credentials}/slack" }`+"\n"+fleetWith(""))
	expect(t, "${credentials}/slack", c.Slack.WebhookURLFile)
}

func TestEachFaultIsReportedOnce(t *testing.T) {
	changed := func(from, to string) string { return strings.Replace(fleetWith(""), from, to, 1) }
	top := func(line string) string { return line + "\n" + fleetWith("") }
	check := func(line string) string { return fleetWith("health {\ncheck \"c\" {\n" + line + "\n}\n}") }
	window := func(lines string) string { return fleetWith("window {\n" + lines + "\n}") }
	other := strings.NewReplacer(`"ami.new"`, `"new2"`, `"old"`, `"old2"`).Replace(fleetWith(""))
	tests := []struct{ src, want string }{
		{"", "has no fleet block"},
		{top(`statedir = "x"`), `:1:1: unknown setting "statedir" in the file; did you mean "state_dir"?`},
		{top(`state_dir = "~/x"`), "~ is not expanded"},
		{top(`state_dir = “x”`), ":1:13: “ is a typographic quote"},
		{top(`state_dir = null`), "must not be null"},
		{top(`state_dir = ["x"]`), "must be a single value"},
		{top(`metrics_listen = 9464`), "is not HOST:PORT"},
		{top(`store "gcs" { bucket = "ops" }`), `there is no store "gcs"`},
		{top(`store { bucket = "ops" }`), "store takes one label"},
		{top(`slack {}`), "slack needs webhook_url_file or token_file"},
		{top(`slack { token_file = "t" }`), "slack needs channel"},
		{top(`slack { webhook_url_file = "https://hooks.example/SECRET" }`), "looks like the secret itself"},
		{top(`slack { webhook_url_file = "${credentials}/../x" }`), `write "${credentials}/NAME"`},
		{fleetWith("# frozen\rfreeze = [\"2027-12-24\"]"), "carriage return alone"},
		{"\xff\xfex\x00", "UTF-16"},
		{"x = " + strings.Repeat("[", 500), "nested more than 100 deep"},
		{changed("image {", "imgae {"), `unknown block "imgae" in fleet "db"; did you mean "image"?`},
		{changed("instances", "instance"), `:5:1: unknown setting "instance" in terraform; did you mean "instances"?`},
		{changed("db[*]", "db[*"), `:5:14: instances: "aws_instance.db[*" is not an address`},
		{changed(`["aws_instance.db[*]"]`, `"aws_instance.db"`), "must be a list"},
		{changed(`["aws_instance.db[*]"]`, `[]`), "must not be empty"},
		{changed("ssm_parameter", "name"), "image needs owners, since anyone"},
		{changed(`ssm_parameter = "/golden/db"`, `owners = ["self"]`), "image needs name or tags"},
		{changed(`ssm_parameter = "/golden/db"`, "\nname = \"x\"\nowners = [099720109477]\n"), "12 digits in quotes"},
		{changed(`"db"`, `"../db"`), "is not usable as a file name"},
		{changed(`"db"`, `"db.lock"`), "cannot end in .lock"},
		{changed(`"old"`, `"ami"`), `"ami" collides with the new variable of fleet "db" on line 9`},
		{changed(`"old"`, `"var.old"`), `write "old"`},
		{fleetWith("") + strings.Replace(other, `"db"`, `"DB"`, 1), "already a fleet"},
		{fleetWith("") + strings.NewReplacer(`"db"`, `"web"`, `"old2"`, `"old"`).Replace(other), `collides with the old variable of fleet "db"`},
		{fleetWith(`git { review = true }`), "remove tfvars.old"},
		{fleetWith(`git { remote = "--upload-pack=x" }`), "not a name that git takes"},
		{fleetWith(`rollout = {}`), "rollout is a block"},
		{fleetWith("rollout {}\nrollout {}"), "already has a rollout block on line 2"},
		{fleetWith(`rollout { strategy = "serge" }`), `did you mean "surge"?`},
		{fleetWith(`rollout { strategy = surge }`), "write text in double quotes"},
		{fleetWith(`rollout { approval = "always" }`), "use none, start, canary or leader"},
		{fleetWith(`rollout { on_retirement = "ignore" }`), "use warn or replace"},
		{fleetWith(`rollout { on_retirement = "replace" }`), "give the fleet a schedule"},
		{fleetWith("schedule = \"often\"\nrollout { on_retirement = \"replace\" }"), "is not a schedule"},
		{fleetWith(`rollout { bake = 30 }`), `"30" is not a duration`},
		{fleetWith(`rollout { bake = "-1d" }`), "is not a duration"},
		{fleetWith(`rollout { batch_size = "150%" }`), `"1%" to "100%"`},
		{fleetWith(`rollout { canary = 1.5 }`), "whole number from 0"},
		{fleetWith(`health { timeout = "1s" }`), "too short for 2 passes 5s apart"},
		{fleetWith(`hook "before-stop" { command = ["x"] }`), `did you mean "before_stop"?`},
		{fleetWith(`schedule = "TZ=UTC"`), "is not a schedule"},
		{fleetWith(`time_zone = "Berlin"`), "is not a time zone"},
		{fleetWith(`time_zone = "Local"`), "depends on the host"},
		{fleetWith(`time_zone = "./localtime"`), "depends on the host"},
		{fleetWith(`schedule = "CRON_TZ=Local 0 3 * * *"`), "depends on the host"},
		{fleetWith(`schedule = "TZ=localtime @every 1h"`), "depends on the host"},
		{window("from = \"2:00\"\nto = \"3:00\"\ntime_zone = \"posixrules\""), "depends on the host"},
		{fleetWith(`schedule = ", * * * *"`), "is not a schedule"},
		{fleetWith("schedule = " + strings.Repeat("-", 500_000)), ":2:1012: this expression has more than 1000 operators"},
		{fleetWith(`schedule = 1e99999999`), ":2:12: this number's exponent is beyond 999"},
		{fleetWith(`schedule = "1e99999999" * 1`), ":2:12: schedule: this number is not between"},
		{fleetWith(`schedule = x + 1`), `settings have no variable "x"`},
		{fleetWith(`schedule = ` + strings.Repeat("[for x in [1, 2, 3] : ", 30) + "1" + strings.Repeat("]", 30)), "more than 50000 steps"},
		{changed("db[*]", "db[1e99999999]"), "is not an address"},
		{check(`http = "` + strings.Repeat("${member.key}", 1001) + `"`), "more than 1000 operators"},
		{top("store \"s3\" {\nbucket = \"ops\"\nkms_key_id = \"ops\"\n}"), "is not a KMS key"},
		{top("store \"s3\" {\nbucket = \"ops\"\nkms_key_id = \"alias/ops\"\nencrypt = false\n}"), "asks for encryption"},
		{fleetWith(`freeze = ["2027-02-30"]`), "is not a date"},
		{fleetWith(`freeze = ["2027-12-20..2027-01-02"]`), "ends before it starts"},
		{window("from = \"2:00\"\nto = \"02:00\""), "is the same as from"},
		{window("from = \"10pm\"\nto = \"00:00\""), "not a time of day"},
		{window("from = \"2:00\"\nto = \"3:00\"\ndays = [\"tues\"]"), `did you mean "tue"?`},
		{check(`http = "http://${member.privateip}/"`), `:4:8: http: a member has no "privateip"; did you mean "private_ip"?`},
		{check(`http = "${member.key}://user:SECRET@host/"`), "this is not a URL"},
		{check(`http = "http://${upper(member.key)}/"`), "only text and ${member.NAME}"},
		{check(`tcp = "${member.private_ip}"`), "is not HOST:PORT"},
		{check(`ssm = ["echo ${member.key}"]`), "$ROTATORD_MEMBER"},
		{check(`ssm = ["echo ${HOME}"]`), "$${ for a literal"},
		{check("tcp = \"h:1\"\ncommand = [\"x\"]"), "has tcp and command; keep one"},
	}
	for _, tt := range tests {
		_, err := load(t, tt.src)
		e, ok := errors.AsType[*Error](err)
		if !ok || len(e.Problems) != 1 || !strings.Contains(e.Error(), tt.want) || strings.Contains(e.Error(), "SECRET") {
			t.Errorf("want only %q, got:\n%v", tt.want, err)
		}
	}
}

func TestFaultsComeTogetherInFileOrder(t *testing.T) {
	_, err := load(t, fleetWith("colour = 1\nrollout { bake = \"soon\" }\nschedule = \"never\"")+"max_parallel = 0\n")
	e, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	var lines []int
	for _, p := range e.Problems {
		lines = append(lines, p.Line)
	}
	expect(t, []int{2, 3, 4, 16}, lines)
}

func TestAFloodOfFaultsIsCutShort(t *testing.T) {
	long := strings.Repeat("x", 5000)
	for _, src := range []string{
		strings.Repeat("a = 1\n", 5000),
		strings.Repeat("a {}\n", 5000),
		strings.Repeat("fleet \"db\" {}\n", 5000),
		fleetWith("freeze = [" + strings.Repeat(`"`+long+`",`, 100) + "]"),
	} {
		_, err := load(t, src)
		if e, ok := errors.AsType[*Error](err); !ok || len(e.Problems) != maxProblems+1 || !strings.HasSuffix(e.Error(), "mend these first") || strings.Contains(e.Error(), long) {
			t.Errorf("%.20q gives %.300v", src, err)
		}
	}
}

func TestModestExpressionsAreWorkedOut(t *testing.T) {
	c := mustLoad(t, fleetWith(`rollout {
		bake = "${2 * 30}s"
		canary = 1 > 2 ? 1 : -(-3)
		last = ["%{ for i, z in ["a", "b"] }${z}${i + 1}%{ endfor }", "%{ if true }c%{ endif }", ["d", "e"][0 + 1]]
	}`))
	r := c.Fleets[0].Rollout
	expect(t, Rollout{Bake: time.Minute, Canary: 3, Last: []string{"a1b2", "c", "e"}}, Rollout{Bake: r.Bake, Canary: r.Canary, Last: r.Last})
}

func TestLimitsLeaveRoomForManyFleets(t *testing.T) {
	var src strings.Builder
	for i := range 1500 {
		name := fmt.Sprint("f", i)
		fleet := fleetWith("health {\ncheck \"c\" { http = \"http://${member.private_ip}/${member.key}\" }\n}")
		src.WriteString(strings.NewReplacer(`"db"`, `"`+name+`"`, "t.tfvars", name).Replace(fleet))
	}
	expect(t, 1500, len(mustLoad(t, src.String()).Fleets))
}

func TestSelect(t *testing.T) {
	c := &Config{Path: "r.hcl", Fleets: []Fleet{{Name: "db"}, {Name: "kafka"}}}
	all, _ := c.Select("")
	expect(t, c.Fleets, all)
	one, _ := c.Select("kafka")
	expect(t, c.Fleets[1:], one)
	_, err := c.Select("kafak")
	expect(t, `r.hcl: there is no fleet "kafak"; did you mean "kafka"?`, err.Error())
}

func TestFindPrefersTheFlagAndThenTheCurrentFolder(t *testing.T) {
	t.Chdir(mustLoad(t, fleetWith("")).Dir)
	named, _ := Find("other.hcl")
	found, _ := Find("")
	expect(t, []string{"other.hcl", "rotatord.hcl"}, []string{named, found})
}

func TestTheManualsExamplesLoad(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	example := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindSubmatch(page)[1]
	expect(t, "db", mustLoad(t, string(example)).Fleets[0].Name)
	for _, part := range regexp.MustCompile("(?s)```hcl\n((?:service|health) .*?)```").FindAllSubmatch(page, -1) {
		mustLoad(t, fleetWith(string(part[1])))
	}
}
