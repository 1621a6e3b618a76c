package retention

import (
	"slices"
	"time"
)

// A Checkpoint is what a policy needs to know about one committed checkpoint.
type Checkpoint struct {
	// Step is the training step. It may repeat or fall after a restart.
	Step int64
	// Modified is when the checkpoint was committed.
	Modified time.Time
	// Accessed is when it was last read. A time before Modified counts as Modified.
	Accessed time.Time
	// Metrics holds its scores, by name.
	Metrics map[string]float64
	// Diverged says that it has a NaN, in a tensor or a metric.
	Diverged bool
	// History is equal for the checkpoints of one line of training, and differs
	// once a job has started over.
	History int64
	// Pins names its live pins and tags. Any one protects it.
	Pins []string
	// Unusable is "damaged", "rejected" (rolled back), or empty for a good
	// checkpoint. Any other word is treated like "damaged".
	Unusable string
	// Class is its access tier.
	Class Class
	// Moved is when it entered that tier, or zero if it was written there.
	Moved time.Time
	// Extents is all the storage it needs, including the shards of older
	// checkpoints from which it borrows unchanged chunks.
	Extents []Extent
}

// An Extent is storage that a checkpoint needs. Incremental checkpoints share
// keys, and a key costs the largest Bytes among the kept checkpoints that name it.
type Extent struct {
	Key   string
	Bytes int64
}

// A Class is an access tier. The empty Class counts as Hot.
type Class string

// The access tiers, from the most expensive to keep data in to the cheapest.
const (
	Hot     Class = "hot"
	Cool    Class = "cool"
	Cold    Class = "cold"
	Archive Class = "archive" // offline: must be rehydrated before it is read
)

// depth orders tiers by coldness. An unknown tier counts as Hot.
func (c Class) depth() int {
	return slices.Index([]Class{Cool, Cold, Archive}, c) + 1
}

// minimum is the shortest stay that Azure bills in the tier.
func (c Class) minimum() time.Duration {
	return [...]time.Duration{0, 30 * day, 90 * day, 180 * day}[c.depth()]
}

func (c *Checkpoint) good() bool       { return c.Unusable == "" }
func (c *Checkpoint) restorable() bool { return c.good() && c.Class != Archive }

func (c *Checkpoint) age(now time.Time) time.Duration { return since(now, c.Modified) }
func (c *Checkpoint) idle(now time.Time) time.Duration {
	return min(c.age(now), since(now, c.Accessed))
}

// stay is how long c has been in its tier.
func (c *Checkpoint) stay(now time.Time) time.Duration { return min(c.age(now), since(now, c.Moved)) }

// since counts a time in the future as now.
func since(now, t time.Time) time.Duration { return max(0, now.Sub(t)) }
