package tier

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// Errors that drivers wrap. Cairn takes any other error to be one that will pass,
// and tries again.
var (
	// ErrNotFound means that the store answered, and has no such object.
	ErrNotFound = errors.New("no such object")
	// ErrExists means that Create found the name taken.
	ErrExists = errors.New("object already exists")
	// ErrConflict means that Swap found another version.
	ErrConflict = errors.New("record changed since it was read")
	// ErrBrokenRecord means that a record exists and its contents are lost, or
	// are over 256 MiB and so too large to load. Remove clears it.
	ErrBrokenRecord = errors.New("record is damaged")
	// ErrDenied means that the credentials are wrong or lack a permission.
	ErrDenied = errors.New("access denied")
	// ErrUnusable means that the store cannot work as it is set up: a missing
	// container, say. It is never mistaken for an empty store.
	ErrUnusable = errors.New("store is not usable")
	// ErrNoSpace means that a disk or a quota is full.
	ErrNoSpace = errors.New("out of space")
	// ErrArchived means that an object must be rehydrated before it is read.
	ErrArchived = errors.New("archived")
	// ErrProtected means that a lease, a hold or a policy forbids a delete.
	ErrProtected = errors.New("object is protected from deletion")
	// ErrBadName means that a name fails [CheckName].
	ErrBadName = errors.New("invalid object name")
)

// CheckName reports whether every driver can hold an object of this name, and
// only inside its own root. Elements that start with a dot are reserved for the
// drivers' own use.
func CheckName(name string) error {
	const maxLen = 512
	ok := len(name) <= maxLen && fs.ValidPath(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == 0x7f || r == '\\' || r == ':' })
	for elem := range strings.SplitSeq(name, "/") {
		ok = ok && !strings.HasPrefix(elem, ".") && !strings.HasSuffix(elem, ".")
	}
	if !ok {
		return fmt.Errorf("%w: %.80q", ErrBadName, name)
	}
	return nil
}
