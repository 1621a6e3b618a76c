package s3

import (
	"testing"

	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/tiertest"
)

func TestContract(t *testing.T) {
	server := s3server.Start(t)
	t.Run("below a prefix", func(t *testing.T) {
		tiertest.Run(t, func(t *testing.T) tier.Store {
			store, err := Open(t.Context(), "s3://"+server.Bucket(t)+"/a prefix/100%", Options{Config: server.Config()})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = store.Close() })
			return store
		})
	})
	t.Run("a whole bucket, with the caller's client", func(t *testing.T) {
		tiertest.Run(t, func(t *testing.T) tier.Store {
			store, err := New(server.Client(), server.Bucket(t), "", Options{})
			if err != nil {
				t.Fatal(err)
			}
			return store
		})
	})
}
