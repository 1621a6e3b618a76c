package s3

import (
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/cairnckpt/cairn/internal/driver/remote"
)

// The errors in this file quote no part of their input, which could be a secret in the wrong place.

const keysGoElsewhere = "keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in a profile"

// bucketName is wider than Amazon's rule for new buckets, as old buckets and other servers are.
var bucketName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{1,254}$`)

// location is a parsed store URL.
type location struct {
	bucket, prefix            string
	endpoint, profile, region string // empty where the URL leaves it to the configuration
	virtualHosts              bool   // The bucket goes in the host name, even with an endpoint.
}

// parseLocation takes the prefix as it stands, with no percent-decoding, as the AWS tools do.
func parseLocation(raw string) (loc location, err error) {
	raw, query, _ := strings.Cut(remote.Unquote(raw), "?")
	scheme, rest, _ := strings.Cut(raw, "://")
	if !strings.EqualFold(scheme, "s3") && !strings.EqualFold(scheme, "s3a") {
		return loc, errors.New("malformed URL: want s3://BUCKET/PREFIX")
	}
	loc.bucket, loc.prefix, _ = strings.Cut(rest, "/")
	if err := checkBucket(loc.bucket); err != nil {
		return loc, err
	}

	errParameters := errors.New("a URL takes the parameters endpoint, profile, region and path_style, each once and with a value; " + keysGoElsewhere)
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return loc, errParameters
	}
	pathStyle := "true"
	known := map[string]*string{"endpoint": &loc.endpoint, "profile": &loc.profile, "region": &loc.region, "path_style": &pathStyle}
	for name, values := range parameters {
		if known[name] == nil || len(values) != 1 || values[0] == "" {
			return loc, errParameters
		}
		*known[name] = values[0]
	}
	inPath, err := strconv.ParseBool(pathStyle)
	if err != nil {
		return loc, errors.New("path_style must be true or false")
	}
	loc.virtualHosts = !inPath
	return loc, nil
}

func checkBucket(name string) error {
	switch {
	case name == "":
		return errors.New("the bucket's name is missing: want s3://BUCKET/PREFIX")
	case strings.ContainsAny(name, ":@"):
		return errors.New("only the bucket's name comes after s3://; a server goes in AWS_ENDPOINT_URL, and " + keysGoElsewhere)
	case !bucketName.MatchString(name):
		return errors.New("a bucket's name has only letters, digits, dots and dashes")
	}
	return nil
}

func checkEndpoint(endpoint string) error {
	switch u, err := url.Parse(endpoint); {
	case endpoint == "":
	case strings.ContainsAny(endpoint, "@?#"):
		return errors.New("the endpoint must have no user, password or parameters; " + keysGoElsewhere)
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return errors.New("the endpoint (in AWS_ENDPOINT_URL, the profile or the URL) must look like https://HOST or http://HOST:PORT")
	}
	return nil
}
