package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// readTimes reads a fleet's schedule, windows and freeze dates. Whichever of
// them names no zone is in the fleet's: its time_zone, or else the first that a
// window or the schedule names, or else UTC.
func readTimes(s *section) (*Schedule, Calendar) {
	schedule := setting(s, "schedule", nil, ParseSchedule)
	zone := setting(s, "time_zone", nil, parseZone)
	var c Calendar
	s.each("window", "", func(s *section) {
		w := readWindow(s)
		c.Windows, zone = append(c.Windows, w), cmp.Or(zone, w.Zone)
	})
	if schedule != nil {
		zone = cmp.Or(zone, schedule.zone)
		schedule.zone = cmp.Or(schedule.zone, zone)
	}
	zone = cmp.Or(zone, time.UTC)
	for i := range c.Windows {
		c.Windows[i].Zone = cmp.Or(c.Windows[i].Zone, zone)
	}
	c.Freezes = list(s, "freeze", freezeIn(zone))
	return schedule, c
}

func readWindow(s *section) Window {
	s.require("from", `"02:00"`)
	s.require("to", `"05:00"`)
	w := Window{
		Days: slices.Concat(filledList(s, "days", dayRange)...),
		From: setting(s, "from", -1, timeOfDay),
		To:   setting(s, "to", -1, timeOfDay),
		Zone: setting(s, "time_zone", nil, parseZone),
	}
	if w.From == day {
		s.reject("from", `a window cannot open at "24:00"; use "00:00" of the next day`)
	} else if w.From == w.To && w.From >= 0 {
		s.reject("to", `is the same as from; for whole days write from = "00:00" and to = "24:00"`)
	}
	return w
}

// dayRange reads "tue", or a range that may wrap round the week: "fri-mon".
func dayRange(text string) ([]time.Weekday, error) {
	var ends []time.Weekday
	for _, name := range strings.SplitN(text, "-", 2) {
		d, ok := parseWeekday(name)
		if !ok {
			return nil, fmt.Errorf("%q is not a weekday; %s", name, suggest(name, weekdays))
		}
		ends = append(ends, d)
	}
	days := []time.Weekday{ends[0]}
	for d := ends[0]; d != ends[len(ends)-1]; {
		d = (d + 1) % 7
		days = append(days, d)
	}
	return days, nil
}

func timeOfDay(text string) (time.Duration, error) {
	if text == "24:00" {
		return day, nil
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		return 0, fmt.Errorf(`%q is not a time of day; use the 24-hour clock, as in "22:30"`, text)
	}
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute, nil
}

// freezeIn reads a date, or a range of dates with both of its ends.
func freezeIn(zone *time.Location) parser[Freeze] {
	return func(text string) (Freeze, error) {
		var dates []time.Time
		for _, part := range strings.SplitN(text, "..", 2) {
			date, err := time.Parse(time.DateOnly, strings.TrimSpace(part))
			if err != nil {
				return Freeze{}, fmt.Errorf(`%q is not a date; write "2027-12-24", or a range as "2027-12-20..2028-01-02"`, text)
			}
			dates = append(dates, date)
		}
		first, last := dates[0], dates[len(dates)-1]
		if last.Before(first) {
			return Freeze{}, fmt.Errorf("%q ends before it starts; check the years", text)
		}
		return Freeze{From: firstReached(first, zone), Until: firstReached(last.Add(day), zone)}, nil
	}
}
