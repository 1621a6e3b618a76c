package blobfake

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A marker is one of these letters, then the first entry of the page.
const (
	emptyPage = "e"
	fullPage  = "f"
)

func (x *exchange) list() *refusal {
	s := x.server
	var page bytes.Buffer
	fmt.Fprintf(&page, `<EnumerationResults ContainerName=%q><Blobs>`, Container)
	marker := x.query.Get("marker")
	from := marker[min(1, len(marker)):]
	next := fullPage + from
	if !s.opts.EmptyPages || strings.HasPrefix(marker, fullPage) {
		next = x.fillPage(&page, from)
	}
	fmt.Fprintf(&page, "</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", escape(next))
	x.replyXML(http.StatusOK, page.Bytes())
	return nil
}

func (x *exchange) fillPage(page *bytes.Buffer, from string) (next string) {
	s := x.server
	prefix, delimiter := x.query.Get("prefix"), x.query.Get("delimiter")
	size := s.opts.PageSize
	if n, err := strconv.Atoi(x.query.Get("maxresults")); err == nil && n > 0 {
		size = min(size, n)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	blobs := s.blobs
	if strings.Contains(x.query.Get("include"), "uncommittedblobs") {
		blobs = maps.Clone(blobs)
		for name := range s.staged {
			blobs[name] = cmp.Or(blobs[name], &blob{})
		}
	}
	entries := map[string]*blob{} // nil for a prefix
	for name, b := range blobs {
		rest, ok := strings.CutPrefix(name, prefix)
		if !ok {
			continue
		}
		if dir, _, nested := strings.Cut(rest, delimiter); delimiter != "" && (nested || b.directory) {
			entries[prefix+dir+delimiter] = nil
		} else {
			entries[name] = cmp.Or(s.find(name), b)
		}
	}
	names := slices.Sorted(maps.Keys(entries))
	first, _ := slices.BinarySearch(names, from)
	for i, name := range names[first:] {
		if i == size {
			return emptyPage + name
		}
		if b := entries[name]; b != nil {
			b.describe(page, name, strings.Contains(x.query.Get("include"), "metadata"))
		} else {
			fmt.Fprintf(page, "<BlobPrefix><Name>%s</Name></BlobPrefix>", escape(name))
		}
	}
	return ""
}

func (b *blob) describe(page *bytes.Buffer, name string, withMetadata bool) {
	element := func(tag, value string) {
		if value != "" {
			fmt.Fprintf(page, "<%s>%s</%[1]s>", tag, escape(value))
		}
	}
	page.WriteString("<Blob>")
	element("Name", name)
	page.WriteString("<Properties>")
	element("Last-Modified", httpTime(b.modified))
	element("LastAccessTime", httpTime(b.accessed))
	element("Etag", strings.Trim(b.etag, `"`))
	element("Content-Length", strconv.FormatInt(b.size, 10))
	element("Content-Type", "application/octet-stream")
	element("Content-MD5", b.md5)
	element("BlobType", "BlockBlob")
	element("AccessTier", b.tier)
	if b.inferred {
		element("AccessTierInferred", "true")
	}
	element("ArchiveStatus", b.archiveStatus())
	page.WriteString("</Properties>")
	if withMetadata {
		page.WriteString("<Metadata>")
		for key, value := range b.metadata {
			element(key, value)
		}
		page.WriteString("</Metadata>")
	}
	page.WriteString("</Blob>")
}

func escape(text string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(text)) // a Builder does not fail
	return b.String()
}
