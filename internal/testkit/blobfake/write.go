package blobfake

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/minio/crc64nvme"
)

// receiveBlock reads the request's body, and checks its CRC64 if it has one.
// An MD5 is not checked, which would slow a benchmark of clients that send it.
func (x *exchange) receiveBlock() (*block, *refusal) {
	if x.r.ContentLength < 0 || x.r.ContentLength > 4000<<20 {
		return nil, &refusal{http.StatusBadRequest, "InvalidHeaderValue"}
	}
	b := x.newBlock(int(x.r.ContentLength))
	x.receive(b.data)
	if x.fault.Corrupt && len(b.data) > 0 {
		b.data[len(b.data)/2] ^= 1
	}
	if want := x.r.Header.Get("x-ms-content-crc64"); want != "" {
		if want != base64.StdEncoding.EncodeToString(binary.LittleEndian.AppendUint64(nil, crc64nvme.Checksum(b.data))) {
			return nil, &refusal{http.StatusBadRequest, "Crc64Mismatch"}
		}
	}
	return b, nil
}

// fetchBlock reads the source of a copy, which must be on loopback.
func (x *exchange) fetchBlock() (*block, *refusal) {
	const code = "CannotVerifyCopySource"
	h := x.r.Header
	req, err := http.NewRequestWithContext(x.r.Context(), http.MethodGet, h.Get("x-ms-copy-source"), nil)
	if err != nil || !net.ParseIP(req.URL.Hostname()).IsLoopback() {
		return nil, &refusal{http.StatusBadRequest, code}
	}
	req.Header.Set("x-ms-range", h.Get("x-ms-source-range"))
	req.Header.Set("If-Match", h.Get("x-ms-source-if-match"))
	req.Header.Set("Authorization", h.Get("x-ms-copy-source-authorization"))
	resp, err := x.server.client.RoundTrip(req)
	if err != nil {
		return nil, &refusal{http.StatusNotFound, code}
	}
	defer resp.Body.Close() //nolint:errcheck // only read from
	if resp.StatusCode/100 != 2 || resp.ContentLength < 0 {
		return nil, &refusal{max(resp.StatusCode, http.StatusBadRequest), code}
	}
	b := x.newBlock(int(resp.ContentLength))
	if _, err := io.ReadFull(resp.Body, b.data); err != nil {
		return nil, &refusal{http.StatusInternalServerError, code}
	}
	return b, nil
}

func (x *exchange) put() *refusal {
	b, err := x.receiveBlock()
	if err != nil {
		return err
	}
	return x.locked(http.StatusCreated, func() *refusal { return x.replace([]*block{b}) })
}

// replace publishes blocks if the request's conditions hold.
func (x *exchange) replace(blocks []*block) *refusal {
	s, h := x.server, x.r.Header
	old := s.find(x.name)
	switch match := h.Get("If-Match"); {
	case s.opts.Hierarchical && h.Get("x-ms-tags") != "":
		return &refusal{http.StatusBadRequest, "FeatureNotYetSupportedForHierarchicalNamespaceAccounts"}
	case s.opts.NoTiers && h.Get("x-ms-access-tier") != "":
		return &refusal{http.StatusBadRequest, "BlobAccessTierNotSupportedForAccountType"}
	case old != nil && (h.Get("If-None-Match") == "*" || old.directory):
		return &refusal{http.StatusConflict, "BlobAlreadyExists"}
	case match != "" && (old == nil || match != "*" && match != old.etag):
		return &refusal{http.StatusPreconditionFailed, "ConditionNotMet"}
	case old != nil && old.protection != "" && old.protection != Snapshots:
		return old.protection.refusal()
	}
	b := &blob{blocks: blocks, tier: h.Get("x-ms-access-tier"), md5: h.Get("x-ms-blob-content-md5"), metadata: map[string]string{}}
	for key := range h {
		if name, ok := strings.CutPrefix(strings.ToLower(key), "x-ms-meta-"); ok {
			b.metadata[name] = h.Get(key)
		}
	}
	s.publish(x.name, b)
	if s.opts.Versioning {
		x.w.Header().Set("x-ms-version-id", b.modified.UTC().Format(time.RFC3339Nano))
	}
	x.w.Header().Set("ETag", b.etag)
	x.w.Header().Set("Last-Modified", httpTime(b.modified))
	return nil
}

