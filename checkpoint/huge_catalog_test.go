package checkpoint_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/driver/dirstore"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

func TestHugeCatalogIsRefusedUnreadAndRepaired(t *testing.T) {
	onSite(t, func(s *site) {
		root := s.TempDir()
		store := dirstore.New(memfs.Intercept(vfs.OS{}, func(op memfs.Op) error {
			if op.Kind == memfs.OpRead && strings.Contains(op.Path, "catalog.record") && op.Off+op.Bytes > 1<<20 {
				return errors.New("the huge file is being read")
			}
			return nil
		}), root)
		m := s.launch(1, func(c *checkpoint.Config) { c.Store = store })
		m.commit(1)
		m.close()
		versions, err := filepath.Glob(filepath.Join(root, "catalog.record", "v-*"))
		s.ok(err)
		s.ok(os.Truncate(versions[0], limit.Catalog+1))

		s.is(second(checkpoint.OpenRun(s.ctx, store, s.runOptions())), checkpoint.ErrLostCatalog, "size limit", "cairn repair")
		_, _, err = checkpoint.Repair(s.ctx, store, s.runOptions())
		s.ok(err)
		s.launch(1, func(c *checkpoint.Config) { c.Store = store }).restore(1).close()
	})
}
