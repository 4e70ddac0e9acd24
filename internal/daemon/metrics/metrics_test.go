package metrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
)

func scrape(r *Registry) string {
	page := httptest.NewRecorder()
	r.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

// eventful returns a registry in which every metric has a value.
func eventful() *Registry {
	r, now := New("1.0.0"), time.Now()
	r.Set("db", Fleet{Open: true, Hold: &journal.Hold{Outcome: journal.Halted}, NextRun: now, LastSeen: journal.LastSeen{
		Checked: now, Succeeded: time.Unix(500, 0),
		Members: []journal.SeenMember{{AMICreated: now}, {AMICreated: now.Add(-time.Hour), Behind: true}, {Key: "c", InstanceID: "i-new", Behind: true}},
		Notices: []journal.Notice{
			{Member: "a", Code: "system-reboot", NotBefore: time.Unix(900, 0)},
			{Member: "a", Code: "system-reboot", NotBefore: time.Unix(700, 0)},
			{Member: "a", Code: "system-reboot", NotBefore: time.Unix(800, 0)},
			{Member: "c", Instance: "i-new", Code: "system-reboot", NotBefore: time.Unix(600, 0)},
			{Member: "c", Instance: "i-old", Code: "instance-retirement", NotBefore: time.Unix(600, 0)},
		},
	}})
	r.Sink(event.Event{Kind: event.StepDone, Fleet: "db", Step: "apply", Took: 40 * time.Second})
	r.Sink(event.Event{Kind: event.BatchDone, Fleet: "db", Members: []journal.Rotated{{Key: "a", Out: time.Minute, Gap: time.Second}}})
	r.Sink(event.Event{Kind: event.Ended, Fleet: "db", Outcome: journal.Halted})
	r.Sink(event.Event{Kind: event.Ended, Fleet: "db", Outcome: journal.Busy})
	return r
}

func TestMetricsFollowEventsAndWhatWasLastSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := eventful()
		r.Set("unseen", Fleet{})
		time.Sleep(time.Hour)
		page := scrape(r)
		for _, want := range []string{
			`rotatord_members{fleet="db"} 3`,
			`rotatord_members_behind{fleet="db"} 2`,
			`rotatord_oldest_ami_age_seconds{fleet="db"} 7200`,
			`rotatord_last_success_timestamp_seconds{fleet="db"} 500`,
			`rotatord_step_duration_seconds_sum{fleet="db",step="apply"} 40`,
			`rotatord_member_out_seconds{fleet="db",member="a"} 60`,
			`rotatord_member_gap_seconds{fleet="db",member="a"} 1`,
			`rotatord_runs_total{fleet="db",outcome="halted"} 1`,
			`rotatord_runs_total{fleet="db",outcome="rolled-back"} 0`,
			`rotatord_last_outcome{fleet="db",outcome="halted"} 1`,
			`rotatord_rotation_held{fleet="db",reason="halted"} 1`,
			`rotatord_scheduled_event_timestamp_seconds{code="system-reboot",fleet="db",member="a"} 700`,
			`rotatord_scheduled_event_timestamp_seconds{code="system-reboot",fleet="db",member="c"} 600`,
		} {
			if !strings.Contains(page, want+"\n") {
				t.Errorf("no line %s", want)
			}
		}
		if strings.Contains(page, `rotatord_members_behind{fleet="unseen"}`) {
			t.Error("a fleet that was never seen is reported as up to date")
		}
		if strings.Contains(page, "instance-retirement") {
			t.Error("the event of an instance that was replaced is still reported")
		}
		if r.Forget("db"); strings.Contains(scrape(r), `"db"`) {
			t.Error("a forgotten fleet still has series")
		}
	})
}

var metricName = regexp.MustCompile(`rotatord_[a-z_]+`)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile("../../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAlertRulesUseMetricsAndLabelsThatExist(t *testing.T) {
	page := scrape(eventful())
	uses := regexp.MustCompile(`(rotatord_[a-z_]+)(?:\{(\w+)=)?`).FindAllStringSubmatch(read(t, "deploy/alerts.yml"), -1)
	if len(uses) == 0 {
		t.Fatal("the rules use no metric")
	}
	for _, use := range uses {
		series := `(?m)^` + use[1] + `[{ ]`
		if use[2] != "" {
			series += `.*\b` + use[2] + `="`
		}
		if !regexp.MustCompile(series).MatchString(page) {
			t.Errorf("no series matches %s", use[0])
		}
	}
}

func TestEveryMetricIsDocumented(t *testing.T) {
	manual := read(t, "docs/operating.md")
	for line := range strings.Lines(scrape(eventful())) {
		if name := metricName.FindString(line); strings.HasPrefix(line, "# TYPE rotatord_") && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/operating.md lacks %s", name)
		}
	}
}
