package azure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/cairnckpt/cairn/internal/driver/remote"
)

var (
	parameterName = regexp.MustCompile(`^[a-zA-Z_-]{1,20}$`)
	sasParameter  = regexp.MustCompile(`^(sv|ss|srt|sr|sp|st|se|si|sip|spr|sig|sdd|ses|sk(oid|tid|t|e|s|v|dutid)|s(a|u|du)oid|scid|srh|srq|rsc[cdelt])$`)
)

// parseSAS returns a shared access signature as a canonical query string.
func parseSAS(token string) (string, error) {
	token = strings.TrimPrefix(remote.Unquote(token), "?")
	if token == "" {
		return "", nil
	}
	// A bare plus is base64 that lost its escaping, never a space.
	values, err := url.ParseQuery(strings.ReplaceAll(token, "+", "%2B"))
	if err != nil {
		return "", errors.New("malformed SAS")
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case !parameterName.MatchString(name):
			return "", errors.New("malformed SAS")
		case !sasParameter.MatchString(name):
			return "", fmt.Errorf("unknown parameter %q: only those of a SAS are allowed", name)
		case len(values[name]) > 1:
			return "", fmt.Errorf("parameter %q is given twice", name)
		}
	}
	if values.Get("sig") == "" {
		return "", errors.New("the SAS has no sig parameter: quote it, or the shell cuts it at the first &")
	}
	return strings.ReplaceAll(values.Encode(), "+", "%20"), nil
}

// sasExpiry returns when a SAS stops working, or zero if it leaves that to a stored policy. One
// that is signed with a user delegation key ends with that key, whatever its own expiry says.
func sasExpiry(query string) time.Time {
	values, _ := url.ParseQuery(query) // A SAS that is malformed does not say.
	params := sas.NewQueryParameters(values, false)
	own, key := params.ExpiryTime(), params.SignedExpiry()
	if own.IsZero() || !key.IsZero() && key.Before(own) {
		return key
	}
	return own
}

var errNoSAS = errors.New("it returned no SAS")

// signatures returns a renewer that starts with the SAS first, if that is not empty, and gets
// the later ones from renew.
func signatures(first string, renew func(context.Context) (string, error)) *renewer {
	return &renewer{current: sasSecret(first), since: time.Now(), fetch: func(ctx context.Context) (secret, error) {
		text, err := renew(ctx)
		if err != nil {
			return secret{}, err
		}
		if strings.Contains(text, "://") { // Many tools give a SAS as part of a URL.
			_, text, _ = strings.Cut(remote.Unquote(text), "?")
		}
		query, err := parseSAS(text)
		if err != nil || query == "" {
			return secret{}, errors.Join(errNoSAS, err)
		}
		return sasSecret(query), nil
	}}
}

// sasSecret makes a SAS due for renewal halfway to its expiry. So if the same one comes again,
// it is asked for more and more often.
func sasSecret(query string) secret {
	s := secret{value: query, expires: sasExpiry(query)}
	if !s.expires.IsZero() {
		s.renewAt = time.Now().Add(time.Until(s.expires) / 2)
	}
	return s
}
