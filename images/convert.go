package images

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images/ext4"
	"github.com/deployer-hpc/deployer/images/tree"
)

// emitFunc is lent a chunk's bytes.
type emitFunc func(data []byte, extents []ext4.Extent)

// converted is what a tar comes to, besides its chunks.
type converted struct {
	Manifest Manifest
	Index    []byte
}

func convert(ctx context.Context, tar io.Reader, emit emitFunc) (*converted, error) {
	var (
		r       = tree.NewReader(tar)
		cut     = &cutter{emit: emit}
		builder = ext4.NewBuilder(cut)
		hash    = sha256.New()
		files   []File
		entries []tree.Entry
	)
	for ctx.Err() == nil {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		hash.Reset()
		f := File{Entry: e}
		if f.Extents, err = builder.Add(e, io.TeeReader(r, hash)); err != nil {
			return nil, err
		}
		if e.Type == tree.File {
			hash.Sum(f.Sum[:0])
		}
		files, entries = append(files, f), append(entries, e)
	}
	system, err := tree.Inspect(entries)
	if err != nil {
		return nil, err
	}
	layout, err := builder.Finish()
	if err != nil {
		return nil, err
	}
	cut.flush()
	index, err := encodeIndex(files)
	return &converted{Manifest{Digest: r.Digest(), System: system, Layout: layout}, index}, err
}

// frame is one message from a converter: a chunk, and in the end a result or an error.
type frame struct {
	Data    []byte
	Extents []ext4.Extent
	Result  *converted
	Error   string
}

// converterMemory is well above what the largest tree that is allowed takes.
const converterMemory = 12 << 30

// Convert is the whole work of a Store's Converter: it gives up its privileges and
// its right to write files, and turns the tar on standard input into chunks on standard output.
func Convert() error {
	const nobody = 65534
	err := errors.Join(
		unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: converterMemory, Max: converterMemory}),
		unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{}),
	)
	if os.Geteuid() == 0 {
		err = errors.Join(err, syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody))
	} else if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, // the service's capabilities
		uintptr(unsafe.Pointer(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3})), uintptr(unsafe.Pointer(&[2]unix.CapUserData{})), 0); errno != 0 && errno != syscall.ENOTSUP {
		err = errors.Join(err, errno)
	}
	if err != nil {
		return fmt.Errorf("give up privileges: %w", err)
	}
	out := gob.NewEncoder(os.Stdout)
	// If the server has gone, SIGPIPE ends this process.
	result, err := convert(context.Background(), os.Stdin, func(data []byte, extents []ext4.Extent) {
		_ = out.Encode(frame{Data: data, Extents: extents})
	})
	if err != nil {
		return out.Encode(frame{Error: err.Error()})
	}
	return out.Encode(frame{Result: result})
}

func (s *Store) convert(ctx context.Context, tar io.Reader, emit emitFunc) (*converted, error) {
	if len(s.Converter) == 0 {
		result, err := convert(ctx, tar, emit)
		if err != nil {
			return nil, &InvalidError{err}
		}
		return result, nil
	}
	cmd := exec.CommandContext(ctx, s.Converter[0], s.Converter[1:]...)
	cmd.Stdin, cmd.Dir, cmd.WaitDelay = tar, "/", time.Second
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	for in := gob.NewDecoder(bufio.NewReaderSize(stdout, MaxChunkSize)); ; {
		var f frame
		err := in.Decode(&f)
		if err == nil && f.Data != nil {
			emit(f.Data, f.Extents)
			continue
		}
		_ = stdout.Close()
		switch exit := cmd.Wait(); {
		case f.Result != nil:
			return f.Result, nil
		case f.Error != "":
			return nil, &InvalidError{errors.New(f.Error)}
		default:
			return nil, fmt.Errorf("the converter stopped, perhaps for lack of memory: %w", errors.Join(exit, err))
		}
	}
}
