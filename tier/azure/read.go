package azure

import (
	"context"
	"fmt"
	"io"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

func (s *store) Read(ctx context.Context, name string, off, n int64) (io.ReadCloser, error) {
	return s.requests.Read(ctx, name, off, n, remote.Source{
		Get: func(ctx context.Context, r remote.Range) (remote.Reply, error) { return s.get(ctx, name, r) },
		Check: func(ctx context.Context) error {
			_, err := s.readable(ctx, name)
			return err
		},
	})
}

// readable returns the properties of an object, if it can be read.
func (s *store) readable(ctx context.Context, name string) (blob.GetPropertiesResponse, error) {
	props, err := s.properties(ctx, "read", name)
	switch {
	case err != nil:
	case isFolder(props.Metadata):
		err = fmt.Errorf("read %s: %w: it is a directory", s.where(name), tier.ErrNotFound)
	case deref(props.AccessTier) == string(blob.AccessTierArchive):
		err = fmt.Errorf("read %s: %w", s.where(name), tier.ErrArchived)
	}
	return props, err
}

func (s *store) get(ctx context.Context, name string, r remote.Range) (remote.Reply, error) {
	opts := blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: r.Off, Count: max(r.Len, 0)}}
	if r.Version != "" {
		opts.AccessConditions = ifVersion(r.Version)
	}
	resp, err := s.blob(name).DownloadStream(ctx, &opts)
	if err == nil {
		err = checkDownload(resp)
	}
	if err != nil {
		return remote.Reply{}, err
	}
	size, ok := r.Locate(*resp.ContentLength, resp.ContentRange)
	if !ok {
		_ = resp.Body.Close()
		return remote.Reply{}, errNotBlobService("the reply is not the range that was asked for")
	}
	return remote.Reply{Body: resp.Body, Size: size, Version: tier.Version(*resp.ETag)}, nil
}

// checkDownload closes the reply unless it is an object's content.
func checkDownload(resp blob.DownloadStreamResponse) (err error) {
	switch {
	case resp.Body == nil || resp.ETag == nil || resp.ContentLength == nil:
		err = errNotBlobService("the reply lacks an ETag or a length")
	case isFolder(resp.Metadata):
		err = &remote.Failure{Kind: tier.ErrNotFound, Detail: "it is a directory"}
	}
	if err != nil && resp.Body != nil {
		_ = resp.Body.Close()
	}
	return err
}
