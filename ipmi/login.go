package ipmi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/rmcpplus"
	"github.com/bougou/go-ipmi/pkg/types"
)

const (
	// IPMI 2.0 sections 22.28 and 22.30.
	maxUsername = 16
	maxPassword = 20

	greetTries   = 8
	greetTimeout = time.Second

	// A BMC carries out every copy of a request, so repeating one faster than
	// it answers only puts it further behind.
	retries        = 2
	loginTimeout   = 2 * time.Second
	commandTimeout = 3 * time.Second
	abortTimeout   = 100 * time.Millisecond

	// Enough for power and boot device, so the account need not be an administrator's.
	privilege = types.PrivilegeLevelOperator
)

// Open logs in. It names each cipher suite in turn, since asking for the list
// takes 5 s on a BMC that ignores the question.
func (l *lanplus) Open(ctx context.Context) error {
	if l.cfg.Password == nil {
		return l.cfg.failf(ErrAuth, "has no password configured")
	}
	password, err := l.cfg.Password()
	if err != nil {
		return l.cfg.failf(err, "has no usable password: %v", err)
	}
	if len(l.cfg.Username) > maxUsername || len(password) > maxPassword {
		return l.cfg.failf(ErrAuth, "cannot accept user %q: IPMI allows %d bytes in a name and %d in a password",
			l.cfg.Username, maxUsername, maxPassword)
	}
	suites, err := l.suites()
	if err != nil {
		return err
	}
	if err := l.greet(ctx); err != nil {
		return err
	}
	for _, suite := range suites {
		if err := ctx.Err(); err != nil {
			return err
		}
		// A handshake cut short could leave a session that nobody can close.
		err := l.login(context.WithoutCancel(ctx), suite, password)
		for again := 0; again < retries && errors.Is(err, ErrNoAnswer) && ctx.Err() == nil; again++ {
			err = l.login(context.WithoutCancel(ctx), suite, password)
		}
		if !errors.Is(err, errSuite) {
			return err
		}
	}
	return l.cfg.failf(errSuite, "takes none of the cipher suites %d; enable IPMI 2.0 with suite 17 or 3 on it, or name its suite", suites)
}

// Close logs out.
func (l *lanplus) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*commandTimeout)
	defer cancel()
	c := l.client
	l.client = nil
	return c.Close(ctx)
}

// suites returns the cipher suites to try. The one that worked last comes
// first but not alone, as a firmware update may withdraw it.
func (l *lanplus) suites() ([]types.CipherSuiteID, error) {
	if n := l.cfg.CipherSuite; n != 0 {
		suite := types.CipherSuiteID(n)
		if _, _, _, ok := types.GetCipherSuiteAlgorithms(suite); !ok || int(suite) != n {
			return nil, l.cfg.failf(errSuite, "is configured with unknown cipher suite %d; the usual ones are 17 and 3", n)
		}
		return []types.CipherSuiteID{suite}, nil
	}
	if l.suite == types.CipherSuiteID3 {
		return []types.CipherSuiteID{types.CipherSuiteID3, types.CipherSuiteID17}, nil
	}
	return []types.CipherSuiteID{types.CipherSuiteID17, types.CipherSuiteID3}, nil
}

// greeting is Get Channel Authentication Capabilities in IPMI 1.5 framing,
// which opens every login (IPMI 2.0 section 13.14) and needs no credentials.
const greeting = "\x06\x00\xff\x07" + // RMCP, class IPMI
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x09" + // no session; 9 bytes follow
	"\x20\x18\xc8\x81\x00\x38\x8e\x03\xb6" // this channel, with 2.0 data, as operator

