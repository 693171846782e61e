package sandbox

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sync/errgroup"
)

var errNoReport = errors.New("the build sandbox ended without a report")

// pipes are the caller's ends of its connections to a supervisor.
type pipes struct {
	tree, control  *os.File // to it
	events, packed *os.File // from it
}

func start(cmd *exec.Cmd) (*pipes, error) {
	var r, w [4]*os.File
	for i := range r {
		var err error
		if r[i], w[i], err = os.Pipe(); err != nil {
			closeAll(append(r[:], w[:]...)...)
			return nil, err
		}
	}
	p := &pipes{tree: w[0], control: w[1], events: r[2], packed: r[3]}
	cmd.Stdin, cmd.ExtraFiles = r[0], []*os.File{r[1], w[2], w[3]}
	defer closeAll(r[0], r[1], w[2], w[3])
	if err := cmd.Start(); err != nil {
		p.close()
		return nil, fmt.Errorf("starting the build sandbox: %w; builds need user namespaces: check the sysctls "+
			"user.max_user_namespaces, kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns"+elsewhere, err)
	}
	return p, nil
}

// converse sends the request and the tree, and receives the events and the result.
func (p *pipes) converse(req request, job Job, packed io.Writer) error {
	if _, err := p.control.Write([]byte{0}); err != nil {
		return errNoReport
	}
	if err := gob.NewEncoder(p.control).Encode(req); err != nil {
		return errNoReport
	}
	var sending, receiving errgroup.Group
	sending.Go(func() (err error) {
		defer closeAll(p.tree)
		if job.Tree != nil {
			_, err = job.Tree.WriteTo(p.tree)
		}
		return err
	})
	receiving.Go(func() error {
		defer closeAll(p.packed)
		_, err := io.Copy(packed, p.packed)
		return err
	})
	failure := p.follow(job.Progress)
	closeAll(p.tree)

	// A failure on one side breaks the pipe for the other. Report the side where it began.
	sendErr, receiveErr := sending.Wait(), receiving.Wait()
	if errors.Is(sendErr, syscall.EPIPE) || errors.Is(sendErr, os.ErrClosed) {
		sendErr = nil
	}
	return cmp.Or(sendErr, receiveErr, failure)
}

func (p *pipes) follow(progress func(string)) error {
	for events := gob.NewDecoder(p.events); ; {
		var e event
		switch err := events.Decode(&e); {
		case err != nil:
			return errNoReport
		case e.Failure != "":
			return errors.New(e.Failure)
		case e.Done:
			return nil
		case progress != nil:
			progress(e.Started)
		}
	}
}

func (p *pipes) close() { closeAll(p.tree, p.control, p.events, p.packed) }

// closeAll closes files that hold nothing to flush, and may be closed already.
func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
