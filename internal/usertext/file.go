package usertext

import (
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
)

// ReadFile returns a file of up to limit bytes.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %s", path, humanize.IBytes(uint64(limit)))
	}
	return data, err
}
