package blobfake

import (
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	archive   = "Archive"
	folderKey = "hdi_isfolder"
)

type blob struct {
	blocks             []*block
	size               int64
	etag               string
	modified, accessed time.Time
	metadata           map[string]string
	md5                string
	protection         Protection
	directory          bool // of a hierarchical namespace

	tier       string
	inferred   bool   // the tier is the account's default
	nextTier   string // set while it rehydrates
	rehydrated time.Time
}

// find returns a blob or nil, having finished its rehydration if that is due. Like
// every function that touches blobs, it must be called with s.mu held.
func (s *Server) find(name string) *blob {
	b := s.blobs[name]
	if b != nil && b.nextTier != "" && !s.opts.Now().Before(b.rehydrated) {
		b.tier, b.nextTier = b.nextTier, ""
	}
	return b
}

// publish makes b the blob of that name, and discards the staged blocks.
func (s *Server) publish(name string, b *blob) {
	retain(b.blocks...)
	s.discard(name)
	for _, block := range b.blocks {
		b.size += int64(len(block.data))
	}
	s.etags++
	b.etag = fmt.Sprintf(`"0x8D%013X"`, s.etags)
	b.modified = s.opts.Now()
	if s.opts.TrackAccess {
		b.accessed = b.modified
	}
	if !s.opts.NoTiers && !b.directory && b.tier == "" {
		b.tier, b.inferred = s.opts.DefaultTier, true
	}
	if s.opts.Immutable {
		b.protection = Immutable
	}
	s.blobs[name] = b
	if parent := path.Dir(name); s.opts.Hierarchical && parent != "." && s.blobs[parent] == nil {
		s.publish(parent, &blob{directory: true, metadata: map[string]string{folderKey: "true"}})
	}
}

func (s *Server) discard(name string) {
	if old := s.blobs[name]; old != nil {
		s.pool.release(old.blocks...)
	}
	for _, block := range s.staged[name] {
		s.pool.release(block)
	}
	delete(s.blobs, name)
	delete(s.staged, name)
}

// Protection is a reason why a blob cannot be deleted, as the service's error code.
type Protection string

// The protections. All but Snapshots forbid writes too.
const (
	Leased    Protection = "LeaseIdMissing"
	Immutable Protection = "BlobImmutableDueToPolicy"
	LegalHold Protection = "BlobImmutableDueToLegalHold"
	Snapshots Protection = "SnapshotsPresent"
)

func (p Protection) refusal() *refusal {
	switch p {
	case "":
		return nil
	case Leased:
		return &refusal{http.StatusPreconditionFailed, string(p)}
	}
	return &refusal{http.StatusConflict, string(p)}
}

// Protect sets a blob's protection, or lifts it if p is empty. The name starts
// at the container's root. It reports whether the blob exists.
func (s *Server) Protect(name string, p Protection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.find(name)
	if b != nil {
		b.protection = p
	}
	return b != nil
}

// AddPlaceholder stores an empty blob that stands for a directory, as some
// tools do on flat accounts.
func (s *Server) AddPlaceholder(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(name, &blob{directory: s.opts.Hierarchical, metadata: map[string]string{folderKey: "true"}})
}

// Names returns the sorted names of all blobs, real directories included.
func (s *Server) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.blobs))
}

// Unfinished returns the sorted names that have staged blocks.
func (s *Server) Unfinished() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.staged))
}

func (x *exchange) delete() *refusal {
	s := x.server
	b := s.find(x.name)
	switch {
	case b == nil && s.staged[x.name] == nil:
		return notFound()
	case b == nil:
	case b.protection != "":
		return b.protection.refusal()
	case b.directory:
		for name := range s.blobs {
			if strings.HasPrefix(name, x.name+"/") {
				return &refusal{http.StatusConflict, "DirectoryIsNotEmpty"}
			}
		}
	}
	s.discard(x.name)
	x.w.Header().Set("x-ms-delete-type-permanent", strconv.FormatBool(!s.opts.SoftDelete || b == nil))
	return nil
}

func (x *exchange) setTier() *refusal {
	s := x.server
	b, tier := s.find(x.name), x.r.Header.Get("x-ms-access-tier")
	switch {
	case s.opts.NoTiers:
		return &refusal{http.StatusBadRequest, "BlobAccessTierNotSupportedForAccountType"}
	case !slices.Contains([]string{"Hot", "Cool", "Cold", archive}, tier):
		return &refusal{http.StatusBadRequest, "InvalidHeaderValue"}
	case b == nil:
		return notFound()
	case s.opts.FixedTiers:
		return &refusal{http.StatusConflict, "BlobUsesCustomerSpecifiedEncryption"}
	case b.nextTier != "":
		if tier != b.nextTier {
			return &refusal{http.StatusConflict, "BlobBeingRehydrated"}
		}
	case b.tier == archive && tier != archive:
		b.nextTier, b.rehydrated = tier, s.opts.Now().Add(s.opts.RehydrateAfter)
	default:
		b.tier, b.inferred = tier, false
	}
	return nil
}

func (b *blob) archiveStatus() string {
	if b.nextTier == "" {
		return ""
	}
	return "rehydrate-pending-to-" + strings.ToLower(b.nextTier)
}

func httpTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(http.TimeFormat)
}
