package azure

import (
	"context"
	"errors"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

func (s *store) Load(ctx context.Context, name string, have tier.Version) ([]byte, tier.Version, error) {
	if err := tier.CheckName(name); err != nil {
		return nil, "", err
	}
	var opts blob.DownloadStreamOptions
	c := s.requests.Call("load", name)
	if have == "" {
		// A job that is starting makes these loads one after another, so a stall delays
		// it. A load that has a version is a poll, which can afford to wait.
		c.RetryEarly()
	} else {
		opts.AccessConditions = &blob.AccessConditions{
			ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETag(have))},
		}
	}
	var data []byte
	var version tier.Version
	err := c.Do(ctx, func(ctx context.Context) error {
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
		version = tier.Version(*resp.ETag)
		data, err = remote.ReadRecord(ctx, resp.Body, *resp.ContentLength, limit.Record)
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
	if _, code := remote.ReplyOf(err); !isConflict(code) {
		return version, err
	}
	if c.Repeated() { // an earlier attempt may have landed
		switch version, ours, err := w.landed(ctx); {
		case ours:
			return version, nil
		case err != nil && !errors.Is(err, tier.ErrNotFound):
			return "", err
		}
	}
	return "", remote.WithKind(err, tier.ErrConflict, "")
}

func isConflict(code string) bool {
	return code == "ConditionNotMet" || code == "BlobAlreadyExists" || code == "BlobNotFound"
}
