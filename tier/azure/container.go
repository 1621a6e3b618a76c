package azure

import "context"

// CreateContainer makes the store's container, which is private, and reports whether it was missing.
// It is for `cairn doctor`. A job never does this, so that a mistyped name cannot start a new run.
func (s *store) CreateContainer(ctx context.Context) (created bool, err error) {
	err = s.call("create the container of", "").do(ctx, func(ctx context.Context) error {
		_, err := s.client.Create(ctx, nil)
		return err
	})
	if _, code := replyOf(err); code == "ContainerAlreadyExists" {
		return false, nil
	}
	return err == nil, err
}
