package netns

import (
	"os/exec"
	"runtime"

	handles "github.com/vishvananda/netns"
)

// Space is a network namespace with no name.
type Space struct{ handles.NsHandle }

// Here returns the program's own.
func Here() (Space, error) {
	h, err := handles.Get()
	return Space{h}, err
}

// NewSpace returns an empty one.
func NewSpace() (s Space, _ error) {
	err := onOwnThread(func() (err error) {
		s.NsHandle, err = handles.New()
		return err
	})
	return s, err
}

// onOwnThread keeps a change of namespace from the rest of the program: the thread ends with do.
func onOwnThread(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- do()
	}()
	return <-result
}

// Do runs a function inside.
func (s Space) Do(do func() error) error {
	return onOwnThread(func() error {
		if err := handles.Set(s.NsHandle); err != nil {
			return err
		}
		return do()
	})
}

// Start starts a command inside.
func (s Space) Start(cmd *exec.Cmd) error { return s.Do(cmd.Start) }
