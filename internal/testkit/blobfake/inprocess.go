package blobfake

import (
	"io"
	"net/http"
	"net/http/httptest"
)

// InProcess returns a service that listens nowhere, and so can run on a simulated clock. A client
// must have it as its transport. It needs no closing, and cannot copy from a URL.
func InProcess(opts Options) *Server {
	s := newServer(opts)
	s.url = "https://blobfake/" + Account + "/" + Container
	return s
}

// RoundTrip serves a request without any network.
func (s *Server) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			resp, err = nil, io.ErrUnexpectedEOF
		default:
			panic(cause)
		}
	}()
	// A server would put the names of the headers in canonical form, and the SDK does not.
	arrived := r.Clone(r.Context())
	clear(arrived.Header)
	for name, values := range r.Header {
		arrived.Header[http.CanonicalHeaderKey(name)] = values
	}
	if arrived.Body == nil {
		arrived.Body = http.NoBody
	}
	w := httptest.NewRecorder()
	s.serve(w, arrived)
	resp = w.Result()
	resp.Request = r
	return resp, nil
}
