package s3

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// finish waits for the parts, and completes the upload unless one failed or abort is set. An
// upload that fails is left, with the parts that were on their way, for the next attempt to use.
// Once the object exists, no upload of its name is of any use, and they are aborted.
func (u *upload) finish(ctx context.Context, abort error) error {
	err := u.workers.Wait()
	if abort != nil && (err == nil || !errors.Is(abort, context.Canceled)) {
		return abort
	}
	mayHaveLanded, unused := false, u.others
	if err == nil {
		c := u.call()
		err = u.complete(ctx, c)
		mayHaveLanded = c.Repeated() || isUnconfirmed(err)
	}
	if err != nil {
		err = u.explain(ctx, err, mayHaveLanded)
		unused = append(unused, u.id)
	}
	if err == nil || errors.Is(err, tier.ErrExists) {
		u.store.spoiled.Delete(*u.store.key(u.name))
		for _, id := range unused {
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
	return c.MayBeSlow().Takes(time.Duration(u.sum.size)*(time.Second/slowestCopy)).Do(ctx, func(ctx context.Context) error {
		out, err := u.store.client.CompleteMultipartUpload(ctx, in, attempt(ctx))
		switch {
		case err != nil:
			f := u.store.classify(ctx, err)
			f.Passing = f.Passing && !isLost(f)
			return f
		case out.ETag == nil:
			return errors.New("the reply ended before it gave a result")
		case aws.ToString(out.ChecksumCRC64NVME) != *in.ChecksumCRC64NVME:
			return &remote.Failure{Code: unconfirmed, Detail: "the server reported success, and gave no proof that it has stored the upload"}
		}
		return nil
	})
}

// unconfirmed is the code of a success that does not give the upload's CRC. Some servers know no
// CRCs. But versitygw also answers so for an upload that is gone, if any object has the name.
const unconfirmed = "Unconfirmed"

func isUnconfirmed(err error) bool {
	_, code := remote.ReplyOf(err)
	return code == unconfirmed
}

// isLost reports whether err means that an upload can never be completed. That includes a 409,
// after which S3 wants a new upload with every part sent again.
func isLost(err error) bool {
	status, code := remote.ReplyOf(err)
	return status == http.StatusConflict || status == http.StatusPreconditionFailed ||
		code == "NoSuchUpload" || code == "InvalidPart" || code == "ConditionalRequestConflict"
}

// explain finds out what became of an upload that is not known to have succeeded. It returns nil if
// the object is its own.
func (u *upload) explain(ctx context.Context, failure error, mayHaveLanded bool) error {
	if !isLost(failure) && !isUnconfirmed(failure) {
		return failure
	}
	u.store.spoiled.Store(*u.store.key(u.name), true)
	switch now, err := u.store.head(ctx, "create", u.name, types.ChecksumModeEnabled); {
	case err != nil:
		return err
	case now == nil:
		return remote.WithKind(failure, fault.ErrUploadLost, "")
	case mayHaveLanded && u.made(now):
		return nil
	}
	return u.errExists()
}

// made goes by an object's content, since the writer who begins an upload need not be the one who
// completes it. Two writers of equal bytes may then both succeed, which does no harm to a shard:
// only small objects are created in order to win a race. On a server without CRCs no upload is taken up
// by another, so the stamp will do.
func (u *upload) made(object *sdk.HeadObjectOutput) bool {
	if object.ChecksumCRC64NVME == nil {
		return object.Metadata[stampKey] == u.stamp && aws.ToInt64(object.ContentLength) == u.sum.size
	}
	return u.sum.matches(object.ContentLength, object.ChecksumCRC64NVME)
}
