package dirstore_test

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

func TestAServersClockCannotBeReadWithoutWriting(t *testing.T) {
	disk := memfs.New()
	must(t, create(open(disk), "object", "data"))
	readOnly := memfs.Intercept(disk, func(op memfs.Op) error {
		if op.Mode&vfs.Write != 0 {
			return fs.ErrPermission
		}
		return nil
	})
	if now, err := open(readOnly).Now(t.Context()); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %s, %v; this host's clock says nothing of the server's", now, err)
	}
	if _, err := open(disk).Now(t.Context()); err != nil || len(disk.Files()) != 1 {
		t.Errorf("got %v, and left %v", err, disk.Files())
	}
}
