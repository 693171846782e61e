package sandbox

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/deployer-hpc/deployer/images/build/tail"
)

// waitForIDs becomes the supervisor. It takes a second exec, because the first
// came before this process had a uid, and so dropped its capabilities.
func waitForIDs() error {
	if _, err := io.ReadFull(os.NewFile(controlFD, "control"), make([]byte, 1)); err != nil {
		return errors.New("no ids were mapped")
	}
	return syscall.Exec(self, []string{roleSupervise}, nil)
}

func supervise() error {
	for _, fd := range []int{controlFD, eventsFD, packedFD} {
		syscall.CloseOnExec(fd)
	}
	// If the caller is killed, writing to its log must not kill this process too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	control, packed := os.NewFile(controlFD, "control"), os.NewFile(packedFD, "packed")
	events := gob.NewEncoder(os.NewFile(eventsFD, "events"))

	var req request
	if err := gob.NewDecoder(control).Decode(&req); err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	dir, err := filepath.Abs(req.Dir)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, control)
		cancel()
	}()

	if len(req.Steps) > 0 {
		err = work(ctx, dir, req, events, packed)
	}
	last := event{Done: true}
	if err := errors.Join(err, packed.Close(), os.RemoveAll(dir)); err != nil {
		last.Failure = err.Error()
	}
	return events.Encode(last)
}

func work(ctx context.Context, dir string, req request, events *gob.Encoder, packed io.Writer) error {
	syscall.Umask(0o022)
	// Packages copy the host name into keys and settings.
	if err := syscall.Sethostname([]byte("localhost")); err != nil {
		return fmt.Errorf("the sandbox lacks its capabilities: %w; check the sysctl kernel.apparmor_restrict_unprivileged_userns"+elsewhere, err)
	}
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making the sandbox's mounts private: %w", err)
	}
	source, err := unpack(os.Stdin, dir)
	if err != nil {
		return fmt.Errorf("unpacking the image: %w", err)
	}
	for _, step := range req.Steps {
		if err := events.Encode(event{Started: step.Title}); err != nil {
			return err
		}
		if err := runStep(ctx, dir, step); err != nil {
			return err
		}
	}
	if err := events.Encode(event{Started: "packing the image"}); err != nil {
		return err
	}
	if err := pack(ctx, packed, source, req.Clamp); err != nil {
		return fmt.Errorf("packing the image: %w", err)
	}
	return nil
}

func runStep(ctx context.Context, dir string, step Step) error {
	cmd := exec.CommandContext(ctx, self, step.Argv...)
	cmd.Args[0] = roleEnter
	if step.Outside {
		cmd = exec.CommandContext(ctx, "/usr/bin/env", step.Argv...) // which looks in the step's PATH
	}
	var last tail.Buffer
	output := io.MultiWriter(&last, os.Stderr)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, step.Env, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID, Setsid: true}
	if err := cmd.Run(); err != nil {
		return last.Explain(fmt.Errorf("%s: %w", step.Title, err))
	}
	return nil
}
