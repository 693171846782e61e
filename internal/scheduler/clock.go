package scheduler

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// parseClock reads [[HOURS:]MINUTES:]SECONDS, in which a part may be empty.
func parseClock(text string) (time.Duration, error) {
	const maxSeconds = 100 * 365 * 24 * 3600 // well inside a Duration
	invalid := fmt.Errorf("invalid time span %q", text)
	parts := strings.Split(text, ":")
	if text == "" || len(parts) > 3 {
		return 0, invalid
	}
	var seconds uint64
	for _, part := range parts {
		n, err := strconv.ParseUint("0"+part, 10, 32)
		if seconds = seconds*60 + n; err != nil || seconds > maxSeconds {
			return 0, invalid
		}
	}
	return time.Duration(seconds) * time.Second, nil
}
