package blobfake

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

func (x *exchange) get() *refusal {
	b, err := x.openBlob()
	if err != nil {
		return err
	}
	h := x.w.Header()
	status, off, end := http.StatusOK, int64(0), b.size
	if span := cmp.Or(x.r.Header.Get("x-ms-range"), x.r.Header.Get("Range")); span != "" && x.op == Get {
		last := b.size
		if n, _ := fmt.Sscanf(span, "bytes=%d-%d", &off, &last); n == 0 || off < 0 || off >= b.size || last < off {
			return &refusal{http.StatusRequestedRangeNotSatisfiable, "InvalidRange"}
		}
		status, end = http.StatusPartialContent, min(last, b.size-1)+1
		h.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", off, end-1, b.size))
		b.md5 = ""
	}
	for key, value := range map[string]string{
		"Content-Length":        strconv.FormatInt(end-off, 10),
		"Content-Type":          "application/octet-stream",
		"Content-MD5":           b.md5,
		"ETag":                  b.etag,
		"Last-Modified":         httpTime(b.modified),
		"x-ms-last-access-time": httpTime(b.accessed),
		"x-ms-blob-type":        "BlockBlob",
		"x-ms-access-tier":      b.tier,
		"x-ms-archive-status":   b.archiveStatus(),
	} {
		if value != "" {
			h.Set(key, value)
		}
	}
	for key, value := range b.metadata {
		h.Set("x-ms-meta-"+key, value)
	}
	x.reply(status)
	if x.op == Head {
		return nil
	}
	for _, block := range b.blocks {
		size := int64(len(block.data))
		if off < size && end > 0 {
			x.send(block.data[max(off, 0):min(end, size)], &x.server.stats.BytesServed)
		}
		off, end = off-size, end-size
	}
	return nil
}

// openBlob returns a copy of the blob, whose blocks the exchange holds.
func (x *exchange) openBlob() (blob, *refusal) {
	s := x.server
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.find(x.name)
	switch match := x.r.Header.Get("If-Match"); {
	case b == nil:
		return blob{}, notFound()
	case match != "" && match != "*" && match != b.etag:
		return blob{}, &refusal{http.StatusPreconditionFailed, "ConditionNotMet"}
	case x.r.Header.Get("If-None-Match") == b.etag:
		return blob{}, &refusal{http.StatusNotModified, "ConditionNotMet"}
	case x.op == Head:
		return *b, nil
	case b.tier == archive:
		return blob{}, &refusal{http.StatusConflict, "BlobArchived"}
	}
	// The service notes only the first read of a day.
	if now := s.opts.Now(); s.opts.TrackAccess && now.Sub(b.accessed) >= 24*time.Hour {
		b.accessed = now
	}
	retain(b.blocks...)
	x.held = b.blocks
	return *b, nil
}
