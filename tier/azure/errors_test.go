package azure

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
)

// wantNoSecret searches err and all that it wraps.
func wantNoSecret(t *testing.T, err error, secret string) {
	t.Helper()
	if text := fmt.Sprintf("%v %+v %#v", err, err, err); strings.Contains(text, secret) || strings.Contains(text, url.QueryEscape(secret)) {
		t.Errorf("a secret shows in %s", text)
	}
	switch err := err.(type) { //nolint:errorlint // walks the tree itself
	case *azcore.ResponseError, *url.Error:
		t.Errorf("a %T, which holds the signed URL, is reachable", err)
	case interface{ Unwrap() error }:
		wantNoSecret(t, err.Unwrap(), secret)
	case interface{ Unwrap() []error }:
		for _, err := range err.Unwrap() {
			wantNoSecret(t, err, secret)
		}
	}
}
