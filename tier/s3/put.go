package s3

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/minio/crc64nvme"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// The keys of an object's metadata.
const (
	stampKey  = "cairnwrite"  // tells which write made it
	probedKey = "cairnprobed" // tells through which endpoint; in a record, that one had passed a probe
)

// write says where a whole object goes, and on what condition.
type write struct {
	call    *remote.Call
	name    string
	old     tier.Version // The object must have this version, or not exist if it is zero.
	ifUnmet error        // what it means if that is not so
	// lookFirst is for a server that takes any version to match an object that is missing. Each
	// attempt then makes sure that it is there, which leaves only the moment between two requests.
	lookFirst bool
}

// put writes the pieces as one object, in one request.
//
// If an attempt lands and its reply is lost, the next attempt fails the condition. So the object
// gets a random stamp in its metadata, by which put can recognise it as its own. Comparing
// content would not do: two writers of equal bytes would both think that they had won.
func (s *store) put(ctx context.Context, w write, pieces ...[]byte) (tier.Version, error) {
	var sum checksum
	sum.add(pieces...)
	stamp := rand.Text()
	in := sdk.PutObjectInput{
		Bucket: &s.name, Key: s.key(w.name), Metadata: map[string]string{stampKey: stamp, probedKey: s.endpointDigest()},
		ContentLength: &sum.size, ChecksumAlgorithm: types.ChecksumAlgorithmCrc64nvme, ChecksumCRC64NVME: sum.header(),
	}
	if w.old == "" {
		in.IfNoneMatch = new("*")
	} else {
		in.IfMatch = new(string(w.old))
	}
	var out *sdk.PutObjectOutput
	err := w.call.Do(ctx, func(ctx context.Context) error {
		if w.lookFirst {
			if _, err := s.client.HeadObject(ctx, &sdk.HeadObjectInput{Bucket: in.Bucket, Key: in.Key}, attempt(ctx)); err != nil {
				return err
			}
		}
		return remote.WithPayload(ctx, func(body *remote.Payload) (err error) {
			in.Body = body
			out, err = s.client.PutObject(ctx, &in, attempt(ctx), sending(body, sum.size))
			if err == nil && out.ETag == nil {
				return errNotS3("the reply lacks an ETag")
			}
			return err
		}, pieces...)
	})
	if err == nil {
		s.noticed.versioning.Store(new(out.VersionId != nil && *out.VersionId != "null"))
		return tier.Version(*out.ETag), nil
	}
	if !w.isUnmet(err) {
		return "", err
	}
	if w.call.Repeated() {
		switch now, err := s.head(ctx, "check", w.name, ""); {
		case err != nil:
			return "", err
		case now != nil && now.Metadata[stampKey] == stamp:
			return tier.Version(aws.ToString(now.ETag)), nil
		}
	}
	return "", fmt.Errorf("%s: %w", w.call, w.ifUnmet)
}

// isUnmet reports whether the server refused the write for its condition. For an object that
// should have a version and is missing, Amazon answers 404.
func (w write) isUnmet(err error) bool {
	status, code := remote.ReplyOf(err)
	return status == http.StatusPreconditionFailed || w.old != "" && status == http.StatusNotFound && code != "NoSuchBucket"
}

// checksum is the size and the CRC64NVME of some bytes.
type checksum struct {
	size int64
	crc  uint64
}

func (c *checksum) add(pieces ...[]byte) {
	for _, piece := range pieces {
		c.size, c.crc = c.size+int64(len(piece)), crc64nvme.Update(c.crc, piece)
	}
}

// header returns the CRC as requests and replies have it.
func (c checksum) header() *string {
	return new(base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, c.crc)))
}

// matches reports whether a reply gives this size and CRC.
func (c checksum) matches(size *int64, header *string) bool {
	return aws.ToInt64(size) == c.size && aws.ToString(header) == *c.header()
}
