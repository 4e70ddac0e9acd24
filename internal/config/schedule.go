package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Schedule is a cron schedule.
type Schedule struct {
	text  string
	every time.Duration // or:
	// wall runs over clock readings, held as UTC, so that the library never meets
	// daylight saving: it would skip a run in spring and double one in autumn.
	wall cron.Schedule
	zone *time.Location // nil: UTC
}

// ParseSchedule reads five cron fields or a name such as "@daily", either after
// an optional "CRON_TZ=ZONE ", or "@every DURATION". Without a zone it means
// UTC, so that every host that reads the settings agrees.
func ParseSchedule(text string) (*Schedule, error) {
	s, fields := &Schedule{text: text}, strings.Fields(text)
	if len(fields) > 0 {
		if name, found := strings.CutPrefix(strings.TrimPrefix(fields[0], "CRON_"), "TZ="); found {
			zone, err := parseZone(name)
			if err != nil {
				return nil, err
			}
			s.zone, fields = zone, fields[1:]
		}
	}

	switch {
	case len(fields) == 2 && fields[0] == "@every":
		var err error
		if s.every, err = parseDuration(fields[1]); err != nil {
			return nil, err
		}
		if s.every < time.Second {
			return nil, errors.New(`@every needs at least "1s"`)
		}
		return s, nil
	case len(fields) == 1 && strings.HasPrefix(fields[0], "@"):
	case len(fields) != 5, slices.ContainsFunc(fields, func(field string) bool { return strings.Trim(field, ",") == "" }):
		return nil, fmt.Errorf(`%q is not a schedule; write minute, hour, day of month, month and weekday, as in "0 3 * * TUE", or "@every 1h"`, text)
	case !anyDay(fields[2]) && !anyDay(fields[4]):
		return nil, fmt.Errorf("%q names both a day of the month and a weekday, and cron would run on either; keep one, and use a window for the weekday if both must hold", text)
	default:
		fields[4] = sundayAsZero(fields[4])
	}

	var err error
	if s.wall, err = cron.ParseStandard("TZ=UTC " + strings.Join(fields, " ")); err != nil {
		return nil, fmt.Errorf(`%q is not a schedule (%w); write it like "0 3 * * TUE", "@daily" or "@every 1h"`, text, err)
	}
	// The library looks five years ahead, which from here takes in a 29 February.
	if s.wall.Next(time.Unix(0, 0)).IsZero() {
		return nil, fmt.Errorf("%q never runs; choose a day that the month has", text)
	}
	return s, nil
}

func anyDay(field string) bool { return field == "*" || field == "?" || field == "*/1" }

// sundayAsZero spells out the weekdays that end in cron's other Sunday, 7, which the library rejects.
func sundayAsZero(field string) string {
	items := strings.Split(field, ",")
	for i, item := range items {
		days, stride, _ := strings.Cut(item, "/")
		from, to, isRange := strings.Cut(days, "-")
		if !isRange {
			to = from
		}
		first, err := strconv.Atoi(from)
		if named, ok := parseWeekday(from); ok {
			first, err = int(named), nil
		}
		step, _ := strconv.Atoi(cmp.Or(stride, "1")) // a bad step is left for the library to name
		endsOnSeven := to == "7" || strings.EqualFold(to, "sun") && first > 0
		if err != nil || !endsOnSeven || first > 7 || step < 1 || step > 7 {
			continue
		}
		var list []string
		for d := first; d <= 7; d += step {
			list = append(list, strconv.Itoa(d%7))
		}
		items[i] = strings.Join(list, ",")
	}
	return strings.Join(items, ",")
}

// Next returns the first run after t. A time that daylight saving skips runs
// when the gap ends, and one that it repeats runs once. "@every" counts from a
// fixed origin, so that restarts do not put it off.
func (s *Schedule) Next(t time.Time) time.Time {
	if s.every > 0 {
		return t.Truncate(s.every).Add(s.every)
	}
	zone := cmp.Or(s.zone, time.UTC)
	for wall := s.wall.Next(wallClock(t, zone)); !wall.IsZero(); wall = s.wall.Next(wall) {
		if next := firstReached(wall, zone); next.After(t) {
			return next.In(t.Location())
		}
	}
	return time.Time{}
}

// String returns the schedule as it was written.
func (s *Schedule) String() string { return s.text }
