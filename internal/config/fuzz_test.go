package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/guard"
)

func FuzzSettings(f *testing.F) {
	full, err := os.ReadFile("testdata/full.hcl")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(full))
	for _, more := range []string{
		"", "schedule = ----1", "schedule = 1e99999999", `schedule = "${"1e999" * 2}"`, `accept = ["provisioner:a.b[*]", "nothing"]`,
		"freeze = [for a in [1, 2] : [for b in [3, 4] : a * b]]", "schedule = <<X\n@daily\nX", `schedule = "%{ if true }@daily%{ endif }"`,
		"health {\ncheck \"c\" { http = \"http://${member.key}/\" }\n}", "/* open", "“quoted”",
	} {
		f.Add(fleetWith(more))
	}
	f.Fuzz(func(t *testing.T, src string) {
		c, err := load(t, src)
		if refused, ok := errors.AsType[*Error](err); ok {
			if len(refused.Problems) == 0 || slices.ContainsFunc(refused.Problems, func(p Problem) bool { return p.Message == "" }) {
				t.Errorf("refused without a cause: %+v", refused)
			}
			return
		}
		if err != nil || len(c.Fleets) == 0 {
			t.Fatalf("got %+v and %v", c, err)
		}
		for _, fleet := range c.Fleets {
			if fleet.Name == "" || fleet.Terraform.Dir == "" || len(fleet.Terraform.Instances) == 0 || fleet.TFVars.New == "" {
				t.Errorf("a required setting is empty in %+v", fleet)
			}
		}
	})
}

// moment is a time within about 136 years from 1970.
func moment(seconds uint32) time.Time { return time.Unix(int64(seconds), 0).UTC() }

// springGap is a little before Berlin's clocks skip an hour.
const springGap = 1_806_190_000

func FuzzSchedule(f *testing.F) {
	for _, text := range []string{"0 3 * * TUE", "CRON_TZ=Europe/Berlin 30 2 * * *", "CRON_TZ=Local @daily", "@every 7d", "0 0 30 2 *", "*/0 , - 5-7 ?"} {
		f.Add(text, uint32(springGap))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		schedule, err := ParseSchedule(text)
		if err != nil {
			return
		}
		// 29 February may be further off than cron looks.
		if now, next := moment(seconds), schedule.Next(moment(seconds)); !next.After(now) && !next.IsZero() {
			t.Errorf("after %s, %q runs at %s", now, text, next)
		}
	})
}

func FuzzWindowsAndFreezes(f *testing.F) {
	f.Add("mon-thu", "22:00", "05:00", "Europe/Berlin", "2027-12-20..2028-01-02", uint32(1_829_260_000))
	f.Add("sun", "02:00", "02:30", "Europe/Berlin", "2027-04-04", uint32(springGap))
	f.Add("fri-mon", "00:00", "24:00", "Pacific/Apia", "2011-12-30", uint32(1_325_150_000))
	f.Add("sat", "24:00", "24:00", "Local", "9999-12-31..0000-01-01", uint32(0))
	f.Fuzz(func(t *testing.T, days, from, to, zone, freeze string, seconds uint32) {
		quote := guard.Quote
		c, err := load(t, fleetWith(fmt.Sprintf("time_zone = %s\nfreeze = [%s]\nwindow {\ndays = [%s]\nfrom = %s\nto = %s\n}",
			quote(zone), quote(freeze), quote(days), quote(from), quote(to))))
		if err != nil {
			return
		}
		calendar, now := c.Fleets[0].Calendar, moment(seconds)
		next := calendar.NextOpen(now)
		frozen := slices.ContainsFunc(calendar.Freezes, func(f Freeze) bool { return !next.Before(f.From) && next.Before(f.Until) })
		if next.Before(now) || frozen || !calendar.Open(next) {
			t.Errorf("from %s it opens at %s, which is past, frozen or closed", now, next)
		}
		if before := next.Add(-time.Second); !before.Before(now) && calendar.Open(before) {
			t.Errorf("from %s it opens at %s, but is open a second earlier", now, next)
		}
	})
}

func TestRunawayInputIsRefusedWithItsLimit(t *testing.T) {
	for value, want := range map[string]string{
		strings.Repeat("-", 500_000) + "1": "more than 1000 operators",
		strings.Repeat("[", 500_000):       "nested more than 100 deep",
		"1e99999999":                       "exponent is beyond 999",
		`"1e99999999" * 2`:                 "1e100",
		strings.Repeat("[for a in [1, 2, 3] : ", 30) + "1" + strings.Repeat("]", 30): "50000 steps",
	} {
		if _, err := load(t, fleetWith("schedule = "+value)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.30s: got %.200v, want %q", value, err, want)
		}
	}
}
