package remote

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"

	"github.com/cairnckpt/cairn/tier"
)

// Range is what is left to read of an object.
type Range struct {
	Off, Len int64        // Len is negative for all the rest, and never zero.
	Version  tier.Version // The object must still have it, unless it is empty.
}

// Reply is a service's answer to a request for a [Range].
type Reply struct {
	Body    io.ReadCloser
	Size    int64 // of the whole object
	Version tier.Version
}

// Locate returns the size of the whole object, given the Content-Length and the Content-Range of a
// reply. It returns false unless the reply starts where r does.
func (r Range) Locate(length int64, contentRange *string) (size int64, ok bool) {
	if contentRange == nil {
		return length, r.Off == 0
	}
	if length == 0 { // This is Azurite's reply to a range that starts at the end.
		return r.Off, true
	}
	var first int64
	_, err := fmt.Sscanf(*contentRange, "bytes %d-%d/%d", &first, new(int64), &size)
	return size, err == nil && first == r.Off
}

// Source is how a driver reads one object.
type Source struct {
	// Get makes one attempt at a range.
	Get func(context.Context, Range) (Reply, error)
	// Check says why the object cannot be read, if it cannot. It serves for a read of no bytes,
	// which HTTP cannot ask for.
	Check func(context.Context) error
}

// Read implements [tier.Store.Read].
func (c *Client) Read(ctx context.Context, name string, off, n int64, source Source) (io.ReadCloser, error) {
	if err := tier.CheckName(name); err != nil {
		return nil, err
	}
	call := c.Call("read", name).Through(c.Downloads, n).RetryEarly()
	if off < 0 {
		return nil, fmt.Errorf("%s: negative offset %d", call, off)
	}
	if n != 0 {
		r := &reader{ctx: ctx, call: call, source: source, off: off, end: math.MaxInt64}
		if n > 0 && n < r.end-off {
			r.end = off + n
		}
		err := r.request()
		if err == nil {
			return r, nil
		}
		if status, _ := ReplyOf(err); status != http.StatusRequestedRangeNotSatisfiable { // past the end, or a directory
			return nil, err
		}
	}
	if err := source.Check(ctx); err != nil {
		return nil, err
	}
	return http.NoBody, nil
}

// reader streams a range of one version of an object. When a reply breaks off, or
// stalls for much longer than replies usually do, it asks for the rest.
type reader struct {
	ctx      context.Context
	call     *Call
	source   Source
	off, end int64
	version  tier.Version
	err      error // once set, every Read returns it

	// The current reply, if body is not nil.
	body    io.ReadCloser
	watched context.Context
	dog     *watchdog
}

func (r *reader) request() (err error) {
	r.watched, err = r.call.start(r.ctx, r.get)
	if err == nil {
		r.dog = watchdogOf(r.watched)
		r.dog.pause()
	}
	return err
}

func (r *reader) get(ctx context.Context) error {
	rest := Range{Off: r.off, Len: -1, Version: r.version}
	if r.end < math.MaxInt64 {
		rest.Len = r.end - r.off
	}
	reply, err := r.source.Get(ctx, rest)
	if err != nil {
		return err
	}
	if r.version == "" {
		r.version, r.end = reply.Version, min(r.end, reply.Size)
	}
	r.body = reply.Body
	return nil
}

func (r *reader) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && r.err == nil {
		switch {
		case r.off >= r.end:
			r.finish(io.EOF)
		case r.ctx.Err() != nil:
			r.finish(r.call.Interrupted(r.ctx))
		case r.body == nil:
			r.err = r.request()
			if status, _ := ReplyOf(r.err); status == http.StatusPreconditionFailed {
				r.err = WithKind(r.err, tier.ErrNotFound, "it was removed while it was being read")
			}
		default:
			n = r.receive(p[:min(int64(len(p)), r.end-r.off)])
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, r.err
}

// receive reads from the current reply, and drops it if it breaks.
func (r *reader) receive(p []byte) int {
	r.dog.resume()
	n, err := r.body.Read(p)
	r.dog.pause()
	if n > 0 {
		r.off += int64(n)
		r.call.failures = 0
	}
	if err != nil && r.off < r.end {
		f := r.call.recordFailure(r.watched, fmt.Errorf("the transfer broke off at byte %d: %w", r.off, err))
		_ = r.body.Close()
		r.body = nil
		r.err = r.call.backOff(r.ctx, f)
	}
	return n
}

func (r *reader) finish(err error) {
	r.err = err
	if r.body != nil {
		_ = r.body.Close()
		r.call.finish(r.watched)
		r.body = nil
	}
}

func (r *reader) Close() error {
	r.finish(fs.ErrClosed)
	return nil
}

// ReadRecord reads and closes the body of a reply that has a whole record of the given size. The
// context must be that of the attempt.
func ReadRecord(ctx context.Context, body io.ReadCloser, size, limit int64) ([]byte, error) {
	defer body.Close() //nolint:errcheck // only read from
	if size > limit {
		return nil, &Failure{Kind: tier.ErrBrokenRecord, Detail: fmt.Sprintf("it has %d bytes, which is over the size limit of %d", size, limit)}
	}
	data, err := io.ReadAll(io.LimitReader(watchedBody{body, watchdogOf(ctx)}, size+1))
	if err == nil && int64(len(data)) != size {
		err = io.ErrUnexpectedEOF
	}
	return data, err
}
