package azure

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/tiertest"
)

func TestConformance(t *testing.T) {
	for name, account := range map[string]blobfake.Options{
		"flat":         {},
		"hierarchical": {Hierarchical: true, PageSize: 7, EmptyPages: true},
	} {
		t.Run(name, func(t *testing.T) {
			tiertest.Run(t, func(t *testing.T) tier.Store {
				s, _ := onFake(t, account, Options{})
				return s
			})
		})
	}
	t.Run("own client", func(t *testing.T) {
		tiertest.Run(t, func(t *testing.T) tier.Store {
			return ownClient(t, startFake(t, blobfake.Options{}).URL(""), Options{})
		})
	})
}

// ownClient returns a store on an SDK client with the SDK's defaults.
func ownClient(t *testing.T, url string, opts Options) *store {
	t.Helper()
	client, err := container.NewClientWithNoCredential(url, nil)
	must(t, err)
	s, err := New(client, "/run/", opts)
	must(t, err)
	return s.(*store)
}
