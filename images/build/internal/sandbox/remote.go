package sandbox

import (
	"bufio"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/deployer-hpc/deployer/images/build/tail"
)

// Remote makes a command that runs a shell script as root on another machine.
type Remote func(ctx context.Context, script string) *exec.Cmd

// /tmp may be in memory.
const remoteDir = "/var/tmp"

// ReadFile returns a file of the other machine, or nothing if it has none.
func (r Remote) ReadFile(ctx context.Context, name string) ([]byte, error) {
	return r(ctx, fmt.Sprintf("test ! -e %s || cat %[1]s", name)).Output()
}

// Run is the package's Run on the other machine, to which it copies this program.
func (r Remote) Run(ctx context.Context, job Job, packed io.Writer) error {
	program, err := os.Open(self)
	if err != nil {
		return err
	}
	defer closeAll(program)
	const copied = remoteDir + "/" + roleRemote
	if err := r.feed(ctx, fmt.Sprintf("cat >%s.$$ && chmod +x %[1]s.$$ && mv %[1]s.$$ %[1]s", copied), program, io.Discard, job.Log); err != nil {
		return err
	}
	input, w := io.Pipe()
	defer input.Close()
	go func() {
		err := gob.NewEncoder(w).Encode(request{Steps: job.Steps, Clamp: job.Clamp})
		if err == nil {
			_, err = job.Tree.WriteTo(w)
		}
		w.CloseWithError(err)
	}()
	job.Progress("on the node: " + job.Steps[0].Title)
	return r.feed(ctx, "TMPDIR="+remoteDir+" "+copied, input, packed, job.Log)
}

func (r Remote) feed(ctx context.Context, script string, in io.Reader, out, log io.Writer) error {
	var last tail.Buffer
	cmd := r(ctx, script)
	if cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &last; log != nil {
		cmd.Stderr = io.MultiWriter(&last, log)
	}
	if err := cmd.Run(); err != nil {
		return last.Explain(fmt.Errorf("on the node: %w", err))
	}
	return nil
}

// serveRemote is the other end of Remote.Run.
func serveRemote() error {
	in := bufio.NewReader(os.Stdin) // gob reads no further than it must from this
	var req request
	if err := gob.NewDecoder(in).Decode(&req); err != nil {
		return err
	}
	return Run(context.Background(), Job{Tree: in, Steps: req.Steps, Clamp: req.Clamp, Log: os.Stderr}, os.Stdout)
}
