package s3

import (
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/cairnckpt/cairn/internal/driver/remote"
)

// CreateContainer makes the store's bucket, in the client's region, and reports whether it was missing.
// It is for `cairn doctor`. A job never does this, so that a mistyped name cannot start a new run.
func (s *store) CreateContainer(ctx context.Context) (created bool, err error) {
	// In one region Amazon takes a request to create a bucket again, and resets its access lists.
	_, err = s.listPage(ctx, "", s.prefix, nil)
	if _, code := remote.ReplyOf(err); code != "NoSuchBucket" {
		return false, err
	}
	in := &sdk.CreateBucketInput{Bucket: &s.name}
	if region := s.client.Options().Region; region != defaultRegion { // Amazon refuses to be told of that one.
		in.CreateBucketConfiguration = &types.CreateBucketConfiguration{LocationConstraint: types.BucketLocationConstraint(region)}
	}
	_, err = request(ctx, s.requests.Call("create the bucket of", ""), s.client.CreateBucket, in)
	if _, code := remote.ReplyOf(err); code == "BucketAlreadyOwnedByYou" {
		return false, nil
	}
	return err == nil, err
}
