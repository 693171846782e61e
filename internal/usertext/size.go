package usertext

import (
	"fmt"
	"math"
	"regexp"

	"github.com/dustin/go-humanize"
)

// Stricter than humanize, which reads "1,5GiB" as 15 GiB and "64" as bytes.
var sizePattern = regexp.MustCompile(`^(0|[0-9]+(\.[0-9]+)? ?(?i:[MGT]i?B?))$`)

// Size reads a number of bytes, such as 64GiB.
func Size(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 || !sizePattern.MatchString(text) {
		return 0, fmt.Errorf(`%q is not a size; give one with its unit, such as "64GiB"`, text)
	}
	return int64(size), nil
}
