package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/limit"
)

// ErrBadRequest means that a member has asked for something that makes no sense.
var ErrBadRequest = errors.New("bad request")

// Reply is the body of the answer to a request.
type Reply struct {
	http.ResponseWriter
	Caller int // the rank that asked

	begun bool
}

// Write fails if the caller stops reading, so that it cannot keep this rank's buffers.
func (r *Reply) Write(p []byte) (int, error) {
	r.begun = true
	r.extendDeadline()
	return r.ResponseWriter.Write(p)
}

// Send writes a whole reply, and returns once it has left this process.
func (r *Reply) Send(body []byte) error {
	r.Header().Set("Content-Length", strconv.Itoa(len(body)))
	if _, err := r.Write(body); err != nil {
		return err
	}
	return r.Flush()
}

// Flush sends what has been written so far.
func (r *Reply) Flush() error {
	r.extendDeadline()
	return http.NewResponseController(r.ResponseWriter).Flush()
}

func (r *Reply) extendDeadline() {
	_ = http.NewResponseController(r.ResponseWriter).SetWriteDeadline(time.Now().Add(stallLimit)) // A port in memory has none.
}

// Handle has a mesh answer the requests of a name. Each is a POST whose body is a Q as JSON.
// If answer fails after it has begun to write, the caller finds the reply cut short.
func Handle[Q any](m *Mesh, name string, answer func(ctx context.Context, reply *Reply, query Q) error) {
	m.routes.HandleFunc("POST /"+name, func(w http.ResponseWriter, req *http.Request) {
		reply := w.(*Reply) // Serve has made it.
		defer reply.extendDeadline()
		var query Q
		// The server notices a caller that has gone only once the whole body has been read.
		body, err := io.ReadAll(io.LimitReader(req.Body, limit.Message))
		if err == nil {
			err = json.Unmarshal(body, &query)
		}
		if err != nil {
			err = fmt.Errorf("%w: %w", ErrBadRequest, err)
		} else {
			err = answer(req.Context(), reply, query)
		}
		if err != nil && !reply.begun {
			http.Error(reply, fault.ShortText(err), statusOf(err))
		}
	})
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, ErrBadRequest):
		return http.StatusBadRequest
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, fault.ErrCorrupt):
		return http.StatusNotFound
	}
	return http.StatusInternalServerError
}
