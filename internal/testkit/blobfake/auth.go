package blobfake

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
)

// SAS returns a token, without a question mark, with permissions from Azure's
// letters: r to read, w to write, d to delete, l to list and t to set tags.
func (s *Server) SAS(permissions string) string {
	return url.Values{
		"sv":  {"2025-11-05"},
		"sr":  {"c"},
		"sp":  {permissions},
		"se":  {"2099-01-01T00:00:00Z"},
		"sig": {s.sign(permissions)},
	}.Encode()
}

func (s *Server) sign(permissions string) string {
	mac := hmac.New(sha256.New, []byte(s.secret))
	mac.Write([]byte(permissions))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (s *Server) authorize(x *exchange) *refusal {
	permissions := x.query.Get("sp")
	switch header := x.r.Header.Get("Authorization"); {
	case s.opts.Token != "" && header == "Bearer "+s.opts.Token:
		return nil
	case header == "" && !x.query.Has("sig"):
		return &refusal{http.StatusUnauthorized, "NoAuthenticationInformation"}
	case x.query.Get("sig") != s.sign(permissions):
		return &refusal{http.StatusForbidden, "AuthenticationFailed"}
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
