package config

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // minimal hosts and containers have no zone files
)

const day = 24 * time.Hour

// parseDuration reads Go's durations, with days in front: "90s", "7d", "1d12h".
func parseDuration(s string) (time.Duration, error) {
	bad := fmt.Errorf(`%q is not a duration; write it like "30s", "10m", "1h30m" or "7d"`, s)
	var total time.Duration
	if count, rest, found := strings.Cut(s, "d"); found {
		days, err := strconv.ParseUint(count, 10, 16)
		if err != nil {
			return 0, bad
		}
		if total, s = time.Duration(days)*day, rest; s == "" {
			return total, nil
		}
	}
	rest, err := time.ParseDuration(s)
	if err != nil || rest < 0 || rest > math.MaxInt64-total {
		return 0, bad
	}
	return total + rest, nil
}

func parseZone(name string) (*time.Location, error) {
	// The first is Go's name for the host's zone, and the others are links in its folder of zones.
	if slices.Contains([]string{"local", "localtime", "posixrules"}, strings.ToLower(path.Base(name))) {
		return nil, fmt.Errorf(`%q depends on the host, and hosts that share these settings must agree; use a name such as "Europe/Berlin" or "UTC"`, name)
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf(`%q is not a time zone; use a name such as "Europe/Berlin" or "UTC"`, name)
	}
	return zone, nil
}

var weekdays = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}

// parseWeekday reads a day's name or its first three letters, in any case.
func parseWeekday(name string) (time.Weekday, bool) {
	for d := time.Sunday; d <= time.Saturday; d++ {
		if strings.EqualFold(name, weekdays[d]) || strings.EqualFold(name, d.String()) {
			return d, true
		}
	}
	return 0, false
}

// wallClock returns what a clock in zone shows at t. The reading is held as a
// UTC time, where every day has 24 hours and arithmetic is safe.
func wallClock(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstReached returns the first instant at which a clock in zone shows wall or
// later: the end of the gap for a time that spring skips, and the earlier of the
// two for a time that autumn repeats. time.Date promises neither.
func firstReached(wall time.Time, zone *time.Location) time.Time {
	t := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), 0, zone)
	start, end := t.ZoneBounds()
	switch shown := wallClock(t, zone); {
	case shown.After(wall):
		return start
	case shown.Before(wall):
		return end
	case start.IsZero():
		return t
	}
	_, offset := start.Add(-time.Second).Zone()
	if earlier := wall.Add(-time.Duration(offset) * time.Second); earlier.Before(start) {
		return earlier.In(zone)
	}
	return t
}
