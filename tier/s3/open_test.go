package s3

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// recorder is an HTTP client that sends nothing, and keeps the URL that it was asked for.
type recorder struct{ url *string }

func (r recorder) Do(req *http.Request) (*http.Response, error) {
	*r.url = req.URL.Scheme + "://" + req.URL.Host + req.URL.EscapedPath()
	return nil, &remote.Failure{Detail: "recorded"}
}

func TestURLs(t *testing.T) {
	for url, want := range map[string][2]string{
		"s3://ckpt":                                        {"s3://ckpt", "https://ckpt.s3.us-east-1.amazonaws.com/a"},
		"\ufeff 'S3A://ckpt/x/y/'\r\n":                     {"s3://ckpt/x/y", "https://ckpt.s3.us-east-1.amazonaws.com/x/y/a"},
		"s3://ckpt/lr=1e-3 #2%20?region=eu-west-1":         {"s3://ckpt/lr=1e-3 #2%20", "https://ckpt.s3.eu-west-1.amazonaws.com/lr%3D1e-3%20%232%2520/a"},
		"s3://ckpt/x?endpoint=http://host:9000/":           {"s3://ckpt/x?endpoint=http://host:9000", "http://host:9000/ckpt/x/a"},
		"s3://ckpt?endpoint=https://host&path_style=false": {"s3://ckpt?endpoint=https://host", "https://ckpt.host/a"},
	} {
		var asked string
		store, err := Open(t.Context(), url, Options{Config: &aws.Config{HTTPClient: recorder{&asked}}})
		if err != nil {
			t.Fatal(err)
		}
		_, err = read(t.Context(), store, "a")
		if got := [2]string{store.String(), asked}; got != want {
			t.Errorf("%q gives %q, %v; want %q", url, got, err, want)
		}
	}
}

func TestBadURLs(t *testing.T) {
	for url, says := range map[string]string{
		"s3:/ckpt":                                   "malformed",
		"s3:///run":                                  "name is missing",
		"s3://minio:9000/ckpt":                       "AWS_ENDPOINT_URL",
		"s3://id:SECRET/SECRET@ckpt/run":             "AWS_SECRET_ACCESS_KEY",
		"s3://my ckpt":                               "only letters",
		"s3://ckpt/a//b":                             "prefix",
		"s3://ckpt/../b":                             "prefix",
		"s3://ckpt?secret_key=SECRET":                "takes the parameters",
		"s3://ckpt?endpoint=":                        "with a value",
		"s3://ckpt?endpoint=minio:9000":              "https://HOST",
		"s3://ckpt?endpoint=https://id:SECRET@minio": "no user",
		"s3://ckpt?path_style=maybe":                 "true or false",
		"s3://ckpt?profile=other":                    "Options.Config",
	} {
		_, err := Open(t.Context(), url, Options{Config: &aws.Config{HTTPClient: offline{t}}})
		if wantErr(t, err, nil, says); strings.Contains(err.Error(), "SECRET/") || strings.Contains(err.Error(), "SECRET@") || strings.Contains(err.Error(), "=SECRET") {
			t.Errorf("a secret is in %v", err)
		}
	}
}

// fromEnvironment gives a test the variables of the site's server, and a file of profiles. Every
// test has keys in one or the other, so that no search for credentials goes beyond those.
func fromEnvironment(test func(s *site, profiles func(string), try func(query string) error)) func(*site) {
	return func(s *site) {
		s.server.Isolate(s.T)
		profiles := func(text string) {
			path := filepath.Join(s.TempDir(), "config")
			s.ok(os.WriteFile(path, []byte(text), 0o600))
			s.Setenv("AWS_CONFIG_FILE", path)
		}
		test(s, profiles, func(query string) error {
			store, err := Open(s.Context(), "s3://"+s.bucket+"/run"+query, Options{RetryFor: 5 * time.Second})
			if err == nil {
				_, err = store.(tier.Clock).Now(s.Context())
				err = errors.Join(err, store.Close())
			}
			return err
		})
	}
}

func TestEnvironment(t *testing.T) {
	onOneServer(t, map[string]func(*site){
		"variables, also from a file that was saved on Windows": fromEnvironment(func(s *site, _ func(string), try func(string) error) {
			s.ok(try(""))
			s.Setenv("AWS_REGION", "us-east-1")
			for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL", "AWS_REGION"} {
				s.Setenv(name, os.Getenv(name)+"\r")
			}
			s.ok(try(""))
			s.Setenv("AWS_ENDPOINT_URL_S3", s.Endpoint)
			s.ok(try(""))
			s.ok(try("?endpoint=" + s.server.Endpoint))
			s.wantCount("list", 1)
		}),
		"a region that is no name fails at once": fromEnvironment(func(s *site, _ func(string), try func(string) error) {
			s.fails(try("?region=us+east"), tier.ErrUnusable, "region")
		}),
		"a profile": fromEnvironment(func(s *site, profiles func(string), try func(string) error) {
			profiles(fmt.Sprintf("[profile lab]\naws_access_key_id = %s\naws_secret_access_key = %s\nendpoint_url = %s\n", s.server.KeyID, s.server.Secret, s.server.Endpoint))
			s.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
			s.fails(try(""), tier.ErrDenied, "AWS_SECRET_ACCESS_KEY")
			s.Setenv("AWS_ENDPOINT_URL", s.Endpoint)
			s.ok(try("?profile=lab"))
			s.wantCount("list", 0)
			s.ok(os.Unsetenv("AWS_ENDPOINT_URL"))
			s.fails(try("?profile=lba"), nil, "lba")
			s.Setenv("AWS_PROFILE", "lab")
			s.ok(errors.Join(os.Unsetenv("AWS_SECRET_ACCESS_KEY"), try("")))
		}),
		"the output of a credential_process is not shown": fromEnvironment(func(s *site, profiles func(string), try func(string) error) {
			if runtime.GOOS == "windows" {
				s.Skip("it needs a shell")
			}
			profiles("[profile lab]\ncredential_process = echo the-secret-key\n")
			err := try("?profile=lab")
			if s.fails(err, tier.ErrDenied, "process output"); strings.Contains(err.Error(), "the-secret-key") {
				s.Errorf("a secret is in %v", err)
			}
		}),
		"a private certificate authority": fromEnvironment(func(s *site, _ func(string), try func(string) error) {
			front := httptest.NewTLSServer(s.Proxy)
			defer front.Close()
			s.fails(try("?endpoint="+front.URL), tier.ErrUnusable, "AWS_CA_BUNDLE")
			bundle := filepath.Join(s.TempDir(), "ca.pem")
			s.ok(os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
			s.Setenv("AWS_CA_BUNDLE", bundle)
			s.ok(try("?endpoint=" + front.URL))
		}),
	})
}
