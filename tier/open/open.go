// Package open turns a URL or a path into a [tier.Store].
//
// It links every driver. A program that needs only directories can import
// [github.com/cairnckpt/cairn/tier/dir] instead, and leave out the Azure and AWS SDKs.
package open

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/azure"
	"github.com/cairnckpt/cairn/tier/dir"
	"github.com/cairnckpt/cairn/tier/s3"
)

// Options holds the options of each driver. Only those of the driver that the
// location picks are used.
type Options struct {
	Dir   dir.Options
	Azure azure.Options
	S3    s3.Options
}

// URL returns the store at location, which is a path, a file:// URL, or one of
// the URLs that [azure.Open] and [s3.Open] take. Anything else that looks like a URL
// is an error, never a new directory.
func URL(ctx context.Context, location string) (tier.Store, error) {
	return With(ctx, location, Options{})
}

// With is like [URL], with options.
func With(ctx context.Context, location string, opts Options) (tier.Store, error) {
	path, err := localPath(location, runtime.GOOS == "windows")
	switch {
	case err != nil:
		return nil, err
	case path == "" && s3Scheme.MatchString(remote.Unquote(location)):
		return s3.Open(ctx, location, opts.S3)
	case path == "":
		return azure.Open(ctx, location, opts.Azure)
	}
	return dir.Open(filepath.FromSlash(path), opts.Dir)
}

const forms = "give a directory, https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX, az://CONTAINER/PREFIX or s3://BUCKET/PREFIX"

var (
	// A scheme has two letters or more: one is a Windows drive.
	schemePrefix = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+._-]+):[/\\]`)
	drivePrefix  = regexp.MustCompile(`^/[a-zA-Z]:(/|$)`)
	s3Scheme     = regexp.MustCompile(`(?i)^s3a?:`)
	// amazonAddress matches the web address or the ARN of a bucket.
	amazonAddress = regexp.MustCompile(`(?i)^(https?://[^/?]*\.(amazonaws|aws\.amazon)\.com(\.cn)?([/?:]|$)|arn:aws[a-z-]*:s3:)`)
	// nearURL matches a URL that has lost its slashes, its colon or its scheme. A directory may have such a name too.
	nearURL = regexp.MustCompile(`(?i)^((az|abfss?|wasbs?|https?|file|s3|gs)(:|//)|(localhost|\d+(\.\d+){3}|\[[0-9a-f:]+\]):\d+(/|$)|[^/]+:\d+/devstoreaccount1(/|$))`)
	// strayAzure matches a mangled URL, a SAS or a connection string.
	strayAzure = regexp.MustCompile(`(?i)^[^/]*\.(blob|dfs)\.(core|storage)\.|://|[?&]sig=|\b(AccountKey|AccountName|SharedAccessSignature|UseDevelopmentStorage|DefaultEndpointsProtocol)=`)
)

// localPath returns the directory that location names, or "" if it is an object
// store's URL. Its errors do not quote location, which may hold a secret.
func localPath(location string, windows bool) (string, error) {
	bare := strings.Trim(location, " \t\r\n\"'")
	if bare == "" {
		return "", errors.New("the store's location is empty: " + forms)
	}
	if _, err := os.Stat(location); err != nil && amazonAddress.MatchString(bare) {
		return "", errors.New("the store's location is a web address or an ARN at AWS: write it as s3://BUCKET/PREFIX")
	}
	match := schemePrefix.FindStringSubmatch(bare)
	if match == nil {
		if strayAzure.MatchString(bare) && !drivePrefix.MatchString("/"+bare) {
			return "", errors.New("the store's location looks like part of a URL or a connection string: " + forms)
		}
		if _, err := os.Stat(location); err != nil && nearURL.MatchString(bare) {
			return "", errors.New("the store's location looks like a mistyped URL: " + forms + ". For a new directory of that name, put ./ before it")
		}
		return location, nil
	}
	switch scheme := strings.ToLower(match[1]); scheme {
	case "https", "http", "az", "abfs", "abfss", "wasb", "wasbs", "s3", "s3a":
		return "", nil
	case "file":
		return filePath(bare, windows)
	default:
		return "", fmt.Errorf("no store driver for %.16s:// URLs: %s", scheme, forms)
	}
}

func filePath(location string, windows bool) (string, error) {
	u, err := url.Parse(location)
	switch {
	case err != nil || u.Path == "" || u.User != nil || strings.ContainsAny(location, "?#"):
		return "", errors.New("malformed file URL: want file:///absolute/path, with no parameters")
	case windows && drivePrefix.MatchString("/"+u.Host):
		return u.Host + u.Path, nil
	case u.Host != "" && u.Host != "localhost":
		return "", errors.New("a file URL cannot name a host: want file:///absolute/path, with three slashes")
	case windows && drivePrefix.MatchString(u.Path):
		return u.Path[1:], nil
	}
	return u.Path, nil
}
