package fault

import (
	"errors"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/tier"
)

// Remote is an error on its way to another rank.
type Remote struct {
	Text  string   `json:"text"`
	Kinds []string `json:"kinds,omitempty"` // the texts of the sentinels that it matches
}

// Export returns err as a Remote, or nil.
func Export(err error) *Remote {
	if err == nil {
		return nil
	}
	r := &Remote{Text: Brief(err)}
	for _, kind := range []error{ErrCorrupt, ErrFenced, ErrLostCatalog, ErrPeer, ErrTimeout, tier.ErrArchived} {
		if errors.Is(err, kind) {
			r.Kinds = append(r.Kinds, kind.Error())
		}
	}
	return r
}

func (r *Remote) Error() string { return r.Text }

// Is matches the sentinels that the original did.
func (r *Remote) Is(target error) bool { return slices.Contains(r.Kinds, target.Error()) }

// Brief returns an error's text, cut to a size that suits the catalog and the
// messages between ranks.
func Brief(err error) string {
	const most = 2000
	text := err.Error()
	if len(text) > most {
		text = text[:most] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}
