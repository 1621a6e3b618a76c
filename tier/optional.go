package tier

import (
	"context"
	"time"
)

// Class is an access tier: colder ones cost less to keep and more to read.
type Class string

// The access tiers, warmest first.
const (
	Hot     Class = "hot"
	Cool    Class = "cool"
	Cold    Class = "cold"
	Archive Class = "archive" // unreadable until moved to another class
)

// Classer is a [Store] with access tiers.
type Classer interface {
	// SetClass moves an immutable object. Leaving the archive takes hours,
	// during which [Info.Rehydrating] is set and asking again is no error. An
	// account without the tier gives [errors.ErrUnsupported].
	SetClass(ctx context.Context, name string, class Class) error
}

// Span is a range of an immutable object.
type Span struct {
	Name     string
	Off, Len int64
}

// Composer is a [Store] that can copy from another without the bytes passing
// through this process.
type Composer interface {
	// Compose is like Create for an object made of spans of src, then tail. It
	// gives [errors.ErrUnsupported], having published nothing, if the service
	// cannot read src by itself. It calls pace, if not nil, with the size of
	// each request before sending it, and stops if pace fails.
	Compose(ctx context.Context, name string, src Store, spans []Span, tail []byte, pace func(n int64) error) error
}

// Retrier is a [Store] that repeats failed requests by itself.
type Retrier interface {
	// Retries counts the requests repeated so far.
	Retries() int64
}

// Clock is a [Store] that can tell the time.
type Clock interface {
	// Now returns the time, to within a second or two, by the clock that gives
	// [Info.Modified]. It leaves nothing in the store. It gives
	// [errors.ErrUnsupported] if this client has no way to read that clock.
	Now(ctx context.Context) (time.Time, error)
}

// Nester is a [Store] whose directories can be stores too, as those of a sweep's runs are.
type Nester interface {
	// Below returns the store in a directory that a listing of this one has named. It makes no
	// request, and need not be closed.
	Below(dir string) Store
}
