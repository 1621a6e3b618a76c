package azure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/tier"
)

func (s *store) Load(ctx context.Context, name string, have tier.Version) ([]byte, tier.Version, error) {
	if err := tier.CheckName(name); err != nil {
		return nil, "", err
	}
	var opts blob.DownloadStreamOptions
	c := s.call("load", name)
	if have == "" {
		// A job that is starting makes these loads one after another, so a stall delays
		// it. A load that has a version is a poll, which can afford to wait.
		c.retryEarly()
	} else {
		opts.AccessConditions = &blob.AccessConditions{
			ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETag(have))},
		}
	}
	var data []byte
	var version tier.Version
	err := c.do(ctx, func(ctx context.Context) error {
		var raw *http.Response // versions of the SDK differ in how they report a 304
		resp, err := s.blob(name).DownloadStream(policy.WithCaptureResponse(ctx, &raw), &opts)
		if have != "" && raw != nil && raw.StatusCode == http.StatusNotModified {
			data, version = nil, have
			return raw.Body.Close()
		}
		if err != nil {
			return err
		}
		if err := checkDownload(resp); err != nil {
			return err
		}
		defer resp.Body.Close() //nolint:errcheck // only read from
		if size := *resp.ContentLength; size > limit.Record {
			return &failure{kind: tier.ErrBrokenRecord, detail: fmt.Sprintf("it has %d bytes, which is over the size limit of %d", size, limit.Record)}
		}
		version = tier.Version(*resp.ETag)
		data, err = io.ReadAll(io.LimitReader(watchedBody{resp.Body, watchdogOf(ctx)}, *resp.ContentLength+1))
		if err == nil && int64(len(data)) != *resp.ContentLength {
			err = io.ErrUnexpectedEOF
		}
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return data, version, nil
}

func (s *store) Swap(ctx context.Context, name string, old tier.Version, data []byte) (tier.Version, error) {
	if err := tier.CheckName(name); err != nil {
		return "", err
	}
	w := s.newWrite("swap", name)
	c := w.call()
	version, err := w.put(ctx, c, data, old)
	if _, code := replyOf(err); !isConflict(code) {
		return version, err
	}
	if c.failures > 1 { // an earlier attempt may have landed
		switch version, ours, err := w.landed(ctx); {
		case ours:
			return version, nil
		case err != nil && !errors.Is(err, tier.ErrNotFound):
			return "", err
		}
	}
	return "", withKind(err, tier.ErrConflict, "")
}

func isConflict(code string) bool {
	return code == "ConditionNotMet" || code == "BlobAlreadyExists" || code == "BlobNotFound"
}
