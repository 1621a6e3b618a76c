// Package s3server runs a real S3 server for a test or a benchmark: MinIO, or versitygw. Neither was
// written for Cairn. For the faults and the features that they lack, it has a [Proxy].
//
// scripts/install-minio.sh installs MinIO, and scripts/rigs/versitygw.sh runs the tests on versitygw.
package s3server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Region is the one that the servers are in.
const Region = "us-east-1"

// Server is a running server.
type Server struct {
	Endpoint      string // http://127.0.0.1:PORT
	KeyID, Secret string // new for each server
	data          string
	cmd           *exec.Cmd
	ended         chan struct{}
}

// Program returns the server's executable, which $CAIRN_S3_SERVER names, or "".
func Program() string { return os.Getenv("CAIRN_S3_SERVER") }

// Start runs a server until the test ends. Without a [Program] it skips the test, or fails it if
// $CI is true.
func Start(t testing.TB) *Server {
	t.Helper()
	if Program() == "" {
		const why = "the S3 tests were left out: CAIRN_S3_SERVER does not name a minio or versitygw executable"
		if os.Getenv("CI") == "true" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	s, err := Run(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Run starts a server on a free loopback port, with its files in an empty directory.
func Run(ctx context.Context, dir string) (s *Server, err error) {
	for range 3 { // Another process may take the port first.
		if s, err = run(ctx, dir); err == nil {
			break
		}
	}
	return s, err
}

func run(ctx context.Context, dir string) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address, data := listener.Addr().String(), filepath.Join(dir, "data")
	if err := errors.Join(listener.Close(), os.MkdirAll(data, 0o700)); err != nil {
		return nil, err
	}
	s := &Server{Endpoint: "http://" + address, KeyID: rand.Text()[:20], Secret: rand.Text(), data: data, ended: make(chan struct{})}
	s.cmd = exec.Command(Program(), "server", "--address", address, "--certs-dir", filepath.Join(dir, "certs"), "--quiet", data)
	if strings.Contains(filepath.Base(Program()), "versitygw") {
		s.cmd = exec.Command(Program(), "--port", address, "--keep-alive", "--quiet", "posix", data)
	}
	s.cmd.Env = []string{
		"HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true", "ROOT_ACCESS_KEY=" + s.KeyID, "ROOT_SECRET_KEY=" + s.Secret,
		"MINIO_ROOT_USER=" + s.KeyID, "MINIO_ROOT_PASSWORD=" + s.Secret, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
	}
	var output strings.Builder
	s.cmd.Stdout, s.cmd.Stderr = &output, &output
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = s.cmd.Wait()
		close(s.ended)
	}()
	if err := s.await(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("start %s: %w\n%s", Program(), err, &output)
	}
	return s, nil
}

func (s *Server) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		_, err := s.Client().ListBuckets(ctx, &s3.ListBucketsInput{})
		if err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-s.ended:
			return err
		case <-ctx.Done():
			return err
		}
	}
}

// Close ends the server.
func (s *Server) Close() {
	_ = s.cmd.Process.Kill()
	<-s.ended
}

// EmptyTrash frees the room of deleted objects, which MinIO would keep for some minutes.
func (s *Server) EmptyTrash() {
	trash, _ := filepath.Glob(filepath.Join(s.data, ".minio.sys", "tmp", ".trash", "*"))
	for _, path := range trash {
		_ = os.RemoveAll(path) // The server may be removing it too.
	}
}

// Config returns static credentials and the endpoint, so that nothing looks for others.
func (s *Server) Config() *aws.Config {
	return &aws.Config{Region: Region, BaseEndpoint: new(s.Endpoint), Credentials: credentials.NewStaticCredentialsProvider(s.KeyID, s.Secret, "")}
}

// Client returns a plain client of the SDK's, with which a test sees what is really stored.
func (s *Server) Client() *s3.Client {
	return s3.NewFromConfig(*s.Config(), func(o *s3.Options) {
		o.UsePathStyle, o.Retryer = true, aws.NopRetryer{}
		o.HTTPClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	})
}

// NewBucket creates an empty bucket and returns its name.
func (s *Server) NewBucket(ctx context.Context) (string, error) {
	name := strings.ToLower(rand.Text())
	_, err := s.Client().CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name})
	return name, err
}

// Bucket is [Server.NewBucket] for a test.
func (s *Server) Bucket(t testing.TB) string {
	t.Helper()
	name, err := s.NewBucket(t.Context())
	if err != nil {
		t.Fatalf("creating a bucket: %v", err)
	}
	return name
}

// Environ returns the variables with which a process uses the server. The keys end the search for
// credentials at its first step. In case they are overruled, the metadata service is turned off too.
func (s *Server) Environ() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + s.KeyID, "AWS_SECRET_ACCESS_KEY=" + s.Secret, "AWS_ENDPOINT_URL=" + s.Endpoint,
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_EC2_METADATA_DISABLED=true",
	}
}

// Setenv gives this process [Server.Environ], and no other AWS variable, until restore is called.
func (s *Server) Setenv() (restore func()) {
	before := replaceVariables(s.Environ())
	return func() { replaceVariables(before) }
}

// Isolate is [Server.Setenv] until a test ends. That test must not be parallel.
func (s *Server) Isolate(t testing.TB) { t.Cleanup(s.Setenv()) }

// replaceVariables sets the given variables in place of all AWS ones, and returns those.
func replaceVariables(with []string) (removed []string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			removed = append(removed, variable)
			_ = os.Unsetenv(name)
		}
	}
	for _, variable := range with {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
	return removed
}
