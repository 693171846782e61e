package lldp

import (
	"testing"

	"pgregory.net/rapid"
)

const frame = "\x02\x07\x04\x52\x54\x00\x00\x01\x00" + "\x04\x08\x05Gi1/0/7" + "\x06\x02\x00\x78" + "\x0a\x05rack1" + "\x00\x00\x0a\x03pad"

func TestParse(t *testing.T) {
	for size, want := range map[int]Neighbour{len(frame): {"rack1", "Gi1/0/7"}, 25: {"52:54:00:00:01:00", "Gi1/0/7"}, 5: {}} {
		if got := parse([]byte(frame[:size])); got != want {
			t.Errorf("%d bytes: got %v, want %v", size, got, want)
		}
	}
}

func TestAnyFrame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bent := []byte(frame)
		bent[rapid.IntRange(0, len(bent)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		if n := parse(bent); len(n.Switch)+len(n.Port) > 3*len(bent) {
			t.Fatal(n)
		}
	})
}
