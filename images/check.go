package images

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
)

// Check reads every chunk of an image, and makes sure that its files still come to its digest.
func (s *Store) Check(ctx context.Context, digest string) error {
	m, err := s.Manifest(digest)
	if err != nil {
		return err
	}
	for _, c := range m.Chunks {
		if _, err := s.load(c); err != nil {
			return err
		}
	}
	sum := sha256.New()
	if err := s.WriteTar(untilDone{ctx, sum}, digest); err != nil {
		return err
	}
	if fmt.Sprintf("sha256:%x", sum.Sum(nil)) != digest {
		return fmt.Errorf("its index is %w", ErrDamaged)
	}
	return nil
}

type untilDone struct {
	ctx context.Context
	w   io.Writer
}

func (u untilDone) Write(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.w.Write(p)
}
