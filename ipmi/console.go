package ipmi

import (
	"context"
	"io"
	"time"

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
	return b.explain(ctx, (&sol{lan: lan, out: out}).run(ctx, keys))
}

// sol follows IPMI 2.0 section 15.9. The library's own stream needs answers to empty packets, and so loses a quiet console on BMCs that give none.
type sol struct {
	lan        *lanplus
	out        io.Writer
	sent, seen uint8 // sequence numbers: ours, and the BMC's
	shown      int   // of the packet seen
	owed       bool  // its acknowledgement
}

const (
	solIdle, solTyping = 200 * time.Millisecond, 20 * time.Millisecond // how long keys may wait
	solKeepAlive       = 10 * time.Second
	solDeactivating    = 1 << 4
)

func (s *sol) run(ctx context.Context, keys <-chan []byte) (err error) {
	defer func() { s.lan.client.WithTimeout(commandTimeout).WithRetry(retries) }()
	var typed time.Time
	for alive := time.Tick(solKeepAlive); err == nil; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case text := <-keys:
			typed, err = time.Now(), s.send(ctx, text)
		case <-alive:
			s.lan.client.WithTimeout(commandTimeout).WithRetry(retries)
			_, err = s.lan.PowerStateGet(ctx)
		default:
			wait := solIdle
			if time.Since(typed) < solKeepAlive {
				wait = solTyping
			}
			_, err = s.exchange(ctx, types.SOLPayloadPacket{}, wait)
		}
	}
	return err
}

func (s *sol) send(ctx context.Context, text []byte) error {
	const packetSize, tries = 32, 10
	for failures := 0; len(text) > 0; {
		s.sent = s.sent%15 + 1
		var answer *types.SOLPayloadResponse
		// Under the same number, so that nothing is typed twice.
		for ; answer == nil || answer.AcceptedCharacterCount == 0; failures++ {
			if failures > tries {
				return s.lan.cfg.failf(ErrNoAnswer, "takes no keys")
			} else if answer != nil { // its buffer is full
				time.Sleep(solIdle)
				s.sent = s.sent%15 + 1
			}
			var err error
			if answer, err = s.exchange(ctx, types.SOLPayloadPacket{SequenceNumber: s.sent, CharacterData: text[:min(len(text), packetSize)]}, time.Second); err != nil {
				return err
			}
		}
		text, failures = text[min(len(text), int(answer.AcceptedCharacterCount)):], 0
	}
	return nil
}

// exchange sends a packet, and shows the output in the one that comes back. None need come.
func (s *sol) exchange(ctx context.Context, p types.SOLPayloadPacket, wait time.Duration) (*types.SOLPayloadResponse, error) {
	if s.owed {
		p.AckedSequenceNumber, p.AcceptedCharacterCount, s.owed = s.seen, uint8(s.shown), false
	}
	due := time.Now().Add(wait)
	answer, err := s.lan.client.WithTimeout(wait).WithRetry(0).SOLPayload(context.WithoutCancel(ctx), &types.SOLPayloadRequest{SOLPayloadPacket: p})
	switch {
	case err != nil: // silence, whose cause the keep-alive finds
		time.Sleep(time.Until(due))
		return nil, ctx.Err()
	case answer.ControlByte&solDeactivating != 0:
		return nil, s.lan.cfg.failf(nil, "closed the console")
	case answer.SequenceNumber == 0:
		return answer, nil
	case answer.SequenceNumber != s.seen:
		s.seen, s.shown = answer.SequenceNumber, 0
	}
	// A packet that is repeated may have grown.
	fresh := answer.CharacterData[min(s.shown, len(answer.CharacterData)):]
	if s.shown, s.owed = len(answer.CharacterData), true; len(fresh) > 0 {
		_, err = s.out.Write(fresh)
	}
	return answer, err
}
