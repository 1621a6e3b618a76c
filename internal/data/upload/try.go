package upload

import (
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/pack"
)

// furthest is how far any try at uploading one shard has come.
type furthest struct {
	shard string
	parts int
}

// try is one try at uploading a shard. It counts as activity only where it gets further than the
// tries before it. Otherwise an upload that fails again and again would keep the job waiting.
type try struct {
	u     *Uploader
	parts int
}

func (u *Uploader) beginTry(feed *pack.Feed) try {
	if shard := feed.Location.Shard(feed.Rank); shard != u.furthest.shard {
		u.furthest = furthest{shard: shard}
	}
	return try{u: u}
}

// nextPart returns what the next part counts towards, which is nil if it has been sent before.
func (t *try) nextPart() *wait.Activity {
	t.parts++
	if t.parts <= t.u.furthest.parts {
		return nil
	}
	t.u.furthest.parts = t.parts
	return t.u.cfg.Activity
}
