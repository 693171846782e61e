package usertext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	days     = regexp.MustCompile(`^(\d{1,4})d(.*)$`)
	walltime = regexp.MustCompile(`^(?:(\d{1,4})-)?(\d{1,5}):([0-5]\d):([0-5]\d)$`)
)

// Duration reads a positive duration such as 90m, 1h30m, 2d, or a scheduler's 1:30:00 or 2-00:00:00.
func Duration(text string) (time.Duration, error) {
	s := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if m := walltime.FindStringSubmatch(s); m != nil {
		s = fmt.Sprintf("0%sd%sh%sm%ss", m[1], m[2], m[3], m[4])
	}
	var whole int
	if m := days.FindStringSubmatch(s); m != nil {
		whole, _ = strconv.Atoi(m[1])
		s = "0s" + m[2]
	}
	d, err := time.ParseDuration(s)
	if d += time.Duration(whole) * 24 * time.Hour; err != nil || d <= 0 {
		return 0, fmt.Errorf(`%q is not a positive duration; give one with its unit, such as "90s", "2h" or "3d"`, text)
	}
	return d, nil
}

// Time reads a moment in now's zone: 2027-03-01 09:00, RFC 3339, 19:00 (the next one), or +2h.
func Time(text string, now time.Time) (time.Time, error) {
	s := strings.ToUpper(strings.TrimSpace(text))
	if offset, ok := strings.CutPrefix(s, "+"); ok {
		d, err := Duration(offset)
		return now.Add(d), err
	}
	s = strings.Replace(s, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, s, now.Location()); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, s); err == nil {
			t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if t.Before(now.Truncate(time.Minute)) {
				t = t.AddDate(0, 0, 1)
			}
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf(`%q is not a time; write it as "2027-03-01 09:00", "19:00" or "+2h"`, text)
}
