package object

import (
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/tier"
)

// Damage is an object that a checkpoint needs, and that is missing or is not
// what was written. It matches [fault.ErrCorrupt].
type Damage struct {
	Save  format.ID // the save that the object belongs to, which may be a lender
	Name  string    // of the object
	Cause error
}

func (d *Damage) Error() string { return d.Name + ": " + d.Cause.Error() }
func (d *Damage) Unwrap() error { return d.Cause }

// ReadError adds the object's name to an error from reading it. If the error says that the
// object is missing or corrupt, the result is a [*Damage]. Nil stays nil.
func ReadError(save format.ID, name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, tier.ErrNotFound):
		return &Damage{Save: save, Name: name, Cause: corrupt("it is missing")}
	case errors.Is(err, fault.ErrCorrupt):
		return &Damage{Save: save, Name: name, Cause: err}
	}
	return fmt.Errorf("read %s: %w", name, err)
}

func corrupt(why string) error { return fmt.Errorf("%w: %s", fault.ErrCorrupt, why) }
