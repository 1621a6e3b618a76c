package fault

import (
	"errors"
	"slices"
	"strings"
)

// Remote is an error in a form that can be sent to another rank as JSON. It keeps the
// text, and which sentinel errors the original matched.
type Remote struct {
	Text  string `json:"text"`
	Codes []Code `json:"codes,omitempty"` // of the sentinels that it matches
}

// ToRemote returns err as a Remote, or nil if err is nil.
func ToRemote(err error) *Remote {
	if err == nil {
		return nil
	}
	r := &Remote{Text: ShortText(err)}
	for _, k := range kinds() {
		if errors.Is(err, k.err) {
			r.Codes = append(r.Codes, k.code)
		}
	}
	return r
}

func (r *Remote) Error() string { return r.Text }

// Is reports whether the original error matched the sentinel target.
func (r *Remote) Is(target error) bool {
	return slices.ContainsFunc(kinds(), func(k kind) bool {
		return errors.Is(target, k.err) && slices.Contains(r.Codes, k.code)
	})
}

// ShortText returns an error's text, cut to a size that suits the catalog and the
// messages between ranks.
func ShortText(err error) string {
	const most = 2000
	text := err.Error()
	if len(text) > most {
		text = text[:most] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}
