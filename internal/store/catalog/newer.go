package catalog

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

// newer holds what a later version of Cairn may have put in a catalog.
type newer struct {
	features

	// storedBody is the body as it was read, if it has unknown fields.
	storedBody json.RawMessage
	// unknownPolicy is the stored policy if this version does not understand all
	// of it. Catalog.Policy is then zero, which keeps everything where it is.
	unknownPolicy json.RawMessage
	policyErr     error // why the policy was not understood
}

// features names what a program must implement in order to use a run. This
// version implements none.
type features struct {
	ReadFeatures  []string `json:"read_features,omitempty"`
	WriteFeatures []string `json:"write_features,omitempty"`
}

func (f features) checkReadable() error {
	if len(f.ReadFeatures) == 0 {
		return nil
	}
	return fmt.Errorf("the catalog was %w, and reading it needs the features %.80q: upgrade to use this run",
		fault.ErrNewerFormat, f.ReadFeatures)
}

// CheckWritable gives [fault.ErrNewerFormat] if this version must not add, change
// or delete anything in the run.
func (f features) CheckWritable() error {
	missing := slices.Concat(f.ReadFeatures, f.WriteFeatures)
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the catalog was %w, and changing the run needs the features %.80q: upgrade to do more than read it",
		fault.ErrNewerFormat, missing)
}

// CheckPolicy gives [fault.ErrNewerFormat] if the stored policy has a rule or a
// value that this version does not know.
func (c *Catalog) CheckPolicy() error {
	if c.unknownPolicy == nil || !c.Policy.IsZero() {
		return nil
	}
	return fmt.Errorf("the stored policy was %w (%s), so nothing is pruned or moved by it: upgrade, or give a policy of your own",
		fault.ErrNewerFormat, fault.ShortText(c.policyErr))
}
