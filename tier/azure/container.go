package azure

import (
	"context"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// Below implements [tier.Nester]. The two stores share their client and their credential.
func (s *store) Below(dir string) tier.Store {
	below := newStore(s.client, s.prefix+dir+"/", s.auth, s.opts)
	below.signer = s.signer
	return below
}

// CreateContainer makes the store's container, which is private, and reports whether it was missing.
// It is for `cairn doctor`. A job never does this, so that a mistyped name cannot start a new run.
func (s *store) CreateContainer(ctx context.Context) (created bool, err error) {
	err = s.requests.Call("create the container of", "").Do(ctx, func(ctx context.Context) error {
		_, err := s.client.Create(ctx, nil)
		return err
	})
	if _, code := remote.ReplyOf(err); code == "ContainerAlreadyExists" {
		return false, nil
	}
	return err == nil, err
}
