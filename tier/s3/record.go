package s3

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// An ETag is a hash of the content, so it would come back whenever a record's content did. Each
// swap therefore ends the record in a nonce: a new line, and then 128 random spaces and tabs.
// Cairn's records are JSON, so one that a file tool carries to another kind of store is still valid.
const nonceSize = 1 + 128

func newNonce() []byte {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // It never fails.
	for i, b := range nonce {
		nonce[i] = " \t"[b&1]
	}
	nonce[0] = '\n'
	return nonce
}

// withoutNonce leaves a record whole if it has no nonce, as when a file tool has brought it.
func withoutNonce(stored []byte) []byte {
	end := len(stored) - nonceSize
	if end < 0 || stored[end] != '\n' || len(bytes.Trim(stored[end+1:], " \t")) > 0 {
		return stored
	}
	return stored[:end]
}

func (s *store) Load(ctx context.Context, name string, have tier.Version) (data []byte, version tier.Version, err error) {
	if err := tier.CheckName(name); err != nil {
		return nil, "", err
	}
	in := &sdk.GetObjectInput{Bucket: &s.name, Key: s.key(name)}
	c := s.requests.Call("load", name)
	if have == "" {
		c.RetryEarly() // A starting job waits for this. A load that has a version is only a poll.
	} else {
		in.IfNoneMatch = new(string(have))
	}
	err = c.Do(ctx, func(ctx context.Context) error {
		out, err := s.get(ctx, in)
		if err != nil {
			return err
		}
		if out.Metadata[probedKey] == s.endpointDigest() {
			s.prober.vouched.Store(true)
		}
		version = tier.Version(*out.ETag)
		data, err = remote.ReadRecord(ctx, out.Body, *out.ContentLength, limit.Record+nonceSize)
		return err
	})
	if status, _ := remote.ReplyOf(err); have != "" && (status == http.StatusNotModified || err == nil && version == have) {
		return nil, have, nil
	}
	if err != nil {
		return nil, "", err
	}
	return withoutNonce(data), version, nil
}

func (s *store) Swap(ctx context.Context, name string, old tier.Version, data []byte) (tier.Version, error) {
	if err := tier.CheckName(name); err != nil {
		return "", err
	}
	server, err := s.traits(ctx)
	if err != nil {
		return "", err
	}
	w := write{call: s.requests.Call("swap", name), name: name, old: old, ifUnmet: tier.ErrConflict, lookFirst: old != "" && server.revives}
	return s.put(ctx, w, data, newNonce())
}
