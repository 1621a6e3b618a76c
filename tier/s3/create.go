package s3

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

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
	workers *errgroup.Group
	ctx     context.Context // of the workers; ends when one fails

	id     *string                // nil until the upload has begun
	staged map[int32]types.Part   // what an earlier attempt left in it
	others []*string              // the ids of the other unfinished uploads of the name
	parts  []*types.CompletedPart // in order; a part's is filled in by its worker
	sum    checksum               // of all parts so far
}

func (s *store) newUpload(ctx context.Context, name string) *upload {
	u := &upload{store: s, name: name}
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
		Bucket: &u.store.name, Key: u.store.key(u.name),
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

// finish waits for the parts, and completes the upload unless one failed or abort is set. An
// upload that fails is left, with the parts that were on their way, for the next attempt to use.
// Once the object exists, no upload of its name is of any use, and they are aborted.
func (u *upload) finish(ctx context.Context, abort error) error {
	err := u.workers.Wait()
	if abort != nil && (err == nil || !errors.Is(abort, context.Canceled)) {
		return abort
	}
	completion := u.call()
	if err == nil {
		err = u.complete(ctx, completion)
	}
	if err != nil {
		err = u.explain(ctx, err, completion.Repeated())
		u.others = append(u.others, u.id)
	}
	if err == nil || errors.Is(err, tier.ErrExists) {
		u.store.spoiled.Delete(*u.store.key(u.name))
		for _, id := range u.others {
			_ = u.store.abort(ctx, u.name, id) // If it stays, it is collected with the object.
		}
	}
	return err
}

// complete names each part by its ETag, and the whole by its CRC. So it fails if another writer
// has replaced a part.
func (u *upload) complete(ctx context.Context, c *remote.Call) error {
	in := &sdk.CompleteMultipartUploadInput{
		Bucket: &u.store.name, Key: u.store.key(u.name), UploadId: u.id, IfNoneMatch: new("*"), MultipartUpload: &types.CompletedMultipartUpload{},
		ChecksumType: types.ChecksumTypeFullObject, ChecksumCRC64NVME: u.sum.header(), MpuObjectSize: &u.sum.size,
	}
	for _, p := range u.parts {
		in.MultipartUpload.Parts = append(in.MultipartUpload.Parts, *p)
	}
	const slowestCopy = 50 << 20 // bytes a second, for a server that joins the parts in silence
	stall := u.store.requests.StallTimeout + time.Duration(u.sum.size/slowestCopy)*time.Second
	return c.Allow(stall).MayBeSlow().Do(ctx, func(ctx context.Context) error {
		out, err := u.store.client.CompleteMultipartUpload(ctx, in, attempt(ctx))
		switch {
		case err != nil:
			f := u.store.classify(ctx, err)
			f.Passing = f.Passing && !isLost(f)
			return f
		case out.ETag == nil:
			return errors.New("the reply ended before it gave a result")
		case out.ChecksumCRC64NVME != nil && *out.ChecksumCRC64NVME != *in.ChecksumCRC64NVME:
			return &remote.Failure{Status: http.StatusConflict, Detail: "the upload was completed with other contents"}
		}
		return nil
	})
}

// isLost reports whether err means that an upload can never be completed. That includes a 409,
// after which S3 wants a new upload with every part sent again.
func isLost(err error) bool {
	status, code := remote.ReplyOf(err)
	return status == http.StatusConflict || status == http.StatusPreconditionFailed ||
		code == "NoSuchUpload" || code == "InvalidPart" || code == "ConditionalRequestConflict"
}

// explain finds out what became of an upload that failed. It returns nil if the object is there
// with these contents, and an attempt to complete it may have landed with its reply lost. A stamp
// could not tell that, since the writer who begins an upload need not be the one who completes it.
func (u *upload) explain(ctx context.Context, failure error, mayHaveLanded bool) error {
	if !isLost(failure) {
		return failure
	}
	u.store.spoiled.Store(*u.store.key(u.name), true)
	switch now, err := u.store.head(ctx, "create", u.name, types.ChecksumModeEnabled); {
	case err != nil:
		return err
	case now == nil:
		return remote.WithKind(failure, nil, "the upload must be made again")
	case mayHaveLanded && u.sum.matches(now.ContentLength, now.ChecksumCRC64NVME):
		return nil
	}
	return u.errExists()
}
