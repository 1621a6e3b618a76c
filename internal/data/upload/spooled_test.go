package upload_test

import (
	"errors"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

func TestOnlyABadFileMakesASpooledSaveBad(t *testing.T) {
	disk, store, weights := memfs.New(), memstore.New(), noise(8)
	var readErr error
	owner := spool.Open(memfs.Intercept(disk, func(op memfs.Op) error {
		if op.Kind == memfs.OpRead {
			return readErr
		}
		return nil
	}), "/spool", save(1).Run, "store").Own(&catalog.Catalog{Launch: catalog.NewLaunch("", 1)}, 0)
	must(t, owner.Write(t.Context(), newFeed(t, 1, weights), pool.New(4096, 0), spool.File{}))
	uploadAs := func(seq int64) error {
		return newUploader(store, upload.Auto).UploadSpooled(t.Context(), owner.Spool, owner.File(save(1).ID), save(seq).ID, nil)
	}
	wantFailure := func(of string, class fault.Class) {
		t.Helper()
		err := uploadAs(3)
		if !errors.Is(err, spool.ErrUnreadable) || fault.Classify(err) != class || len(store.Names()) != 1 {
			t.Errorf("%s gives %v, and the store has %v", of, err, store.Names())
		}
	}

	must(t, uploadAs(2))
	wantStored(t, store, 2, weights)

	readErr = errors.New("the disk is busy")
	wantFailure("a failed read", fault.Passing)
	readErr = nil

	path := disk.Files()[0]
	file, err := disk.ReadFile(path)
	must(t, err)
	file[0] ^= 1
	must(t, disk.WriteFile(path, file))
	wantFailure("a corrupt file", fault.BadSave)

	must(t, disk.Remove(path))
	wantFailure("a missing file", fault.BadSave)
}
