package ipmi

import (
	"errors"
	"fmt"
)

var (
	// ErrAuth matches a wrong user or password. Retrying does not help, and may lock the account.
	ErrAuth = errors.New("BMC rejected the credentials")
	// ErrNoAnswer matches a BMC that is silent or unreachable.
	ErrNoAnswer = errors.New("BMC does not answer")
	// ErrCertificate matches a BMC that is not trusted. It has not been given the password.
	ErrCertificate = errors.New("BMC's certificate is not trusted")
	// ErrUnsupported matches what a BMC cannot do at all.
	ErrUnsupported = errors.New("BMC cannot do that")

	errBusy  = errors.New("BMC cannot do that right now")
	errSuite = errors.New("BMC does not take the cipher suite")
)

// failure is an error whose text is complete without that of its cause.
type failure struct {
	text  string
	cause error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.cause }

const defaultPort = 623

// failf returns a sentence about the BMC, which errors.Is matches with cause.
func (c Config) failf(cause error, format string, args ...any) error {
	name := c.Addr.String()
	if c.Addr.Port() == defaultPort {
		name = c.Addr.Addr().String()
	}
	return &failure{text: "BMC " + name + " " + fmt.Sprintf(format, args...), cause: cause}
}
