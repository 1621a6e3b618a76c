package checkpoint

import (
	"github.com/cairnckpt/cairn/internal/format"
)

// ID identifies a save within a run. Generation is the number of the launch that made the
// save, and Seq is its number within that launch. The text form is "3-17". A step may be
// saved more than once, but an id is never used again.
type ID struct{ Generation, Seq int64 }

func (id ID) String() string { return format.ID(id).String() }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return format.ID(id).MarshalText() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error { return (*format.ID)(id).UnmarshalText(text) }
