package azure

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/cairnckpt/cairn/tier"
)

func (s *store) Read(ctx context.Context, name string, off, n int64) (io.ReadCloser, error) {
	if err := tier.CheckName(name); err != nil {
		return nil, err
	}
	if off < 0 {
		return nil, fmt.Errorf("read %s: negative offset %d", s.where(name), off)
	}
	if n == 0 { // HTTP cannot ask for an empty range
		if _, err := s.readable(ctx, name); err != nil {
			return nil, err
		}
		return http.NoBody, nil
	}
	r := &reader{ctx: ctx, call: s.call("read", name).through(s.downloads, n).retryEarly(), off: off, end: math.MaxInt64}
	if n > 0 && n < r.end-off {
		r.end = off + n
	}
	err := r.request()
	if status, _ := replyOf(err); status == http.StatusRequestedRangeNotSatisfiable {
		return s.Read(ctx, name, 0, 0) // past the end, or a directory
	}
	if err != nil {
		return nil, err
	}
	return r, nil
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

// reader streams a range of one version of a blob. When a reply breaks off, or
// stalls for much longer than replies usually do, it asks for the rest.
type reader struct {
	ctx      context.Context
	call     *call
	off, end int64
	version  tier.Version
	err      error // once set, every Read returns it

	// The current reply, if body is not nil.
	body    io.ReadCloser
	watched context.Context
	dog     *watchdog
}

func (r *reader) request() (err error) {
	r.watched, r.dog, err = r.call.start(r.ctx, r.get)
	if err == nil {
		r.dog.pause()
	}
	return err
}

func (r *reader) get(ctx context.Context) error {
	opts := blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: r.off}}
	if r.end < math.MaxInt64 {
		opts.Range.Count = r.end - r.off
	}
	if r.version != "" {
		opts.AccessConditions = ifVersion(r.version)
	}
	resp, err := r.call.store.blob(r.call.name).DownloadStream(ctx, &opts)
	if err != nil {
		return err
	}
	if err := checkDownload(resp); err != nil {
		return err
	}
	first, size := int64(0), *resp.ContentLength
	if size == 0 && resp.ContentRange != nil {
		first, size = r.off, r.off // Azurite's reply to a range that starts at the end
	} else if resp.ContentRange != nil {
		_, err = fmt.Sscanf(*resp.ContentRange, "bytes %d-%d/%d", &first, new(int64), &size)
	}
	if err != nil || first != r.off {
		_ = resp.Body.Close()
		return errNotBlobService("the reply is not the range that was asked for")
	}
	if r.version == "" {
		r.version, r.end = tier.Version(*resp.ETag), min(r.end, size)
	}
	r.body = resp.Body
	return nil
}

// checkDownload closes the reply unless it is an object's content.
func checkDownload(resp blob.DownloadStreamResponse) (err error) {
	switch {
	case resp.Body == nil || resp.ETag == nil || resp.ContentLength == nil:
		err = errNotBlobService("the reply lacks an ETag or a length")
	case isFolder(resp.Metadata):
		err = &failure{kind: tier.ErrNotFound, detail: "it is a directory"}
	}
	if err != nil && resp.Body != nil {
		_ = resp.Body.Close()
	}
	return err
}

func (r *reader) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && r.err == nil {
		switch {
		case r.off >= r.end:
			r.finish(io.EOF)
		case r.ctx.Err() != nil:
			r.finish(r.call.interrupted(r.ctx))
		case r.body == nil:
			r.err = r.request()
			if _, code := replyOf(r.err); code == "ConditionNotMet" {
				r.err = withKind(r.err, tier.ErrNotFound, "it was removed while it was being read")
			}
		default:
			n = r.receive(p[:min(int64(len(p)), r.end-r.off)])
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, r.err
}

// receive reads from the current reply, and drops it if it breaks.
func (r *reader) receive(p []byte) int {
	r.dog.resume()
	n, err := r.body.Read(p)
	r.dog.pause()
	if n > 0 {
		r.off += int64(n)
		r.call.failures = 0
	}
	if err != nil && r.off < r.end {
		f := r.call.recordFailure(r.watched, fmt.Errorf("the transfer broke off at byte %d: %w", r.off, err))
		_ = r.body.Close()
		r.body = nil
		r.err = r.call.backOff(r.ctx, f)
	}
	return n
}

func (r *reader) finish(err error) {
	r.err = err
	if r.body != nil {
		_ = r.body.Close()
		r.call.finish(r.dog)
		r.body = nil
	}
}

func (r *reader) Close() error {
	r.finish(fs.ErrClosed)
	return nil
}
