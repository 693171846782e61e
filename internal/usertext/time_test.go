package usertext

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "1H 30M": 90 * time.Minute, "1:30:00": 90 * time.Minute, "2d": 48 * time.Hour, "1d12h": 36 * time.Hour,
		"2-00:00:01": 48*time.Hour + time.Second, "2": 0, "1:30": 0, "-1h": 0, "1d-1h": 0, "": 0, "0s": 0,
	} {
		if got, err := Duration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.Int64Min(1).Draw(t, "duration"))
		if got, err := Duration(want.String()); got != want {
			t.Fatalf("%v: got %v, %v", want, got, err)
		}
	})
}

func TestTime(t *testing.T) {
	now := time.Date(2027, 3, 1, 12, 0, 30, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"19:00": "03-01 19:00", "9:00": "03-02 09:00", "12:00": "03-01 12:00", "+2h": "03-01 14:00",
		"2027-04-05 09:00": "04-05 09:00", "2027-04-05t09:00:00z": "04-05 10:00", "2027-04-05": "04-05 00:00",
	} {
		if got, err := Time(text, now); err != nil || got.In(now.Location()).Format("01-02 15:04") != want {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
	if _, err := Time("01/02/2027", now); err == nil {
		t.Error("an ambiguous date was accepted")
	}
}
