package imaging

import (
	"bytes"
	"io"
	"testing"

	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/testenv/loop"
)

// drive plays an NVMe controller, since QEMU's has no sanitize command.
type drive struct {
	capabilities, namespaces, outcome byte
	lies                              bool

	dev     *loop.Device
	actions []uint32
}

func (d *drive) admin(opcode uint8, _, dword10 uint32, data []byte) error {
	switch {
	case opcode == 0x06 && dword10 == 1:
		data[328] = d.capabilities
	case opcode == 0x06:
		for i := range d.namespaces {
			data[4*i] = i + 1
		}
	case opcode == 0x84:
		d.actions = append(d.actions, dword10&7)
		if !d.lies && d.outcome == 1 {
			_, err := d.dev.Backing.WriteAt(make([]byte, 40*mib), 0)
			return err
		}
	case opcode == 0x02:
		data[2] = d.outcome
	}
	return nil
}

func TestEraseLeavesNoByte(t *testing.T) {
	for name, c := range map[string]struct {
		drive
		method  string
		actions int
	}{
		"no sanitize":       {drive{namespaces: 1}, MethodZeros, 0},
		"crypto":            {drive{capabilities: 3, namespaces: 1, outcome: 1}, MethodCrypto, 1},
		"block":             {drive{capabilities: 2, namespaces: 1, outcome: 1}, MethodBlock, 1},
		"another namespace": {drive{capabilities: 3, namespaces: 2, outcome: 1}, MethodZeros, 0},
		"fails":             {drive{capabilities: 3, namespaces: 1, outcome: 3}, MethodZeros, 2},
		"lies":              {drive{capabilities: 3, namespaces: 1, outcome: 1, lies: true}, MethodZeros, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			if c.dev, err = loop.New(40*mib, 512); err != nil {
				t.Fatal(err)
			}
			defer c.dev.Close()
			if _, err := c.dev.Backing.WriteAt(imagetest.Noise(1, 40*mib), 0); err != nil {
				t.Fatal(err)
			}
			d, err := Open(c.dev.Name)
			if err != nil {
				t.Fatal(err)
			}
			defer d.Close()
			var method string
			var done int64
			if err := d.erase(t.Context(), c.admin, func(m string, n int64) { method, done = m, n }); err != nil {
				t.Fatal(err)
			}
			left, err := io.ReadAll(c.dev.Backing)
			if err != nil || !bytes.Equal(left, make([]byte, 40*mib)) {
				t.Errorf("data is left (error: %v)", err)
			}
			if method != c.method || done != 40*mib || len(c.drive.actions) != c.actions {
				t.Errorf("%d bytes by %s after sanitize actions %v", done, method, c.drive.actions)
			}
		})
	}
}
