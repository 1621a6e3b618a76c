package azure

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// stampKey is the metadata that tells which write made a blob.
const stampKey = "cairnwrite"

// write is one conditional write of a blob. If an attempt lands and its reply is
// lost, the next attempt fails the condition. So each write puts a random stamp in
// the blob's metadata, by which it can recognise the blob as its own. Comparing
// content would not do: two writers of equal bytes would both think that they had won.
type write struct {
	store      *store
	verb, name string
	blob       *blockblob.Client
	stamp      string
}

func (s *store) newWrite(verb, name string) write {
	return write{store: s, verb: verb, name: name, blob: s.blob(name), stamp: rand.Text()}
}

func (w *write) call() *remote.Call { return w.store.requests.Call(w.verb, w.name) }

func (w *write) metadata() map[string]*string { return map[string]*string{stampKey: &w.stamp} }

// put writes the whole blob in one request, if its version is old.
func (w *write) put(ctx context.Context, c *remote.Call, data []byte, old tier.Version) (tier.Version, error) {
	opts := blockblob.UploadOptions{
		AccessConditions:        ifVersion(old),
		TransactionalValidation: checksum(data),
		Metadata:                w.metadata(),
		Tier:                    w.store.tierToWrite(),
		Tags:                    w.store.opts.Tags,
		CPKScopeInfo:            w.store.scope,
	}
	var resp blockblob.UploadResponse
	err := c.Do(ctx, func(ctx context.Context) error {
		return remote.WithPayload(ctx, func(body *remote.Payload) (err error) {
			resp, err = w.blob.Upload(ctx, body, &opts)
			return err
		}, data)
	})
	if err == nil {
		w.store.account.versioning.see(resp.VersionID != nil)
	}
	return tier.Version(deref(resp.ETag)), err
}

// landed returns the blob's version, and whether w wrote it.
func (w *write) landed(ctx context.Context) (tier.Version, bool, error) {
	props, err := w.store.properties(ctx, w.verb, w.name)
	return tier.Version(deref(props.ETag)), lookup(props.Metadata, stampKey) == w.stamp, err
}

func (s *store) properties(ctx context.Context, verb, name string) (props blob.GetPropertiesResponse, err error) {
	err = s.requests.Call(verb, name).Do(ctx, func(ctx context.Context) (err error) {
		props, err = s.blob(name).GetProperties(ctx, nil)
		return err
	})
	return props, err
}

// ifVersion requires a blob of version v, or no blob if v is zero.
func ifVersion(v tier.Version) *blob.AccessConditions {
	cond := blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(v))}
	if v == "" {
		cond = blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	}
	return &blob.AccessConditions{ModifiedAccessConditions: &cond}
}

// lookup reads metadata, whose keys come back in any letter case.
func lookup(metadata map[string]*string, key string) string {
	for k, v := range metadata {
		if strings.EqualFold(k, key) {
			return deref(v)
		}
	}
	return ""
}

// isFolder reports whether a blob only stands for a directory.
func isFolder(metadata map[string]*string) bool {
	return strings.EqualFold(lookup(metadata, "hdi_isfolder"), "true")
}

func deref[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
