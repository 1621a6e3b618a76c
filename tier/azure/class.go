package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// classOf returns the class of an access tier, or "" for a tier that a blob cannot
// be moved out of, as on a premium account.
func classOf(t blob.AccessTier) tier.Class {
	switch class := tier.Class(strings.ToLower(string(t))); class {
	case tier.Hot, tier.Cool, tier.Cold, tier.Archive:
		return class
	}
	return ""
}

// tierToWrite returns the tier for a new blob, or nil to leave that to the account.
func (s *store) tierToWrite() *blob.AccessTier {
	if s.opts.Hot {
		return new(blob.AccessTierHot)
	}
	return nil
}

func (s *store) SetClass(ctx context.Context, name string, class tier.Class) error {
	if err := tier.CheckName(name); err != nil {
		return err
	}
	if class == "" || classOf(blob.AccessTier(class)) != class {
		return fmt.Errorf("unknown access tier %q: want hot, cool, cold or archive", class)
	}
	target := blob.AccessTier(strings.ToUpper(string(class[:1])) + string(class[1:]))
	err := s.requests.Call("set the access tier of", name).Do(ctx, func(ctx context.Context) error {
		_, err := s.blob(name).SetTier(ctx, target, nil)
		return err
	})
	switch status, code := remote.ReplyOf(err); {
	case code == "BlobBeingRehydrated" && class != tier.Archive:
		return nil
	case unsupported(code) || code == "InvalidBlobTier" || code == "InvalidHeaderValue":
		return fmt.Errorf("set the access tier of %s: %w: %d %s; the account has no %s tier for this blob (premium accounts have no tiers; zone-redundant ones and encryption scopes rule out the archive)",
			s.where(name), errors.ErrUnsupported, status, code, class)
	case (status == http.StatusBadRequest || status == http.StatusConflict) && errors.Unwrap(err) == nil:
		return remote.WithKind(err, errors.ErrUnsupported, "a blob with an encryption scope or a customer's key may be unable to change its tier")
	}
	return err
}
