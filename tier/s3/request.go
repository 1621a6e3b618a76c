package s3

import (
	"context"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/driver/remote"
)

// signing is what one attempt is signed with. The attempt's context has it.
type signing struct {
	keys   aws.Credentials // zero if requests go unsigned
	region string
}

type signingKey struct{}

func signingOf(ctx context.Context) signing {
	with, _ := ctx.Value(signingKey{}).(signing)
	return with
}

// signIn returns the context of one attempt. Left to the SDK, fetching credentials would count as
// a stall of the request, and its failure could not be told from one of the store.
func (s *store) signIn(ctx context.Context) (context.Context, error) {
	opts := s.client.Options()
	with := signing{region: opts.Region}
	if learnt := s.region.Load(); learnt != nil {
		with.region = *learnt
	}
	if opts.Credentials != nil {
		limited, cancel := context.WithTimeout(ctx, s.requests.RetryFor)
		defer cancel()
		keys, err := opts.Credentials.Retrieve(limited)
		if err != nil {
			return nil, s.signInFailure(err)
		}
		s.signedIn.Store(true)
		for _, value := range []*string{&keys.AccessKeyID, &keys.SecretAccessKey, &keys.SessionToken} {
			*value = strings.TrimSpace(*value)
		}
		with.keys = keys
	}
	return context.WithValue(ctx, signingKey{}, with), nil
}

// signInFailure takes a source that has worked before to be away for a while, and not wrong.
func (s *store) signInFailure(err error) *remote.Failure {
	f := &remote.Failure{Detail: "no AWS credentials: " + redact(err.Error(), aws.Credentials{}), Passing: s.signedIn.Load()}
	if !f.Passing {
		f.Kind = fault.ErrNoToken
		f.Detail += "; set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, name a profile in AWS_PROFILE, or give the machine a role"
	}
	return f
}

// attempt adjusts the client for the attempt that has the given context.
func attempt(ctx context.Context) func(*sdk.Options) {
	with := signingOf(ctx)
	return func(o *sdk.Options) {
		o.Region, o.Retryer, o.HTTPClient = with.region, aws.NopRetryer{}, watched{o.HTTPClient}
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		if o.Credentials != nil {
			o.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return with.keys, nil })
		}
	}
}

// request makes a call that is one operation of the SDK's, and whose reply the SDK reads whole.
func request[In, Out any](ctx context.Context, c *remote.Call, operation func(context.Context, In, ...func(*sdk.Options)) (Out, error), in In) (out Out, err error) {
	err = c.Do(ctx, func(ctx context.Context) (err error) {
		out, err = operation(ctx, in, attempt(ctx))
		return err
	})
	return out, err
}

// watched is an HTTP client that tells an attempt's watchdog of progress in the reply.
type watched struct{ sdk.HTTPClient }

func (c watched) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.HTTPClient.Do(req)
	if err == nil {
		remote.WatchReply(req.Context(), resp)
	}
	return resp, err
}

// sending adjusts the client for a request that has a payload of the given size. The signature
// covers the payload's CRC and not its SHA-256, which would take more time than sending it.
func sending(body *remote.Payload, size int64) func(*sdk.Options) {
	return func(o *sdk.Options) {
		o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
		o.HTTPClient = exposing{o.HTTPClient, body, size}
	}
}

// exposing is an HTTP client that takes the SDK's wrapper off a payload, for the transport to find.
type exposing struct {
	sdk.HTTPClient
	body *remote.Payload
	size int64
}

func (c exposing) Do(req *http.Request) (*http.Response, error) {
	if c.size > 0 && req.ContentLength == c.size {
		req.Body = c.body
	}
	return c.HTTPClient.Do(req)
}
