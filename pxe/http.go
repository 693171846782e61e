package pxe

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/deployer-hpc/deployer/internal/fair"
)

const (
	fileScript     = "script"
	maxConnections = 64 // from one address

	// A download may take any time, so long as each piece arrives within stallTimeout.
	pieceSize    = 1 << 20
	stallTimeout = time.Minute
)

// url returns where the machine with mac finds a file.
func (c Config) url(mac net.HardwareAddr, name string) string {
	return fmt.Sprintf("http://%s:%d/boot/%s/%s", c.Addr, c.HTTPPort, dashed(mac), name)
}

func dashed(mac net.HardwareAddr) string {
	return strings.ReplaceAll(mac.String(), ":", "-")
}

func (s *Server) serveHTTP(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /boot/{mac}/{name}", s.serveFile)
	var conns sync.WaitGroup
	limit := fair.Connections(maxConnections, fair.ByAddress)
	srv := &http.Server{
		Handler:        mux,
		ReadTimeout:    stallTimeout,
		MaxHeaderBytes: 8 << 10,
		ErrorLog:       slog.NewLogLogger(s.cfg.Log.Handler(), slog.LevelWarn),
		// Close does not wait for handlers, and they call the Booter.
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch limit(conn, state); state {
			case http.StateNew:
				conns.Add(1)
			case http.StateClosed:
				conns.Done()
			}
		},
	}
	defer conns.Wait()
	defer closeAll(srv)
	defer context.AfterFunc(ctx, func() { closeAll(srv) })()
	if err := srv.Serve(s.http); ctx.Err() == nil {
		return fmt.Errorf("serving HTTP on %s: %w", s.http.Addr(), err)
	}
	return nil
}

// serveFile serves a machine that is due to boot, and only at its own address:
// the command line may hold a secret.
func (s *Server) serveFile(w http.ResponseWriter, r *http.Request) {
	mac, err := net.ParseMAC(r.PathValue("mac"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	m, known := s.cfg.Booter.Machine(mac)
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !known || m.Boot == nil || !s.isAt(mac, m, from.Addr()) {
		s.cfg.Log.Debug("boot file refused", "from", r.RemoteAddr, "path", r.URL.Path)
		http.NotFound(w, r)
		return
	}
	switch name := r.PathValue("name"); name {
	case fileScript:
		script, err := s.cfg.script(mac, *m.Boot)
		if err != nil {
			s.cfg.Log.Error("no boot script", "machine", m.Name, "err", err)
			http.Error(w, "the kernel command line is invalid; see the server's log", http.StatusInternalServerError)
			return
		}
		s.send(w, r, strings.NewReader(script), int64(len(script)), Event{MAC: mac, Stage: StageScript})
	case fileGRUBScript:
		script := s.cfg.grubScript(mac, *m.Boot)
		s.send(w, r, strings.NewReader(script), int64(len(script)), Event{MAC: mac, Stage: StageScript})
	case fileUEFI, fileARM:
		s.sendFile(w, r, m.dir()+name, Event{MAC: mac, Stage: StageDHCP, Firmware: UEFI})
	case fileKernel:
		s.sendFile(w, r, m.dir()+name, Event{MAC: mac, Stage: StageKernel})
	case fileInitrd:
		s.sendFile(w, r, m.dir()+name, Event{MAC: mac, Stage: StageInitrd})
	default:
		http.NotFound(w, r)
	}
}

func (s *Server) sendFile(w http.ResponseWriter, r *http.Request, name string, done Event) {
	f, size, err := s.open(name)
	if err != nil {
		http.Error(w, "the server cannot read this file; see its log", http.StatusInternalServerError)
		return
	}
	defer closeAll(f)
	s.send(w, r, f, size, done)
}

// send holds back the last byte until the Booter has heard, so that no machine is ahead of its events.
func (s *Server) send(w http.ResponseWriter, r *http.Request, body io.Reader, size int64, done Event) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	if r.Method == http.MethodHead {
		return
	}
	err := copyPieces(w, body, size-1)
	if err == nil {
		s.cfg.Booter.Saw(done)
		err = copyPieces(w, body, 1)
	}
	if err != nil {
		s.cfg.Log.Warn("download not finished", "from", r.RemoteAddr, "path", r.URL.Path, "err", err)
	}
}

func copyPieces(w http.ResponseWriter, body io.Reader, size int64) error {
	control := http.NewResponseController(w)
	for ; size > 0; size -= pieceSize {
		if err := control.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
			return err
		}
		if _, err := io.CopyN(w, body, min(size, pieceSize)); err != nil {
			return err
		}
	}
	return nil
}

// open opens one of Files. It logs a failure, whose details are not for the client.
func (s *Server) open(name string) (f fs.File, size int64, err error) {
	defer func() {
		if err != nil {
			s.cfg.Log.Error("cannot read a boot file", "file", name, "err", err)
		}
	}()
	if f, err = s.cfg.Files.Open(name); err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil && info.Size() == 0 {
		err = fmt.Errorf("%s is empty", name)
	}
	if err != nil {
		closeAll(f)
		return nil, 0, err
	}
	return f, info.Size(), nil
}
