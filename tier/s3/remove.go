package s3

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// maxBatch is the most keys that one request may delete.
const maxBatch = 1000

// Remove sends one batch after another, since each counts as all its keys against the rate that
// S3 allows. It stops if a whole batch fails, as the others would too.
func (s *store) Remove(ctx context.Context, names ...string) error {
	var errs []error
	var valid []string
	for _, name := range names {
		if err := tier.CheckName(name); err != nil {
			errs = append(errs, err)
		} else {
			valid = append(valid, name)
		}
	}
	slices.Sort(valid)
	for batch := range slices.Chunk(slices.Compact(valid), maxBatch) {
		refusals, err := s.removeBatch(ctx, batch)
		errs = append(append(errs, refusals...), err)
		if err != nil {
			break
		}
	}
	return errors.Join(errs...)
}

// removeBatch returns the errors of the names that the server will not delete, and then that of the
// request. A batch can succeed with some of its keys failed, and those are asked for again.
func (s *store) removeBatch(ctx context.Context, names []string) (refusals []error, err error) {
	var left []types.ObjectIdentifier
	for _, name := range names {
		left = append(left, types.ObjectIdentifier{Key: s.key(name)})
	}
	subject := names[0]
	if len(names) > 1 {
		subject = path.Join(path.Dir(subject), "...")
	}
	err = s.requests.Call("remove", subject).MayBeSlow().Do(ctx, func(ctx context.Context) error {
		in := &sdk.DeleteObjectsInput{Bucket: &s.name, Delete: &types.Delete{Objects: left, Quiet: new(true)}}
		out, err := s.client.DeleteObjects(ctx, in, attempt(ctx), withMD5)
		if err != nil {
			return err
		}
		left = nil
		for _, e := range out.Errors {
			switch f := keyFailure(e, signingOf(ctx)); {
			case f == nil:
			case f.Passing:
				left, err = append(left, types.ObjectIdentifier{Key: e.Key}), f
			default:
				name := strings.TrimPrefix(aws.ToString(e.Key), s.prefix)
				refusals = append(refusals, s.requests.Call("remove", name).Fail(f))
			}
		}
		return err
	})
	return refusals, err
}

// keyFailure says what the error of one key in a batch means. It is nil if nothing is to be deleted.
func keyFailure(e types.Error, with signing) *remote.Failure {
	f := &remote.Failure{Code: aws.ToString(e.Code)}
	f.Detail = redact(fmt.Sprintf("%s (%s)", f.Code, aws.ToString(e.Message)), with.keys)
	switch f.Code {
	case "NoSuchKey", "DirectoryNotEmpty":
		return nil
	case "AccessDenied":
		f.Kind, f.Detail = tier.ErrDenied, f.Detail+"; "+tried(with.keys)
	case "InternalError", "SlowDown", "ServiceUnavailable", "OperationAborted":
		f.Passing = true
	}
	return f
}

// withMD5 adds the checksum that older servers want on a batch, in which the SDK sends only a CRC.
func withMD5(o *sdk.Options) {
	o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
}
