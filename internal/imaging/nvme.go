package imaging

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// nvmeAdmin sends an admin command, and fills data with its answer.
type nvmeAdmin func(opcode uint8, namespace, dword10 uint32, data []byte) error

var errNoSanitize = errors.New("the drive cannot sanitize just this disk")

func (d *Disk) nvmeAdmin(opcode uint8, namespace, dword10 uint32, data []byte) error {
	if !strings.HasPrefix(d.name, "nvme") {
		return errNoSanitize
	}
	// struct nvme_passthru_cmd and NVME_IOCTL_ADMIN_CMD, of linux/nvme_ioctl.h.
	const request = 0xC0484E41
	cmd := struct {
		opcode    uint8
		_         [3]byte
		namespace uint32
		_         [16]byte
		address   uint64
		_         uint32
		length    uint32
		dword10   uint32
		_         [28]byte
	}{opcode: opcode, namespace: namespace, length: uint32(len(data)), dword10: dword10}
	if len(data) > 0 {
		var pin runtime.Pinner
		pin.Pin(&data[0])
		defer pin.Unpin()
		cmd.address = uint64(uintptr(unsafe.Pointer(&data[0])))
	}
	status, _, errno := unix.Syscall(unix.SYS_IOCTL, d.file.Fd(), request, uintptr(unsafe.Pointer(&cmd)))
	if errno != 0 {
		return errno
	} else if status != 0 {
		return fmt.Errorf("NVMe command %#x: status %#x", opcode, status)
	}
	return nil
}

// From the NVM Express Base Specification 1.4: Identify, Get Log Page and Sanitize.
const (
	opGetLog, opIdentify, opSanitize = 0x02, 0x06, 0x84

	identifyController, identifyNamespaces = 1, 2
	sanitizeCapabilities                   = 328 // SANICAP
	canCrypto, canBlock                    = 1, 2

	actExitFailure, actBlock, actCrypto = 1, 2, 4
	allowExit                           = 8 // AUSE: a failure leaves the drive usable

	sanitizeLog                                    = 0x81 | (512/4-1)<<16
	sanitized, sanitizing, sanitizedAndDeallocated = 1, 2, 4
)

// sanitize has the drive erase itself, spare blocks and caches included.
func sanitize(ctx context.Context, admin nvmeAdmin, size int64, progress EraseProgress) error {
	controller, namespaces := alignedBuffer(4096), alignedBuffer(4096)
	if err := errors.Join(admin(opIdentify, 0, identifyController, controller), admin(opIdentify, 0, identifyNamespaces, namespaces)); err != nil {
		return err
	}
	action, method := uint32(actCrypto), MethodCrypto
	switch can := controller[sanitizeCapabilities]; {
	case binary.LittleEndian.Uint32(namespaces[4:]) != 0: // it would erase the other namespaces too
		return errNoSanitize
	case can&canCrypto != 0:
	case can&canBlock != 0:
		action, method = actBlock, MethodBlock
	default:
		return errNoSanitize
	}
	if err := admin(opSanitize, 0, action|allowExit, nil); err != nil {
		return err
	}
	log := alignedBuffer(512)
	// Some drives report no progress at all, so each poll counts as a byte, for an hour.
	for polls := int64(1); ctx.Err() == nil; polls++ {
		if err := admin(opGetLog, 0xFFFFFFFF, sanitizeLog, log); err != nil {
			return err
		}
		switch log[2] & 7 {
		case sanitized, sanitizedAndDeallocated:
			progress(method, size)
			return nil
		case sanitizing:
			progress(method, size>>16*int64(binary.LittleEndian.Uint16(log))+min(polls, 36_000))
			time.Sleep(100 * time.Millisecond)
		default:
			return errors.Join(errors.New("the drive failed to sanitize itself"), admin(opSanitize, 0, actExitFailure, nil))
		}
	}
	return ctx.Err()
}
