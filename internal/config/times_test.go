package config

import (
	"strings"
	"testing"
	"time"
)

const minutes = "2006-01-02 15:04"

func utc(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(minutes, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

// In 2027 Berlin skips 02:00 to 03:00 on 28 March and repeats it on 31 October.
// New York skips that hour on 14 March, and repeats 01:00 to 02:00 on 7 November.
func TestScheduleNext(t *testing.T) {
	tests := []struct {
		schedule, after string
		runs            []string // UTC
	}{
		{"0 3 * * TUE", "2027-01-05 03:00", []string{"2027-01-12 03:00"}},
		{"CRON_TZ=Europe/Berlin 30 2 * * *", "2027-03-27 12:00", []string{"2027-03-28 01:00", "2027-03-29 00:30"}},
		{"CRON_TZ=Europe/Berlin */30 2,3 * * *", "2027-03-27 12:00", []string{"2027-03-28 01:00", "2027-03-28 01:30"}},
		{"CRON_TZ=Europe/Berlin 30 2 * * *", "2027-10-30 12:00", []string{"2027-10-31 00:30", "2027-11-01 01:30"}},
		{"CRON_TZ=Europe/Berlin 30 2 * * *", "2027-10-31 01:10", []string{"2027-11-01 01:30"}},
		{"TZ=America/New_York 30 2 * * *", "2027-03-13 12:00", []string{"2027-03-14 07:00", "2027-03-15 06:30"}},
		{"TZ=America/New_York 30 1 * * *", "2027-11-06 12:00", []string{"2027-11-07 05:30", "2027-11-08 06:30"}},
		{"TZ=Asia/Kolkata\t@daily", "2027-01-01 00:00", []string{"2027-01-01 18:30"}},
		{"0 0 * * 7", "2027-01-01 12:00", []string{"2027-01-03 00:00", "2027-01-10 00:00"}},
		{"0 0 * * 3-7/2", "2027-01-01 12:00", []string{"2027-01-03 00:00", "2027-01-06 00:00", "2027-01-08 00:00"}},
		{"0 0 * * SAT-SUN", "2027-01-01 12:00", []string{"2027-01-02 00:00", "2027-01-03 00:00", "2027-01-09 00:00"}},
		{"0 0 29 2 *", "2027-01-01 00:00", []string{"2028-02-29 00:00", "2032-02-29 00:00"}},
		{"@every 6h", "2027-01-01 05:59", []string{"2027-01-01 06:00", "2027-01-01 12:00"}},
		{"@every 7d", "2027-01-01 00:00", []string{"2027-01-04 00:00", "2027-01-11 00:00"}},
	}
	for _, tt := range tests {
		s, err := ParseSchedule(tt.schedule)
		if err != nil {
			t.Fatal(err)
		}
		at := utc(t, tt.after)
		for _, want := range tt.runs {
			if at = s.Next(at); at.Format(minutes) != want {
				t.Errorf("%s: runs at %s, want %s", s, at, want)
			}
		}
	}
}

func TestBadSchedules(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "is not a schedule",
		"CRON_TZ=UTC":              "is not a schedule",
		"TZ=UTC TZ=UTC":            "is not a schedule",
		"0 0 3 * * *":              "is not a schedule",
		"0 25 * * *":               "above maximum",
		"0 0 * * 8":                "is not a schedule",
		"0 0 * * 1-7/0":            "is not a schedule",
		"@every":                   "is not a schedule",
		"CRON_TZ=Berlin 0 3 * * *": "is not a time zone",
		"0 0 30 2 *":               "never runs",
		"0 3 1-7 * TUE":            "would run on either",
		"@every 0s":                "at least",
	} {
		if _, err := ParseSchedule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestScheduleTakesTheFleetsZone(t *testing.T) {
	s := mustLoad(t, fleetWith("schedule = \"0 3 * * *\"\ntime_zone = \"Asia/Tokyo\"")).Fleets[0].Schedule
	expect(t, "2027-01-01 18:00", s.Next(utc(t, "2027-01-01 00:00")).Format(minutes))
}

func TestCalendar(t *testing.T) {
	window := func(days, from, to string) string {
		return "window {\ntime_zone = \"Europe/Berlin\"\ndays = [\"" + days + "\"]\nfrom = \"" + from + "\"\nto = \"" + to + "\"\n}\n"
	}
	night := window("fri", "22:00", "04:00")
	tests := []struct{ name, settings, at, opens string }{ // UTC; 1 January 2027 is a Friday
		{"no limits", "", "2027-01-01 12:00", "2027-01-01 12:00"},
		{"before", night, "2027-01-01 20:59", "2027-01-01 21:00"},
		{"past midnight", night, "2027-01-02 02:59", "2027-01-02 02:59"},
		{"at the end", night, "2027-01-02 03:00", "2027-01-08 21:00"},
		{"the earlier of two", night + window("Sunday-tue", "00:00", "24:00"), "2027-01-02 03:00", "2027-01-02 23:00"},
		{"a short spring night", window("sat", "22:00", "04:00"), "2027-03-28 02:00", "2027-04-03 20:00"},
		{"a long autumn night", window("sat", "22:00", "04:00"), "2027-10-31 02:59", "2027-10-31 02:59"},
		{"opening in the gap", window("sun", "02:30", "04:00"), "2027-03-28 00:00", "2027-03-28 01:00"},
		{"swallowed by the gap", window("sun", "02:00", "03:00"), "2027-03-21 02:00", "2027-04-04 00:00"},
		{"not open twice in autumn", window("sun", "01:00", "02:30"), "2027-10-31 01:15", "2027-11-07 00:00"},
		{"a frozen day", `freeze = ["2027-01-01"]`, "2027-01-01 00:00", "2027-01-02 00:00"},
		{"a freeze in the window's zone", night + `freeze = ["2027-01-01"]`, "2027-01-01 12:00", "2027-01-01 23:00"},
		{"freezes in a row", night + `freeze = ["2027-01-08..2027-01-09", "2026-12-20..2027-01-02"]`, "2026-12-24 12:00", "2027-01-15 21:00"},
	}
	for _, tt := range tests {
		c, at := mustLoad(t, fleetWith(tt.settings)).Fleets[0].Calendar, utc(t, tt.at)
		if got := c.NextOpen(at).Format(minutes); got != tt.opens || c.Open(at) != (tt.at == tt.opens) {
			t.Errorf("%s: open %t, next %s, want %s", tt.name, c.Open(at), got, tt.opens)
		}
	}
}
