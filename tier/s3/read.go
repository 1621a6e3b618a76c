package s3

import (
	"context"
	"fmt"
	"io"
	"net/http"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

func (s *store) Read(ctx context.Context, name string, off, n int64) (io.ReadCloser, error) {
	return s.requests.Read(ctx, name, off, n, remote.Source{
		Get:   func(ctx context.Context, r remote.Range) (remote.Reply, error) { return s.getRange(ctx, name, r) },
		Check: func(ctx context.Context) error { return s.checkReadable(ctx, name) },
	})
}

func (s *store) getRange(ctx context.Context, name string, r remote.Range) (remote.Reply, error) {
	in := &sdk.GetObjectInput{Bucket: &s.name, Key: s.key(name)}
	if r.Len > 0 {
		in.Range = new(fmt.Sprintf("bytes=%d-%d", r.Off, r.Off+r.Len-1))
	} else if r.Off > 0 {
		in.Range = new(fmt.Sprintf("bytes=%d-", r.Off))
	}
	if r.Version != "" {
		in.IfMatch = new(string(r.Version))
	}
	out, err := s.get(ctx, in)
	if err != nil {
		return remote.Reply{}, err
	}
	size, ok := r.Locate(*out.ContentLength, out.ContentRange)
	if !ok {
		_ = out.Body.Close()
		return remote.Reply{}, errNotS3("the reply is not the range that was asked for")
	}
	return remote.Reply{Body: out.Body, Size: size, Version: tier.Version(*out.ETag)}, nil
}

// get makes one attempt at an object's content.
func (s *store) get(ctx context.Context, in *sdk.GetObjectInput) (*sdk.GetObjectOutput, error) {
	out, err := s.client.GetObject(ctx, in, attempt(ctx))
	if err == nil && (out.ETag == nil || out.ContentLength == nil) {
		_ = out.Body.Close()
		return nil, errNotS3("the reply lacks an ETag or a length")
	}
	return out, err
}

// checkReadable asks for an object's first byte. The reply to a HEAD would not tell a missing
// object from a missing bucket, or show that the object is archived.
func (s *store) checkReadable(ctx context.Context, name string) error {
	err := s.requests.Call("read", name).Do(ctx, func(ctx context.Context) error {
		reply, err := s.getRange(ctx, name, remote.Range{Len: 1})
		if err == nil {
			_, _ = io.CopyN(io.Discard, reply.Body, 2) // so that the connection can be used again
			_ = reply.Body.Close()
		}
		return err
	})
	if status, _ := remote.ReplyOf(err); status == http.StatusRequestedRangeNotSatisfiable { // It is empty.
		return nil
	}
	return err
}

// head returns what the server knows of an object, or nil if there is none. It is for a writer,
// which knows by then that the bucket exists.
func (s *store) head(ctx context.Context, verb, name string, checksums types.ChecksumMode) (*sdk.HeadObjectOutput, error) {
	out, err := request(ctx, s.requests.Call(verb, name), s.client.HeadObject, &sdk.HeadObjectInput{Bucket: &s.name, Key: s.key(name), ChecksumMode: checksums})
	if status, _ := remote.ReplyOf(err); status == http.StatusNotFound {
		return nil, nil
	}
	return out, err
}
