//go:build vm && !schedulers

package e2e

import (
	"fmt"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	err := buildTools()
	defer os.RemoveAll(tool(""))
	if err != nil {
		panic(fmt.Sprint("build: ", err))
	}
	m.Run()
}
