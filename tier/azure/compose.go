package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

const (
	// copyBlockSize is the most that one request copies, unless the object is
	// so large that it would run out of blocks.
	copyBlockSize = 16 << 20
	// grantLifetime outlasts one request's retries and any skew of clocks.
	grantLifetime = 2 * time.Hour
)

func (s *store) Compose(ctx context.Context, name string, src tier.Store, spans []tier.Span, tail []byte, pace func(n int64) error) error {
	if err := tier.CheckName(name); err != nil {
		return err
	}
	from, ok := src.(*store)
	switch {
	case !ok:
		return s.errNoCopy(name, "the source is not in Azure")
	case strings.HasPrefix(from.containerURL(), "https:") && !strings.HasPrefix(s.containerURL(), "https:"):
		return s.errNoCopy(name, "plain http would expose the source's credential")
	}
	versions, err := from.checkSpans(ctx, spans)
	if err != nil {
		return err
	}
	blocks := cutSpans(spans)
	if len(blocks) >= maxBlocks {
		return s.errNoCopy(name, "more spans than a blob has blocks")
	}
	if pace == nil {
		pace = func(int64) error { return nil }
	}
	u := s.newUpload(ctx, name)
	for _, block := range blocks {
		if err = u.addCopy(from, block, versions[block.Name], pace); err != nil {
			break
		}
	}
	if err == nil && len(tail) > 0 {
		if err = pace(int64(len(tail))); err == nil {
			u.addPart(tier.Part{Data: tail})
		}
	}
	return u.finish(ctx, err)
}

func (s *store) errNoCopy(name, why string) error {
	return fmt.Errorf("copy to %s inside the service: %w: %s", s.where(name), errors.ErrUnsupported, why)
}

// checkSpans returns the version of each object that spans lie within.
func (s *store) checkSpans(ctx context.Context, spans []tier.Span) (map[string]azcore.ETag, error) {
	versions, sizes := map[string]azcore.ETag{}, map[string]int64{}
	for _, span := range spans {
		if _, known := sizes[span.Name]; !known {
			if err := tier.CheckName(span.Name); err != nil {
				return nil, err
			}
			props, err := s.readable(ctx, span.Name)
			if err != nil {
				return nil, err
			}
			versions[span.Name], sizes[span.Name] = deref(props.ETag), deref(props.ContentLength)
		}
		if size := sizes[span.Name]; span.Off < 0 || span.Len < 0 || span.Len > size-span.Off {
			return nil, fmt.Errorf("copy from %s: %d bytes at offset %d are outside its %d bytes", s.where(span.Name), span.Len, span.Off, size)
		}
	}
	return versions, nil
}

// cutSpans joins adjacent spans and splits large ones, into blocks.
func cutSpans(spans []tier.Span) []tier.Span {
	var total int64
	for _, span := range spans {
		total += span.Len
	}
	size := max(copyBlockSize, total/(maxBlocks/2))
	var blocks []tier.Span
	for _, span := range spans {
		for span.Len > 0 {
			i := len(blocks) - 1
			if i < 0 || blocks[i].Name != span.Name || blocks[i].Off+blocks[i].Len != span.Off || blocks[i].Len == size {
				blocks = append(blocks, tier.Span{Name: span.Name, Off: span.Off})
				i++
			}
			n := min(span.Len, size-blocks[i].Len)
			blocks[i].Len += n
			span.Off, span.Len = span.Off+n, span.Len-n
		}
	}
	return blocks
}

// addCopy has the service stage a span of from as the next block, in the
// background.
func (u *upload) addCopy(from *store, span tier.Span, version azcore.ETag, pace func(int64) error) error {
	origin := fmt.Sprintf("%s\n%s\n%d+%d", from.where(span.Name), version, span.Off, span.Len)
	id := blockID(len(u.ids), xxh3.HashString128(origin))
	u.ids = append(u.ids, &id)
	if staged, err := u.staged(); err != nil || staged[id] {
		return err
	}
	if u.ctx.Err() != nil {
		return u.call().Interrupted(u.ctx)
	}
	if err := pace(span.Len); err != nil {
		return err
	}
	u.workers.Go(func() error {
		source, bearer, err := from.grant(u.ctx, span.Name)
		if err != nil && u.ctx.Err() == nil {
			return u.store.errNoCopy(u.name, "it cannot be authorised to read the source: "+from.auth.redact(err.Error()))
		}
		// A copy shows no progress until it has finished.
		err = u.call().In(u.store.requests.Uploads).Allow(u.store.requests.LongStall()).Do(u.ctx, func(ctx context.Context) error {
			_, err := u.blob.StageBlockFromURL(ctx, id, source, &blockblob.StageBlockFromURLOptions{
				Range:                          blob.HTTPRange{Offset: span.Off, Count: span.Len},
				CopySourceAuthorization:        bearer,
				SourceModifiedAccessConditions: &blob.SourceModifiedAccessConditions{SourceIfMatch: &version},
				CPKScopeInfo:                   u.store.scope,
			})
			return err
		})
		if status, code := remote.ReplyOf(err); code == "CannotVerifyCopySource" || status == http.StatusNotImplemented || unsupported(code) {
			return u.store.errNoCopy(u.name, fmt.Sprintf("it cannot read %s: %d %s", from.where(span.Name), status, code))
		}
		return err
	})
	return nil
}

// grant returns a URL, and perhaps an authorization header, with which the
// service can read one object of s.
func (s *store) grant(ctx context.Context, name string) (source string, bearer *string, err error) {
	object := s.client.NewBlobClient(s.prefix + name)
	read, expiry := sas.BlobPermissions{Read: true}, time.Now().UTC().Add(grantLifetime)
	switch {
	case s.auth.sas != "":
		return object.URL(), nil, nil
	case s.auth.key != nil:
		base := s.containerURL()
		query, err := sas.BlobSignatureValues{
			Version:       apiVersion,
			ContainerName: base[strings.LastIndexByte(base, '/')+1:],
			BlobName:      s.prefix + name,
			Permissions:   read.String(),
			ExpiryTime:    expiry,
		}.SignWithSharedKey(s.auth.key)
		return object.URL() + "?" + query.Encode(), nil, err
	case s.auth.signatures != nil:
		signature, err := s.auth.signatures.get(ctx)
		return object.URL() + "?" + signature.value, nil, err
	case s.auth.tokens != nil:
		token, err := s.auth.tokens.get(ctx)
		return object.URL(), new("Bearer " + token.value), err
	}
	// The caller's own client can sign if it holds the key.
	if source, err = object.GetSASURL(read, expiry, nil); err != nil {
		err = errors.New("the source has no SAS, key or Options.Credential")
	}
	return source, nil, err
}
