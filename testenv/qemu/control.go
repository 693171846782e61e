package qemu

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

// The supervisor takes one JSON request on each connection to its socket.

type op string

const (
	opStartServer op = "start-server"
	opCheckServer op = "check-server" // fails if it has exited
	opStopServer  op = "stop-server"
	opKillServer  op = "kill-server"

	opStatus     op = "status"
	opPowerOn    op = "power-on"
	opPowerOff   op = "power-off"
	opPowerCycle op = "power-cycle" // drops the boot override
	opReset      op = "reset"
	opBootNet    op = "boot-net"
	opBootDisk   op = "boot-disk"
)

type request struct {
	Op   op
	Node string
}

type response struct {
	Error   string
	On      bool // the node's state after the request
	BootNet bool
}

const callTimeout = 2 * time.Minute

func call(socket string, req request) (response, error) {
	var resp response
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return resp, fmt.Errorf("the lab is not running: %w", err)
	}
	defer func() { _ = conn.Close() }()
	err = errors.Join(conn.SetDeadline(time.Now().Add(callTimeout)), json.NewEncoder(conn).Encode(req))
	if err == nil {
		err = json.NewDecoder(conn).Decode(&resp)
	}
	if err != nil {
		return resp, fmt.Errorf("asking the lab for %s: %w", req.Op, err)
	}
	if resp.Error != "" {
		return resp, errors.New(resp.Error)
	}
	return resp, nil
}

// answer serves requests until the listener fails.
func answer(l net.Listener, handle func(request) (response, error)) error {
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer func() { _ = conn.Close() }()
			var req request
			var resp response
			err := json.NewDecoder(conn).Decode(&req)
			if err == nil {
				resp, err = handle(req)
			}
			if err != nil {
				resp.Error = err.Error()
			}
			_ = json.NewEncoder(conn).Encode(resp) // the caller reports a broken connection
		}()
	}
}
