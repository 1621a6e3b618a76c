package s3

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

func (s *store) Create(ctx context.Context, name string, parts iter.Seq2[tier.Part, error]) error {
	if err := tier.CheckName(name); err != nil {
		return err
	}
	if err := s.checkCreatable(ctx); err != nil {
		return err
	}
	u := s.newUpload(ctx, name)
	g := gatherer{least: leastSize, heads: s.heads}
	var abort error
	for p, err := range g.parts(ctx, parts) {
		if err == nil && p.whole {
			return u.putWhole(ctx, p)
		}
		if err == nil {
			err = u.admit(p)
		}
		if err != nil {
			p.release()
			abort = err
			break
		}
		u.send(p)
	}
	return u.finish(ctx, abort)
}

// upload assembles one immutable object from parts.
type upload struct {
	store   *store
	name    string
	stamp   string
	workers *errgroup.Group
	ctx     context.Context // of the workers; ends when one fails

	id     *string                // nil until the upload has begun
	staged map[int32]types.Part   // what an earlier attempt left in it
	others []*string              // the ids of the other unfinished uploads of the name
	parts  []*types.CompletedPart // in order; a part's is filled in by its worker
	sum    checksum               // of all parts so far
}

func (s *store) newUpload(ctx context.Context, name string) *upload {
	u := &upload{store: s, name: name, stamp: rand.Text()}
	u.workers, u.ctx = errgroup.WithContext(ctx)
	u.workers.SetLimit(s.requests.Concurrency)
	return u
}

func (u *upload) call() *remote.Call { return u.store.requests.Call("create", u.name) }

func (u *upload) errExists() error { return fmt.Errorf("%s: %w", u.call(), tier.ErrExists) }

// putWhole creates the object from one part, and releases that.
func (u *upload) putWhole(ctx context.Context, p part) error {
	defer p.release()
	err := u.checkLimits(p)
	_ = u.workers.Wait() // There are none. This frees their context.
	if err == nil {
		w := write{call: u.call().Through(u.store.requests.Uploads, p.size()), name: u.name, ifUnmet: tier.ErrExists}
		_, err = u.store.put(ctx, w, p.pieces()...)
	}
	return err
}

func (u *upload) checkLimits(p part) error {
	switch {
	case p.size() > maxPartSize:
		return fmt.Errorf("%s: a part of %d bytes is above S3's limit of 5 GiB", u.call(), p.size())
	case p.number > maxParts:
		return fmt.Errorf("%s: more than S3's limit of 10,000 parts an object; spread the state over more ranks", u.call())
	}
	return nil
}

// admit says why the upload cannot take another part, if it cannot. The first part begins it.
func (u *upload) admit(p part) error {
	if u.ctx.Err() != nil {
		return u.call().Interrupted(u.ctx)
	}
	if err := u.checkLimits(p); err != nil || u.id != nil {
		return err
	}
	switch existing, err := u.store.head(u.ctx, "create", u.name, ""); {
	case err != nil:
		return err
	case existing != nil:
		return u.errExists()
	}
	if err := u.resume(p); err != nil || u.id != nil {
		return err
	}
	return u.begin()
}

func (u *upload) begin() error {
	out, err := request(u.ctx, u.call(), u.store.client.CreateMultipartUpload, &sdk.CreateMultipartUploadInput{
		Bucket: &u.store.name, Key: u.store.key(u.name), Metadata: map[string]string{stampKey: u.stamp},
		ChecksumAlgorithm: types.ChecksumAlgorithmCrc64nvme, ChecksumType: types.ChecksumTypeFullObject,
	})
	if err == nil {
		u.id = out.UploadId
	}
	return err
}

// send uploads a part in the background, unless it is staged already, and releases it.
func (u *upload) send(p part) {
	u.sum.add(p.pieces()...)
	done := &types.CompletedPart{PartNumber: &p.number}
	u.parts = append(u.parts, done)
	u.workers.Go(func() error {
		defer p.release()
		var sum checksum
		sum.add(p.pieces()...)
		done.ChecksumCRC64NVME = sum.header()
		if staged := u.staged[p.number]; sum.matches(staged.Size, staged.ChecksumCRC64NVME) {
			done.ETag = staged.ETag
			return nil
		}
		return u.call().Through(u.store.requests.Uploads, sum.size).Do(u.ctx, func(ctx context.Context) error {
			return remote.WithPayload(ctx, func(body *remote.Payload) error {
				out, err := u.store.client.UploadPart(ctx, &sdk.UploadPartInput{
					Bucket: &u.store.name, Key: u.store.key(u.name), UploadId: u.id, PartNumber: &p.number, Body: body,
					ContentLength: &sum.size, ChecksumAlgorithm: types.ChecksumAlgorithmCrc64nvme, ChecksumCRC64NVME: done.ChecksumCRC64NVME,
				}, attempt(ctx), sending(body, sum.size))
				if err == nil {
					done.ETag = out.ETag
				}
				return err
			}, p.pieces()...)
		})
	})
}
