package group

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// BulletinName is the name of the one record among a launch's messages.
const BulletinName = "bulletin"

// Bulletin is the record in which rank 0 tells the other ranks what it makes of their beats.
// Rank 0 renews it even if there is no news, so a new version is a sign of life in itself.
type Bulletin struct {
	// Beat is the number of rank 0's last beat.
	Beat int64 `json:"beat"`
	// Moves grows whenever any rank has moved bytes.
	Moves int64 `json:"moves"`
	// Waiting says that some rank wants to hear promptly of the others' progress.
	Waiting bool `json:"waiting,omitempty"`
	// Dead has the ranks that have been silent for too long.
	Dead       format.Ranks `json:"dead,omitempty"`
	Protection Protection   `json:"protection,omitzero"`
}

// Protection is what rank 0 tells operators about the loss of a node.
type Protection struct {
	// Step is that of the newest save that would survive it, or nil.
	Step *int64 `json:"step,omitempty"`
	// Unprotected says why the job's saves would not.
	Unprotected string `json:"unprotected,omitempty"`
}

// LoadBulletin returns the bulletin and its version. The bulletin is nil if its version is still
// have, and also if there is none yet, in which case the version is zero.
func (g Group) LoadBulletin(ctx context.Context, have tier.Version) (b *Bulletin, version tier.Version, err error) {
	path := g.path(BulletinName)
	err = object.Reread(func() (err error) {
		var data []byte
		data, version, err = g.Store.Load(ctx, path, have)
		if err != nil || version == have {
			return err
		}
		body, err := unseal(path, data)
		if err != nil {
			return err
		}
		return json.Unmarshal(body, &b)
	})
	// One copy of a store over another breaks the record. No job renews it there.
	if errors.Is(err, tier.ErrNotFound) || errors.Is(err, tier.ErrBrokenRecord) {
		return nil, "", nil
	}
	return b, version, err
}

// PostBulletin replaces the bulletin, whose version the caller believes to be old, and returns
// the new version. Only rank 0 writes it, so another version can only be that of an earlier try
// whose reply was lost, and is replaced too.
func (g Group) PostBulletin(ctx context.Context, old tier.Version, b Bulletin) (tier.Version, error) {
	path := g.path(BulletinName)
	data, err := seal(path, b)
	if err != nil {
		return old, err
	}
	version, err := g.Store.Swap(ctx, path, old, data)
	if !errors.Is(err, tier.ErrConflict) {
		return version, err
	}
	_, old, err = g.Store.Load(ctx, path, "")
	if err != nil && !errors.Is(err, tier.ErrNotFound) {
		return "", err
	}
	return g.Store.Swap(ctx, path, old, data)
}
