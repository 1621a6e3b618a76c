package azure

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// Now reads the Date header of a listing, which any credential that can read a run may ask for.
func (s *store) Now(ctx context.Context) (time.Time, error) {
	const emptyDir = "clock" // Cairn keeps nothing there, so the reply is short.
	page, err := s.listPage(ctx, emptyDir, s.prefix+emptyDir+"/", "", container.ListBlobsInclude{})
	if err != nil {
		return time.Time{}, err
	}
	if page.Date == nil {
		return time.Time{}, fmt.Errorf("the replies of %s have no date: %w", s, errors.ErrUnsupported)
	}
	return *page.Date, nil
}
