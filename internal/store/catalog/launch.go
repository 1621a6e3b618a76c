package catalog

import (
	"time"

	"github.com/google/uuid"
)

// Launch describes one start of a job, or of a tool that writes.
type Launch struct {
	// Token is the launch's identity. A run and a generation are not enough for that:
	// a copy of a store has the same run, and goes on to the same generations.
	Token uuid.UUID `json:"token"`
	// ID is the name that the user or the launcher gave to the launch, if any.
	ID      string    `json:"id,omitempty"`
	World   int       `json:"world"`
	Tool    bool      `json:"tool,omitempty"`
	Spool   bool      `json:"spool,omitempty"` // whether its rank 0 has a spool
	Started time.Time `json:"started"`
}

// tokenVersion is the UUID version of the tokens of signed terms. The first release signs
// nothing, and its tokens are of version 4. The difference is in the token, and not in a
// field of its own, because that release drops the fields that it does not know.
const tokenVersion = 7

// NewLaunch returns a new launch of a job.
func NewLaunch(id string, world int) Launch {
	// It fails only if crypto/rand does, which never returns an error.
	return Launch{Token: uuid.Must(uuid.NewV7()), ID: id, World: world, Started: time.Now().UTC()}
}

// ToolLaunch returns a new launch of a tool. A tool that is started again under
// the same id, unless it is empty, carries on in the same generation.
func ToolLaunch(id string) Launch {
	launch := NewLaunch(id, 1)
	launch.Tool = true
	return launch
}

// Term is a launch's generation of a run: the right to commit.
type Term struct {
	Run        uuid.UUID
	Generation int64
	Token      uuid.UUID // the launch's token
}

// Signed reports whether the term's spool files, messages and shards are known to carry
// its token.
func (t Term) Signed() bool { return t.Token.Version() == tokenVersion }

// Term returns the current term.
func (c *Catalog) Term() Term { return Term{c.Run, c.Generation, c.Launch.Token} }
