package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// traits is how a server that honours conditions may still differ from Amazon's.
type traits struct {
	revives              bool // A swap of a record that has been removed creates it again.
	listsUploadsByPrefix bool // If not, it lists those of one key or else all that it has.
}

// prober finds out once whether a server can be written to.
type prober struct {
	turn    chan struct{} // a lock that is held during a probe
	found   atomic.Pointer[traits]
	vouched atomic.Bool // A record has been loaded whose writer had probed this endpoint.
}

func (b *bucket) endpointDigest() string { return strconv.FormatUint(xxh3.HashString(b.endpoint), 16) }

// checkCreatable refuses a server that ignores conditions, unless another process has probed it.
// So a job's thousands of ranks do not all probe. No checkpoint can depend on that trust, since
// one is listed only by a swap, and whoever swaps has probed for themselves.
func (s *store) checkCreatable(ctx context.Context) error {
	if s.prober.vouched.Load() {
		return nil
	}
	_, err := s.traits(ctx)
	return err
}

// traits probes the server unless that has been done, and refuses one that ignores conditions. A
// probe that fails is made again by the next write, in case the cause has been mended.
func (s *store) traits(ctx context.Context) (traits, error) {
	select {
	case s.prober.turn <- struct{}{}:
		defer func() { <-s.prober.turn }()
	case <-ctx.Done():
		return traits{}, s.requests.Call("write to", "").Interrupted(ctx)
	}
	if found := s.prober.found.Load(); found != nil {
		return *found, nil
	}
	found, err := s.probe(ctx)
	if err == nil {
		s.prober.found.Store(&found)
	}
	return found, err
}

func (s *store) errUnsafe(reason string) error {
	return fmt.Errorf("write to %s: %w: %s. Cairn needs conditional writes to keep two jobs from overwriting each other's checkpoints, "+
		"so it only reads from this server; upgrade the server, or use another store", s, tier.ErrUnusable, reason)
}

// probe tries each condition that Cairn relies on, on scratch objects that no listing yields.
func (s *store) probe(ctx context.Context) (found traits, err error) {
	// Google's endpoint may well fail a probe for another reason first, which would mislead.
	if u, _ := url.Parse(s.endpoint); strings.HasSuffix("."+strings.ToLower(u.Hostname()), ".googleapis.com") {
		return found, s.errUnsafe("Google Cloud Storage takes no condition on a multipart upload")
	}
	p := probe{store: s, name: ".probe-" + rand.Text()}
	defer p.cleanUp(ctx)
	if err := p.tryPuts(ctx); err != nil {
		return found, err
	}
	found.listsUploadsByPrefix, err = p.tryUpload(ctx)
	if err != nil {
		return found, err
	}
	_, found.revives, err = p.swap(ctx, p.missing(), staleVersion)
	return found, err
}

// staleVersion is an ETag that no object has.
const staleVersion = `"0123456789abcdef0123456789abcdef"`

type probe struct {
	store  *store
	name   string  // of the scratch object
	upload *string // the id of its multipart upload, once it has one
}

func (p *probe) missing() string { return p.name + "-missing" }

// swap reports whether the server took a conditional write.
func (p *probe) swap(ctx context.Context, name string, old tier.Version) (_ tier.Version, taken bool, err error) {
	w := write{call: p.store.requests.Call("write to", ""), name: name, old: old, ifUnmet: tier.ErrConflict}
	version, err := p.store.put(ctx, w, newNonce())
	if errors.Is(err, tier.ErrConflict) {
		return "", false, nil
	}
	return version, err == nil, err
}

func (p *probe) tryPuts(ctx context.Context) error {
	var current tier.Version
	for _, step := range []struct {
		old       *tier.Version
		want      bool
		otherwise string
	}{
		{new(tier.Version), true, "the server refuses to create a new object with If-None-Match"},
		{new(tier.Version), false, "the server ignores If-None-Match, and let an object be created twice"},
		{new(tier.Version(staleVersion)), false, "the server ignores If-Match, and let a stale writer replace an object"},
		{&current, true, "the server refuses If-Match even with an object's current ETag"},
	} {
		version, taken, err := p.swap(ctx, p.name, *step.old)
		switch {
		case err != nil:
			return err
		case taken != step.want:
			return p.store.errUnsafe(step.otherwise)
		case taken:
			current = version
		}
	}
	return nil
}

// tryUpload tries to complete a multipart upload over the scratch object.
func (p *probe) tryUpload(ctx context.Context) (listedByPrefix bool, err error) {
	u := p.store.newUpload(ctx, p.name)
	err = u.begin()
	if err == nil {
		p.upload = u.id
		u.send(part{number: 1, tail: tier.Part{Data: newNonce()}})
	}
	if err := errors.Join(err, u.workers.Wait()); err != nil {
		return false, err
	}
	key := *p.store.key(p.name)
	uploads, err := p.store.listUploads(ctx, "", key[:len(key)-1])
	if err != nil {
		return false, err
	}
	err = u.complete(ctx, u.call())
	if err == nil || isUnconfirmed(err) {
		return false, p.store.errUnsafe("the server ignores If-None-Match on a multipart upload, and let one replace an object")
	}
	if status, _ := remote.ReplyOf(err); status != http.StatusPreconditionFailed {
		return false, err
	}
	return len(uploads) > 0, nil
}

// cleanUp runs even when ctx has ended. What it fails to remove is a few hundred bytes.
func (p *probe) cleanUp(ctx context.Context) {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if p.upload != nil {
		_ = p.store.abort(ctx, p.name, p.upload)
	}
	_, _ = p.store.removeBatch(ctx, []string{p.name, p.missing()})
}
