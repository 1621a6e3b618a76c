package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier"
)

// site is a bucket of its own, a proxy before it, and a store that goes through the proxy.
type site struct {
	*testing.T
	*s3server.Proxy
	server *s3server.Server
	bucket string
	prefix string // of its own too, since MinIO lists the uploads of all buckets together
	store  *store
}

// onOneServer runs each test at a new site, and spares them the start of a server each.
func onOneServer(t *testing.T, tests map[string]func(*site)) {
	server := s3server.Start(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s := &site{T: t, Proxy: server.Proxy(t), server: server, bucket: server.Bucket(t), prefix: fmt.Sprint(rand.Uint64(), "/")}
			s.store = s.open(Options{})
			_, err := s.store.traits(t.Context())
			s.ok(err)
			s.heal()
			test(s)
		})
	}
}

// open returns another store in the same place, as another process would have.
func (s *site) open(opts Options) *store {
	s.Helper()
	if opts.Config == nil {
		opts.Config = s.Config()
	}
	opened, err := open(s.Context(), "s3://"+s.bucket+"/"+s.prefix, opts)
	s.ok(err)
	s.Cleanup(func() { s.ok(opened.Close()) })
	return opened
}

func (s *site) heal() { s.Inject((*s3server.Exchange).Forward) }

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// fails wants an error that says some things, and is of the given kind unless that is nil.
func (s *site) fails(err, kind error, says ...string) {
	s.Helper()
	wantErr(s.T, err, kind, says...)
}

func wantErr(t *testing.T, err, kind error, says ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(err.Error(), text) }) {
		t.Fatalf("got error %v, want one of kind %v that says %q", err, kind, says)
	}
}

func (s *site) wantCount(op s3server.Op, want int) {
	s.Helper()
	if got := s.Count(op); got != want {
		s.Errorf("%d requests to %s, want %d", got, op, want)
	}
}

func read(ctx context.Context, from tier.Store, name string) ([]byte, error) {
	r, err := from.Read(ctx, name, 0, -1)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}

func (s *site) wantObject(name string, want []byte) {
	s.Helper()
	got, err := read(s.Context(), s.store, name)
	s.ok(err)
	if !bytes.Equal(got, want) {
		s.Fatalf("%s holds %d bytes that differ from the %d wanted", name, len(got), len(want))
	}
}

func (s *site) list(from tier.Store, dir string) (names []string) {
	s.Helper()
	for info, err := range from.List(s.Context(), dir) {
		s.ok(err)
		names = append(names, info.Name)
	}
	slices.Sort(names)
	return names
}

// wantStored checks all that the server itself has in the bucket. An unfinished upload ends in a star.
func (s *site) wantStored(want ...string) {
	s.Helper()
	objects, err := s.server.Client().ListObjectsV2(s.Context(), &sdk.ListObjectsV2Input{Bucket: &s.bucket})
	s.ok(err)
	uploads, err := s.server.Client().ListMultipartUploads(s.Context(), &sdk.ListMultipartUploadsInput{Bucket: &s.bucket})
	s.ok(err)
	var got []string
	for _, o := range objects.Contents {
		got = append(got, strings.TrimPrefix(aws.ToString(o.Key), s.prefix))
	}
	for _, u := range uploads.Uploads {
		if name, ours := strings.CutPrefix(aws.ToString(u.Key), s.prefix); ours {
			got = append(got, name+"*")
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.Errorf("the bucket has %q, want %q", got, want)
	}
}

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// large returns the bytes of an upload of three parts.
func large(seed byte) []byte { return noise(seed, 2*minPartSize+100) }

var errProducer = errors.New("the producer broke")

// inParts yields data in parts of S3's least size, and then the error, if there is one.
func inParts(data []byte, then error) iter.Seq2[tier.Part, error] {
	return func(yield func(tier.Part, error) bool) {
		for piece := range slices.Chunk(data, minPartSize) {
			if !yield(tier.Part{Data: piece}, nil) {
				return
			}
		}
		if then != nil {
			yield(tier.Part{}, then)
		}
	}
}

// abandon leaves an unfinished upload that has the first two parts of data.
func (s *site) abandon(name string, data []byte) {
	s.Helper()
	s.fails(s.store.Create(s.Context(), name, inParts(data[:2*minPartSize], errProducer)), errProducer)
}
