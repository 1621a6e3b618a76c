package catalog

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/tier"
)

// Row is a committed checkpoint.
type Row struct {
	ID        format.ID         `json:"id"`
	Step      int64             `json:"step"`
	World     int               `json:"world"`
	Committed time.Time         `json:"committed"`
	Bytes     int64             `json:"bytes"`  // of the state
	Stored    int64             `json:"stored"` // in its own shards
	Metrics   map[string]Metric `json:"metrics,omitempty"`
	Borrows   []Borrow          `json:"borrows,omitempty"`
	Origin    string            `json:"origin,omitempty"` // of a copy: "<run>/<id>"

	// DifferingReplicas names some tensors whose copies were seen to differ.
	DifferingReplicas []string `json:"differing_replicas,omitempty"`

	Damage   string    `json:"damage,omitempty"` // what was found
	Rejected bool      `json:"rejected,omitempty"`
	Pins     Marks     `json:"pins,omitempty"`
	Tags     Marks     `json:"tags,omitempty"`
	Accessed time.Time `json:"accessed,omitzero"`

	Class tier.Class `json:"class,omitempty"` // that its objects should have
	Moved time.Time  `json:"moved,omitzero"`
	// Moving says that some objects may not be in Class yet. Until they are, a
	// row that is leaving the archive is Thawing too.
	Moving      bool `json:"moving,omitempty"`
	Rehydrating bool `json:"thawing,omitempty"`
}

// Borrow is the shards of an older save that hold some of a row's chunks.
type Borrow struct {
	Save  format.ID    `json:"save"`
	Ranks format.Ranks `json:"ranks"`
	Bytes int64        `json:"bytes"` // the whole size of those shards
}

// Good reports whether the row is neither damaged nor rolled back.
func (r *Row) Good() bool { return r.Damage == "" && !r.Rejected }

// Unread reports whether a repair listed the row without its manifest. Its step
// is then unknown, and it may borrow from any older save.
func (r *Row) Unread() bool { return r.Committed.IsZero() }

// Archived reports whether the row cannot be read until it is rehydrated.
func (r *Row) Archived() bool { return r.Class == tier.Archive || r.Rehydrating }

// Restorable reports whether a job may resume from the row.
func (r *Row) Restorable() bool { return r.Good() && !r.Archived() }

// CheckRestorable says why the row is not Restorable, if it is not.
func (r *Row) CheckRestorable() error {
	switch {
	case r.Damage != "":
		return fmt.Errorf("checkpoint %s (step %d) is %w; it was marked so because of %s", r.ID, r.Step, fault.ErrCorrupt, r.Damage)
	case r.Rejected:
		return fmt.Errorf("%w: %s (step %d) was rolled back", fault.ErrNotFound, r.ID, r.Step)
	case r.Archived():
		return fmt.Errorf("checkpoint %s (step %d) is %w: run `cairn rehydrate STORE --id %[1]s` until it reports it ready", r.ID, r.Step, tier.ErrArchived)
	}
	return nil
}

// Saves returns the saves whose objects the row needs, its own first.
func (r *Row) Saves() []format.ID {
	ids := []format.ID{r.ID}
	for _, b := range r.Borrows {
		ids = append(ids, b.Save)
	}
	return ids
}

// Protectors returns the names of the row's live pins and tags.
func (r *Row) Protectors(now time.Time) []string {
	var names []string
	for _, m := range slices.Concat(r.Pins.Live(now), r.Tags.Live(now)) {
		names = append(names, m.Name)
	}
	return names
}

// ReaderPin starts the names of the pins that readers hold while they load.
const ReaderPin = "reader-"

// IsReaderPin reports whether a name is of the kind that readers use.
func IsReaderPin(name string) bool { return strings.HasPrefix(name, ReaderPin) }

// Mark is a pin or a tag.
type Mark struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires,omitzero"`
}

// Marks is a set of pins, or of tags.
type Marks []Mark

// Live returns the marks that have not expired.
func (ms Marks) Live(now time.Time) Marks {
	return slices.DeleteFunc(slices.Clone(ms), func(m Mark) bool { return !m.Expires.IsZero() && !m.Expires.After(now) })
}

// Has reports whether there is a mark of this name.
func (ms Marks) Has(name string) bool {
	return slices.ContainsFunc(ms, func(m Mark) bool { return m.Name == name })
}

// Without returns the marks of other names.
func (ms Marks) Without(name string) Marks {
	return slices.DeleteFunc(slices.Clone(ms), func(m Mark) bool { return m.Name == name })
}

// Set adds or renews a mark, and forgets the expired ones.
func (ms *Marks) Set(m Mark, now time.Time) error {
	others := ms.Live(now).Without(m.Name)
	if len(others) >= limit.Marks {
		return fmt.Errorf("a checkpoint is limited to %d pins and %d tags", limit.Marks, limit.Marks)
	}
	if err := CheckLabel(m.Name); err != nil {
		return err
	}
	others = append(others, m)
	*ms = others
	return nil
}

// CheckLabel reports whether the catalog can hold a name of a metric, a pin or
// a tag.
func CheckLabel(name string) error {
	if name == "" || len(name) > limit.NameBytes || !utf8.ValidString(name) {
		return fmt.Errorf("%.80q cannot name a metric, a pin or a tag: use 1 to %d bytes of UTF-8", name, limit.NameBytes)
	}
	return nil
}

// Metric is a number that JSON holds even if it is not finite: then as the
// string "NaN", "+Inf" or "-Inf".
type Metric float64

// MarshalJSON implements json.Marshaler.
func (m Metric) MarshalJSON() ([]byte, error) {
	text := strconv.FormatFloat(float64(m), 'g', -1, 64)
	if math.IsNaN(float64(m)) || math.IsInf(float64(m), 0) {
		return json.Marshal(text)
	}
	return []byte(text), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *Metric) UnmarshalJSON(data []byte) error {
	text := string(data)
	if unquoted, err := strconv.Unquote(text); err == nil {
		text = unquoted
	}
	x, err := strconv.ParseFloat(text, 64)
	*m = Metric(x)
	return err
}

// ConvertMetrics copies metrics from one number type to the other.
func ConvertMetrics[To, From ~float64](metrics map[string]From) map[string]To {
	if len(metrics) == 0 {
		return nil
	}
	out := make(map[string]To, len(metrics))
	for name, x := range metrics {
		out[name] = To(x)
	}
	return out
}