// greet finds out whether there is a BMC at all, so that silence during the
// login can be put down to the cipher suite.
func (l *lanplus) greet(ctx context.Context) error {
	silent := l.cfg.failf(ErrNoAnswer, "does not answer; check its address and cable, and that IPMI over LAN is enabled")
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(l.cfg.Addr))
	if err != nil {
		return l.cfg.failf(ErrNoAnswer, "does not answer: %v", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	reply := make([]byte, 64)
	for range greetTries {
		_ = conn.SetDeadline(time.Now().Add(greetTimeout)) // fails only once closed, as Write then does
		if _, err = conn.Write([]byte(greeting)); err == nil {
			_, err = conn.Read(reply)
		}
		if err == nil {
			return nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return silent
}

// login takes the steps of client.Connect itself, because that flattens their errors to text.
func (l *lanplus) login(ctx context.Context, suite types.CipherSuiteID, password string) error {
	host := l.cfg.Addr.Addr().Unmap().String()
	if l.cfg.Addr.Addr().Unmap().Is6() {
		host = "[" + host + "]" // go-ipmi only appends the port
	}
	c, err := client.NewClient(host, int(l.cfg.Addr.Port()), l.cfg.Username, password)
	if err != nil {
		return fmt.Errorf("making an IPMI client: %w", err)
	}
	c.WithCipherSuiteID(suite).WithMaxPrivilegeLevel(privilege).WithTimeout(loginTimeout).WithRetry(retries)

	opened, err := c.OpenSession(ctx)
	if err != nil {
		hangUp(ctx, c)
		if status(err) == types.RmcpStatusCodeNoResToCreateSess {
			return l.loginFailed(err)
		}
		return errSuite
	}
	// A slow BMC answers a repeated message with a second challenge, and the password would then seem wrong.
	if _, err = c.WithRetry(0).WithTimeout(2 * loginTimeout).RAKPMessage1(ctx); err == nil {
		_, err = c.RAKPMessage3(ctx)
	}
	if err != nil {
		abort(ctx, c, opened.ManagedSystemSessionID)
		return l.loginFailed(err)
	}
	l.client, l.suite = c.WithTimeout(commandTimeout).WithRetry(retries), suite
	if _, err := c.SetSessionPrivilegeLevel(ctx, privilege); err != nil {
		_ = l.Close(ctx) // err says more
		if _, refused := errors.AsType[*types.ResponseError](err); refused {
			return l.lacksPrivilege()
		}
		return l.failed("log in", err)
	}
	return nil
}

func (l *lanplus) loginFailed(err error) error {
	switch code := status(err); {
	case errors.Is(err, client.ErrRAKPAuthentication),
		code == types.RmcpStatusCodeUnauthorizedName,
		code == types.RmcpStatusCodeInvalidNameLength,
		code == types.RmcpStatusCodeInvalidIntegrityCheckValue:
		return l.cfg.failf(ErrAuth, "rejected user %q", l.cfg.Username)
	case code == types.RmcpStatusCodeInvalidRole, code == types.RmcpStatusCodeUnauthorizedRoleOfPriLevel:
		return l.lacksPrivilege()
	case code == types.RmcpStatusCodeNoResToCreateSess, code == types.RmcpStatusCodeNoResToCreateSessAtRole:
		return l.cfg.failf(errBusy, "has no free session; close other IPMI clients, or wait a minute for theirs to expire")
	case code != types.RmcpStatusCodeNoErrors:
		return l.cfg.failf(err, "refused the login: %v", err)
	}
	return l.failed("log in", err)
}

func (l *lanplus) lacksPrivilege() error {
	return l.cfg.failf(ErrAuth, "rejected user %q as an operator; give the account that privilege on the LAN channel", l.cfg.Username)
}

// status returns the RMCP+ status code in err, if there is one.
func status(err error) types.RmcpStatusCode {
	if s, ok := errors.AsType[*types.RmcpStatusError](err); ok {
		return s.StatusCode()
	}
	return types.RmcpStatusCodeNoErrors
}

// abort frees the slot of a half-open session, by a RAKP message 3 with an
// error status (IPMI 2.0 section 13.22). No answer is due.
func abort(ctx context.Context, c *client.Client, session uint32) {
	ctx, cancel := context.WithTimeout(ctx, abortTimeout)
	defer cancel()
	_ = c.Exchange(ctx, &rmcpplus.RAKPMessage3{
		RmcpStatusCode:         types.RmcpStatusCodeInvalidIntegrityCheckValue,
		ManagedSystemSessionID: session,
	}, &rmcpplus.RAKPMessage4{})
	hangUp(ctx, c)
}

// hangUp closes the socket of a client that has no session to log out of.
func hangUp(ctx context.Context, c *client.Client) {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	_ = c.Close(ctx) // reports the cancellation
}
