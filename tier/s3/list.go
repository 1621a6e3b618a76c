package s3

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

func (s *store) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return func(yield func(tier.Info, error) bool) {
		prefix, err := s.dirPrefix(dir)
		if err != nil {
			yield(tier.Info{}, err)
			return
		}
		for token := (*string)(nil); ; {
			page, err := s.listPage(ctx, dir, prefix, token)
			if err != nil {
				yield(tier.Info{}, err)
				return
			}
			for _, info := range entries(page, prefix) {
				if tier.CheckName(info.Name) == nil && !yield(info, nil) {
					return
				}
			}
			// Only this ends a listing: any page may be short or empty.
			if !aws.ToBool(page.IsTruncated) {
				return
			}
			token = page.NextContinuationToken
		}
	}
}

// dirPrefix returns how the keys in a directory start.
func (s *store) dirPrefix(dir string) (string, error) {
	if dir == "" {
		return s.prefix, nil
	}
	return s.prefix + dir + "/", tier.CheckName(dir)
}

// listPage asks which archived objects have been restored only if it finds some, since not every
// server knows that question.
func (s *store) listPage(ctx context.Context, dir, prefix string, token *string) (page *sdk.ListObjectsV2Output, err error) {
	in := &sdk.ListObjectsV2Input{Bucket: &s.name, Prefix: &prefix, Delimiter: new("/"), ContinuationToken: token}
	err = s.requests.Call("list", dir).MayBeSlow().Do(ctx, func(ctx context.Context) (err error) {
		page, err = s.client.ListObjectsV2(ctx, in, attempt(ctx))
		if err == nil && slices.ContainsFunc(page.Contents, isArchived) {
			in.OptionalObjectAttributes = []types.OptionalObjectAttributes{types.OptionalObjectAttributesRestoreStatus}
			page, err = s.client.ListObjectsV2(ctx, in, attempt(ctx))
		}
		switch {
		case err != nil:
			return err
		case page.Name == nil:
			return errNotS3("the reply is not a listing")
		case aws.ToBool(page.IsTruncated) && aws.ToString(page.NextContinuationToken) == "":
			return errNotS3("the listing does not say where it goes on")
		}
		return nil
	})
	if errors.Is(err, tier.ErrNotFound) { // The server took the bucket's name for a key.
		err = remote.WithKind(err, tier.ErrUnusable, "the endpoint must name only the server, and not the bucket")
	}
	return page, err
}

func entries(page *sdk.ListObjectsV2Output, prefix string) []tier.Info {
	infos := make([]tier.Info, 0, len(page.CommonPrefixes)+len(page.Contents))
	for _, p := range page.CommonPrefixes {
		name := strings.TrimPrefix(aws.ToString(p.Prefix), prefix)
		infos = append(infos, tier.Info{Name: strings.TrimSuffix(name, "/"), Dir: true})
	}
	for _, o := range page.Contents {
		info := tier.Info{Name: strings.TrimPrefix(aws.ToString(o.Key), prefix), Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified)}
		if isArchived(o) {
			info.Class, info.Rehydrating = tier.Archive, o.RestoreStatus != nil && aws.ToBool(o.RestoreStatus.IsRestoreInProgress)
		}
		infos = append(infos, info)
	}
	return infos
}

// isArchived reports whether an object is in a class that cannot be read, and has no restored copy.
func isArchived(o types.Object) bool {
	restored := o.RestoreStatus != nil && o.RestoreStatus.RestoreExpiryDate != nil
	return !restored && (o.StorageClass == types.ObjectStorageClassGlacier || o.StorageClass == types.ObjectStorageClassDeepArchive)
}

// Now reads the Date header of a listing, which any credential that can read a run may ask for.
func (s *store) Now(ctx context.Context) (time.Time, error) {
	const emptyDir = "clock" // Cairn keeps nothing there, so the reply is short.
	page, err := s.listPage(ctx, emptyDir, s.prefix+emptyDir+"/", nil)
	if err != nil {
		return time.Time{}, err
	}
	now, ok := awsmiddleware.GetServerTime(page.ResultMetadata)
	if !ok {
		return now, fmt.Errorf("the replies of %s have no date: %w", s, errors.ErrUnsupported)
	}
	return now, nil
}
