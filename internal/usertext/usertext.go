// Package usertext reads text as people save and type it.
package usertext

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Decode follows a byte order mark, and makes every line end in \n.
func Decode(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // these decoders replace what is invalid
	return lineEnds.Replace(string(text))
}