func (x *exchange) stage() *refusal {
	obtain := x.receiveBlock
	if x.op == StageFromURL {
		obtain = x.fetchBlock
	}
	b, err := obtain()
	if err != nil {
		return err
	}
	b.id = x.query.Get("blockid")
	if id, err := base64.StdEncoding.DecodeString(b.id); err != nil || len(id) == 0 || len(id) > 64 || len(b.data) == 0 {
		return &refusal{http.StatusBadRequest, "InvalidBlobOrBlock"}
	}
	return x.locked(http.StatusCreated, func() *refusal { return x.server.keep(x.name, b) })
}

// keep adds b to the blocks staged for a name.
func (s *Server) keep(name string, b *block) *refusal {
	if old := s.find(name); old != nil && old.protection != "" && old.protection != Snapshots {
		return old.protection.refusal()
	}
	if s.staged[name] == nil {
		s.staged[name] = map[string]*block{}
	}
	staged := s.staged[name]
	for id := range staged {
		if len(id) != len(b.id) {
			return &refusal{http.StatusBadRequest, "InvalidBlobOrBlock"}
		}
		break
	}
	if old := staged[b.id]; old != nil {
		s.pool.release(old)
	} else if len(staged) >= 2*s.opts.MaxBlocks {
		return &refusal{http.StatusConflict, "BlockCountExceedsLimit"}
	}
	retain(b)
	staged[b.id] = b
	return nil
}

func (x *exchange) commit() *refusal {
	var list struct {
		IDs []string `xml:",any"`
	}
	if body, err := io.ReadAll(x.r.Body); err != nil || xml.Unmarshal(body, &list) != nil {
		return &refusal{http.StatusBadRequest, "InvalidXmlDocument"}
	}
	s := x.server
	if len(list.IDs) > s.opts.MaxBlocks {
		return &refusal{http.StatusBadRequest, "BlockListTooLong"}
	}
	return x.locked(http.StatusCreated, func() *refusal {
		committed := map[string]*block{}
		if old := s.find(x.name); old != nil {
			for _, b := range old.blocks {
				committed[b.id] = b
			}
		}
		blocks := make([]*block, len(list.IDs))
		for i, id := range list.IDs {
			blocks[i] = cmp.Or(s.staged[x.name][id], committed[id])
			if blocks[i] == nil {
				return &refusal{http.StatusBadRequest, "InvalidBlockList"}
			}
		}
		return x.replace(blocks)
	})
}

func (x *exchange) blockList() *refusal {
	s, kind := x.server, x.query.Get("blocklisttype")
	body := []byte("<BlockList><CommittedBlocks>")
	add := func(b *block) {
		if b.id != "" {
			body = fmt.Appendf(body, "<Block><Name>%s</Name><Size>%d</Size></Block>", b.id, len(b.data))
		}
	}
	s.mu.Lock()
	b, staged := s.find(x.name), s.staged[x.name]
	if b != nil && kind != "uncommitted" {
		for _, block := range b.blocks {
			add(block)
		}
	}
	body = append(body, "</CommittedBlocks><UncommittedBlocks>"...)
	if kind == "uncommitted" || kind == "all" {
		for _, id := range slices.Sorted(maps.Keys(staged)) {
			add(staged[id])
		}
	}
	s.mu.Unlock()
	if b == nil && staged == nil {
		return notFound()
	}
	x.replyXML(http.StatusOK, append(body, "</UncommittedBlocks></BlockList>"...))
	return nil
}
