package ipmi

import (
	"context"
	"io"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/command/transport"
	"github.com/bougou/go-ipmi/pkg/types"
)

// Console copies the machine's serial line to out, and keys to it, until ctx ends or the BMC hangs up. It has a
// session of its own, so other operations go on. It fails if somebody else has the console.
func (b *BMC) Console(ctx context.Context, keys <-chan []byte, out io.Writer) error {
	select {
	case b.turn <- struct{}{}:
	case <-ctx.Done():
		return b.explain(ctx, ctx.Err())
	}
	lan := &lanplus{cfg: b.lan.cfg, suite: b.lan.suite}
	<-b.turn
	if err := lan.Open(ctx); err != nil {
		return b.explain(ctx, err)
	}
	lasting := context.WithoutCancel(ctx)
	defer lan.Close(lasting)
	// IPMI 2.0 section 24.1.
	if _, err := lan.client.ActivatePayload(lasting, &transport.ActivatePayloadRequest{
		PayloadType: types.PayloadTypeSOL, PayloadInstance: 1, EnableEncryption: true, EnableAuthentication: true,
	}); err != nil {
		return lan.failed("open the serial console", err)
	}
	defer lan.client.DeactivatePayload(lasting, &transport.DeactivatePayloadRequest{PayloadType: types.PayloadTypeSOL, PayloadInstance: 1})
	keyboard, typist := io.Pipe()
	defer keyboard.Close()
	over := make(chan struct{})
	defer close(over)
	go func() {
		for {
			select {
			case typed := <-keys:
				_, _ = typist.Write(typed)
			case <-over:
				return
			}
		}
	}()
	return b.explain(ctx, lan.client.SOLStream(ctx, keyboard, out, &client.SOLStreamOptions{PollInterval: 200 * time.Millisecond}))
}
