package catalog

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cairnckpt/cairn/internal/base/limit"
)

// ReaderPin starts the names of the pins that readers hold while they load.
const ReaderPin = "reader-"

// IsReaderPin reports whether a name is of the kind that readers use.
func IsReaderPin(name string) bool { return strings.HasPrefix(name, ReaderPin) }

// UnloadedPin is on a checkpoint that has values which a job's restore left out.
const UnloadedPin = "unloaded"

// Mark is a pin or a tag. Either keeps a checkpoint from being pruned or removed. Many
// checkpoints may have a pin of one name, but a tag is on only one at a time.
type Mark struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires,omitzero"` // zero is never
}

// ForUnloaded reports whether a job put this pin on for the sake of values that it did not
// restore. Those always expire, so one of that name which does not is a user's own.
func (m Mark) ForUnloaded() bool { return m.Name == UnloadedPin && !m.Expires.IsZero() }

// outlasts reports whether m never expires, or does so later than other.
func (m Mark) outlasts(other Mark) bool {
	return m.Expires.IsZero() || !other.Expires.IsZero() && m.Expires.After(other.Expires)
}

// Marks is a set of pins, or of tags.
type Marks []Mark

// Live returns a copy of the marks that have not expired.
func (ms Marks) Live(now time.Time) Marks {
	return slices.DeleteFunc(slices.Clone(ms), func(m Mark) bool { return !m.Expires.IsZero() && !m.Expires.After(now) })
}

// portable returns a copy of the live pins, without those that are about one store alone.
func (ms Marks) portable(now time.Time) Marks {
	return slices.DeleteFunc(ms.Live(now).Without(RepairPin), func(m Mark) bool { return IsReaderPin(m.Name) })
}

func (ms Marks) names() (names []string) {
	for _, m := range ms {
		names = append(names, m.Name)
	}
	return names
}

// Has reports whether there is a mark of this name.
func (ms Marks) Has(name string) bool {
	return slices.ContainsFunc(ms, func(m Mark) bool { return m.Name == name })
}

// Without returns a copy of the marks that have other names.
func (ms Marks) Without(name string) Marks {
	return slices.DeleteFunc(slices.Clone(ms), func(m Mark) bool { return m.Name == name })
}

// CheckLabel fails unless the catalog can hold name as that of a metric, a pin or a tag.
func CheckLabel(name string) error {
	if name == "" || len(name) > limit.NameBytes || !utf8.ValidString(name) {
		return fmt.Errorf("%.80q cannot name a metric, a pin or a tag: use 1 to %d bytes of UTF-8", name, limit.NameBytes)
	}
	return nil
}
