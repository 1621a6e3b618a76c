package blobfake

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// SAS returns a token for the container, without a question mark, with permissions from Azure's
// letters: r to read, w to write, d to delete, l to list and t to set tags.
func (s *Server) SAS(permissions string) string {
	return s.sas(url.Values{"sr": {"c"}, "sp": {permissions}})
}

// AccountSAS returns a token that allows everything, including the creation of the container.
func (s *Server) AccountSAS() string {
	return s.sas(url.Values{"ss": {"b"}, "srt": {"sco"}, "sp": {"racwdlt"}})
}

// DelegationSAS returns a token that allows everything in the container, and that claims to
// last for decades. It works only until its user delegation key expires.
func (s *Server) DelegationSAS(keyExpiry time.Time) string {
	return s.sas(url.Values{"sr": {"c"}, "sp": {"racwdlt"}, "ske": {keyExpiry.UTC().Format(time.RFC3339)}})
}

func (s *Server) sas(values url.Values) string {
	values.Set("sv", "2025-11-05")
	values.Set("se", "2099-01-01T00:00:00Z")
	values.Set("sig", s.sign(values))
	return values.Encode()
}

func (s *Server) sign(values url.Values) string {
	mac := hmac.New(sha256.New, []byte(s.secret))
	mac.Write([]byte(values.Get("sp") + values.Get("srt") + values.Get("ske")))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (s *Server) expired(values url.Values) bool {
	expiry, err := time.Parse(time.RFC3339, values.Get("ske"))
	return err == nil && !s.opts.Now().Before(expiry)
}

func (s *Server) authorize(x *exchange) *refusal {
	permissions := x.query.Get("sp")
	switch header := x.r.Header.Get("Authorization"); {
	case s.opts.Token != "" && header == "Bearer "+s.opts.Token:
		return nil
	case header == "" && !x.query.Has("sig"):
		return &refusal{http.StatusUnauthorized, "NoAuthenticationInformation"}
	case x.query.Get("sig") != s.sign(x.query), s.expired(x.query):
		return &refusal{http.StatusForbidden, "AuthenticationFailed"}
	case x.op == CreateContainer && !x.query.Has("srt"):
		return &refusal{http.StatusForbidden, "AuthorizationFailure"}
	}
	need := "w"
	switch x.op {
	case Get, Head, GetBlockList, GetContainer:
		need = "r"
	case List:
		need = "l"
	case Delete:
		need = "d"
	}
	if !strings.Contains(permissions, need) || x.r.Header.Get("x-ms-tags") != "" && !strings.Contains(permissions, "t") {
		return &refusal{http.StatusForbidden, "AuthorizationPermissionMismatch"}
	}
	return nil
}
