package s3

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/cairnckpt/cairn/internal/driver/remote"
)

// defaultRegion is what most other servers expect. Amazon answers it with the bucket's own region.
const defaultRegion = "us-east-1"

// connect returns a client for a location, and its transport unless the given configuration has one.
func connect(ctx context.Context, loc location, given *aws.Config, concurrency int) (client *sdk.Client, own *http.Transport, err error) {
	var cfg aws.Config
	var trust *tls.Config
	switch {
	case given == nil:
		cfg, trust, err = loadConfig(ctx, loc)
		loc = withProfile(ctx, loc, cfg)
	case loc.profile != "":
		err = errors.New("the URL names a profile, which cannot be used together with Options.Config")
	default:
		cfg = *given
	}
	if err != nil {
		return nil, nil, err
	}
	if cfg.HTTPClient == nil {
		own = remote.NewTransport(concurrency, trust)
		cfg.HTTPClient = noRedirects{own}
	}
	// Values are trimmed, since a file of variables that was saved on Windows ends each in a return.
	return sdk.NewFromConfig(cfg, func(o *sdk.Options) {
		o.Region = cmp.Or(loc.region, strings.TrimSpace(o.Region), defaultRegion)
		if endpoint := cmp.Or(loc.endpoint, strings.TrimSpace(aws.ToString(o.BaseEndpoint))); endpoint != "" {
			o.BaseEndpoint, o.UsePathStyle = &endpoint, !loc.virtualHosts
		}
	}), own, nil
}

// loadConfig reads the environment and the profiles. In place of the SDK's HTTP client it returns
// the certificates that AWS_CA_BUNDLE has put in that.
func loadConfig(ctx context.Context, loc location) (aws.Config, *tls.Config, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(loc.profile), config.WithRegion(loc.region),
		config.WithDefaultRegion(defaultRegion), config.WithLogger(logging.Nop{}))
	if err != nil {
		return cfg, nil, fmt.Errorf("read the AWS_* variables and the profiles: %s", redact(err.Error(), aws.Credentials{}))
	}
	var trust *tls.Config
	if loaded, ok := cfg.HTTPClient.(*awshttp.BuildableClient); ok {
		trust = &tls.Config{RootCAs: loaded.GetTransport().TLSClientConfig.RootCAs}
	}
	cfg.HTTPClient = nil
	return cfg, trust, nil
}

// withProfile fills in a location from the profile that it names. The SDK would prefer the
// variables, and so send a copy between two profiles' servers to the one in AWS_ENDPOINT_URL.
func withProfile(ctx context.Context, loc location, cfg aws.Config) location {
	for _, source := range cfg.ConfigSources {
		if profile, ok := source.(config.SharedConfig); ok && loc.profile != "" {
			forS3, _, _ := profile.GetServiceBaseEndpoint(ctx, sdk.ServiceID) // It never fails.
			loc.endpoint, loc.region = cmp.Or(loc.endpoint, forS3, profile.BaseEndpoint), cmp.Or(loc.region, profile.Region)
		}
	}
	return loc
}

// noRedirects is an HTTP client that follows none, since they would take a session token elsewhere.
type noRedirects struct{ *http.Transport }

func (c noRedirects) Do(req *http.Request) (*http.Response, error) { return c.RoundTrip(req) }
