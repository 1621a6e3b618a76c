package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// The names of the probes, which are the objects and the record that the checks
// write, and the content of the small one.
const (
	smallProbe  = "object"
	recordProbe = "record"
	largeProbe  = "large"
	content     = "written by cairn doctor"
)

// Fixes for a store that answers, and answers wrongly.
const (
	unsafeStore = "do not train on this store, since two jobs could overwrite each other; use Blob Storage or S3 directly, or a POSIX file system"
	staleStore  = "remove any proxy or cache between this machine and the store"
)

func (e *exam) name(probe string) string { return e.dir + "/" + probe }

func (e *exam) createStore(ctx context.Context) Check {
	service, ok := e.Store.(interface {
		CreateContainer(context.Context) (bool, error)
	})
	if !ok {
		fsys := vfs.OS{Shared: e.Shared}
		err := vfs.MkdirAll(fsys, e.root)
		if err == nil {
			_, err = fsys.ReadDir(e.root) // A file may have the name.
		}
		if err != nil {
			return failed(err, "choose a directory that this user may make")
		}
		return passed("the directory exists")
	}
	fix := fixesFor(e.Store)
	// A credential that serves a job need not have the right to create a container.
	if _, _, err := e.Store.Load(ctx, format.CatalogName, ""); err == nil || errors.Is(err, tier.ErrNotFound) {
		return passed("the %s was there already", fix.container)
	}
	switch created, err := service.CreateContainer(ctx); {
	case errors.Is(err, tier.ErrDenied):
		return failed(err, fix.createDenied)
	case err != nil:
		return e.storeFailed(err, "create")
	case !created:
		return passed("the %s was there already", fix.container)
	}
	return passed("created the %s", fix.container)
}

func (e *exam) credentials(ctx context.Context) Check {
	_, _, err := e.Store.Load(ctx, format.CatalogName, "")
	if err != nil && !errors.Is(err, tier.ErrNotFound) && !errors.Is(err, tier.ErrBrokenRecord) {
		return e.storeFailed(err, "read")
	}
	return passed("may read %s", e.Store)
}

func (e *exam) catalog(ctx context.Context) Check {
	cat, err := catalog.LoadForWrite(ctx, e.Store)
	switch {
	case errors.Is(err, fault.ErrLostCatalog):
		return failed(err, "stop all jobs on this store, and run `cairn repair STORE`")
	case errors.Is(err, fault.ErrNewerFormat):
		return failed(err, "install a newer Cairn")
	case err != nil:
		return e.storeFailed(err, "read and list")
	case cat.Generation == 0:
		return passed("no run here yet; if you expected one, check the location")
	case len(cat.Rows) == 0:
		return passed("generation %d, no checkpoints yet", cat.Generation)
	}
	latest := cat.Latest()
	if latest == nil {
		return failed(fmt.Errorf("none of the %d checkpoints can be restored", len(cat.Rows)),
			"`cairn ls STORE` shows why; rehydrate an archived one, or copy a sound one from another store")
	}
	e.stateBytes, e.shardBytes = latest.Bytes, latest.Bytes/int64(max(latest.World, 1))
	return passed("generation %d, latest checkpoint %s (step %d)", cat.Generation, latest.ID, latest.Step)
}

func (e *exam) create(ctx context.Context, probe, data string) error {
	ctx, cancel := e.beginWrite(ctx, probe)
	defer cancel()
	return e.Store.Create(ctx, e.name(probe), tier.Bytes([]byte(data)))
}

func (e *exam) write(ctx context.Context) Check {
	err := e.create(ctx, smallProbe, content)
	if errors.Is(err, tier.ErrDenied) || errors.Is(err, tier.ErrUnusable) {
		e.written = nil // the store answered, and took nothing
	}
	if err != nil {
		return e.storeFailed(err, "write")
	}
	return passed("may create objects")
}

// fetch copies a probe to w.
func (e *exam) fetch(ctx context.Context, probe string, off, n int64, w io.Writer) error {
	r, err := e.Store.Read(ctx, e.name(probe), off, n)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, r)
	return errors.Join(err, r.Close())
}

func (e *exam) read(ctx context.Context) Check {
	const off, n = 3, 7
	var got strings.Builder
	if err := e.fetch(ctx, smallProbe, off, n, &got); err != nil {
		return e.storeFailed(err, "read")
	}
	if got.String() != content[off:off+n] {
		return failed(errors.New("a range of an object came back changed"), staleStore)
	}
	return passed("reads back a range of what it wrote")
}

func (e *exam) list(ctx context.Context) Check {
	infos, err := object.List(ctx, e.Store, e.dir)
	if err != nil {
		return e.storeFailed(err, "list")
	}
	if !slices.ContainsFunc(infos, func(info tier.Info) bool { return info.Name == smallProbe }) {
		return failed(errors.New("a new object is missing from the listing"), staleStore)
	}
	return passed("lists a new object at once")
}

func (e *exam) createOnly(ctx context.Context) Check {
	err := e.create(ctx, smallProbe, "a second writer")
	if err != nil && !errors.Is(err, tier.ErrExists) {
		return e.storeFailed(err, "write")
	}
	var got strings.Builder
	if err := e.fetch(ctx, smallProbe, 0, -1, &got); err != nil {
		return e.storeFailed(err, "read")
	}
	if err == nil || got.String() != content {
		return failed(errors.New("an object could be created twice"), unsafeStore)
	}
	return passed("refuses to overwrite an object")
}

func (e *exam) swap(ctx context.Context) Check {
	ctx, cancel := e.beginWrite(ctx, recordProbe)
	defer cancel()
	name := e.name(recordProbe)
	first, err := e.Store.Swap(ctx, name, "", []byte("first"))
	if err == nil {
		_, err = e.Store.Swap(ctx, name, first, []byte("second"))
	}
	if err != nil {
		return e.storeFailed(err, "write")
	}
	for _, stale := range []tier.Version{"", first} {
		if _, err := e.Store.Swap(ctx, name, stale, []byte("stale")); err == nil {
			return failed(errors.New("a writer with a stale version replaced a record"), unsafeStore)
		} else if !errors.Is(err, tier.ErrConflict) {
			return e.storeFailed(err, "write")
		}
	}
	return passed("replaces a record only at the expected version")
}

func (e *exam) delete(ctx context.Context) Check {
	if err := e.Store.Remove(ctx, e.name(smallProbe)); err != nil {
		return e.storeFailed(err, "delete")
	}
	if e.fetch(ctx, smallProbe, 0, -1, io.Discard) == nil {
		return failed(errors.New("a deleted object can still be read"), staleStore)
	}
	return passed("may delete objects")
}
