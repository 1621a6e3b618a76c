package doctor

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/spool"
)

const otherSpool = "choose a directory on a local disk that this user may write, and that has room"

func (e *exam) spoolWrite(context.Context) Check {
	if err := spool.Probe(vfs.OS{Shared: e.Shared}, e.Spool); err != nil {
		return failed(err, otherSpool)
	}
	return passed("may write %s", e.Spool)
}

func (e *exam) spoolSpace(context.Context) Check {
	const saves = 4 // that a rank keeps in the spool by default
	return e.space(e.Spool, saves*e.shardBytes, "each rank on this node may spool")
}

func (e *exam) storeSpace(context.Context) Check {
	return e.space(e.root, e.stateBytes, "the next checkpoint may take")
}

// space compares the free space in dir with need, which is zero if not known.
func (e *exam) space(dir string, need int64, purpose string) Check {
	free, err := freeBytes(dir)
	if err != nil {
		return Check{Result: Warning, Detail: "free space is unknown: " + err.Error(), Fix: "see for yourself that " + dir + " has room"}
	}
	c := passed("%s free", units.FormatBytes(free))
	if need > 0 {
		c.Detail += fmt.Sprintf("; %s %s", purpose, units.FormatBytes(need))
	}
	switch {
	case free < e.Size:
		c.Result, c.Fix = Failed, "free at least "+units.FormatBytes(max(need, e.Size))+" there, or choose a larger disk"
	case free < need:
		c.Result, c.Fix = Warning, "free some space there, or choose a larger disk"
	}
	return c
}
