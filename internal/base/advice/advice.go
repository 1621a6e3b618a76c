// Package advice lets a store say what it has noticed about how it is set up: things that
// do not make a request fail now, but that will cost money or stop a job later.
package advice

import "github.com/cairnckpt/cairn/tier"

// Note is what a store knows about one topic.
type Note struct {
	Topic  string // names the check in `cairn doctor`
	Detail string // stays the same for as long as the facts do, so that it is warned of once
	Fix    string // empty if all is well
}

// Giver is a store that has advice.
type Giver interface {
	// Advice makes no request. It goes by the replies to those made so far, and leaves out
	// a topic that none of them has shown.
	Advice() []Note
}

// From returns a store's advice, if it has any.
func From(store tier.Store) []Note {
	if giver, ok := store.(Giver); ok {
		return giver.Advice()
	}
	return nil
}
