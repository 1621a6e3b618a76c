package memstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/tier"
)

// The values of [Op.Kind].
const (
	OpCreate = "create" // Compose too
	OpRead   = "read"
	OpList   = "list"
	OpRemove = "remove" // one for each name
	OpLoad   = "load"
	OpSwap   = "swap"
	OpClass  = "class"
)

// Op describes one request.
type Op struct {
	Kind, Name string
	// Bytes is what a create or a swap sends, or what a read asks for. It is
	// zero for a read to the end.
	Bytes int64
}

// Hook stands between a client and its store. It sends the request by calling
// do, and what it returns is the client's error. It may call do any number of
// times, with any context, and even after it has returned: the client gets
// the results of the last call that ended before then.
type Hook func(ctx context.Context, op Op, do func(context.Context) error) error

// Intercept returns one client's view of store, in which every request passes
// through hook. Objects are buffered whole in both directions.
//
// The view is a [tier.Classer], a [tier.Composer] and a [tier.Clock]; where store is
// not, these give [errors.ErrUnsupported].
func Intercept(store tier.Store, hook Hook) tier.Store {
	return Tamper(store, hook, func(Op, []byte) {})
}

// Tamper is [Intercept] over a link that can garble replies. Alter may change
// the bytes of each read or load that reaches the client, if there are any.
// What is stored stays as it is.
func Tamper(store tier.Store, hook Hook, alter func(op Op, reply []byte)) tier.Store {
	return &view{store, hook, alter}
}

type view struct {
	tier.Store
	hook  Hook
	alter func(Op, []byte)
}

func unwrap(store tier.Store) tier.Store {
	for {
		v, ok := store.(*view)
		if !ok {
			return store
		}
		store = v.Store
	}
}

// call sends a request that has a result through the hook.
func call[T any](ctx context.Context, hook Hook, op Op, do func(context.Context) (T, error)) (T, error) {
	var (
		mu     sync.Mutex
		result T
	)
	err := hook(ctx, op, func(ctx context.Context) error {
		r, err := do(ctx)
		mu.Lock()
		defer mu.Unlock()
		result = r
		return err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	mu.Lock()
	defer mu.Unlock()
	return result, nil
}

func forEach(names []string, do func(name string) error) error {
	var errs []error
	for _, name := range names {
		errs = append(errs, do(name))
	}
	return errors.Join(errs...)
}

func (v *view) Create(ctx context.Context, name string, parts iter.Seq2[tier.Part, error]) error {
	data, err := gather(ctx, parts)
	if err != nil {
		return err
	}
	return v.hook(ctx, Op{OpCreate, name, int64(len(data))}, func(ctx context.Context) error {
		return v.Store.Create(ctx, name, tier.Bytes(data))
	})
}

func (v *view) Read(ctx context.Context, name string, off, n int64) (io.ReadCloser, error) {
	op := Op{OpRead, name, max(n, 0)}
	data, err := call(ctx, v.hook, op, func(ctx context.Context) ([]byte, error) {
		r, err := v.Store.Read(ctx, name, off, n)
		if err != nil {
			return nil, err
		}
		var buf bytes.Buffer
		_, err = io.Copy(&buf, r)
		return buf.Bytes(), errors.Join(err, r.Close())
	})
	if err != nil {
		return nil, err
	}
	if len(data) > 0 {
		v.alter(op, data)
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (v *view) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return listing(func() ([]tier.Info, error) {
		return call(ctx, v.hook, Op{Kind: OpList, Name: dir}, func(ctx context.Context) ([]tier.Info, error) {
			var infos []tier.Info
			for info, err := range v.Store.List(ctx, dir) {
				if err != nil {
					return nil, err
				}
				infos = append(infos, info)
			}
			return infos, nil
		})
	})
}

func (v *view) Remove(ctx context.Context, names ...string) error {
	return forEach(names, func(name string) error {
		return v.hook(ctx, Op{Kind: OpRemove, Name: name}, func(ctx context.Context) error {
			return v.Store.Remove(ctx, name)
		})
	})
}

func (v *view) Load(ctx context.Context, name string, have tier.Version) ([]byte, tier.Version, error) {
	type record struct {
		data    []byte
		version tier.Version
	}
	op := Op{Kind: OpLoad, Name: name}
	r, err := call(ctx, v.hook, op, func(ctx context.Context) (record, error) {
		data, version, err := v.Store.Load(ctx, name, have)
		return record{data, version}, err
	})
	if len(r.data) > 0 {
		v.alter(op, r.data)
	}
	return r.data, r.version, err
}

func (v *view) Swap(ctx context.Context, name string, old tier.Version, data []byte) (tier.Version, error) {
	data = bytes.Clone(data)
	return call(ctx, v.hook, Op{OpSwap, name, int64(len(data))}, func(ctx context.Context) (tier.Version, error) {
		return v.Store.Swap(ctx, name, old, data)
	})
}

func (v *view) SetClass(ctx context.Context, name string, class tier.Class) error {
	classer, ok := v.Store.(tier.Classer)
	if !ok {
		return fmt.Errorf("access tiers on %s: %w", v, errors.ErrUnsupported)
	}
	return v.hook(ctx, Op{Kind: OpClass, Name: name}, func(ctx context.Context) error {
		return classer.SetClass(ctx, name, class)
	})
}

// Now passes through the hook as a listing, which is what it takes on Blob.
func (v *view) Now(ctx context.Context) (time.Time, error) {
	clock, ok := v.Store.(tier.Clock)
	if !ok {
		return time.Time{}, fmt.Errorf("the clock of %s: %w", v, errors.ErrUnsupported)
	}
	return call(ctx, v.hook, Op{Kind: OpList, Name: "clock"}, clock.Now)
}

// Compose calls pace for the whole copy before the hook runs. The hook may send the
// request after Compose has returned, and by then pace must not be called.
func (v *view) Compose(ctx context.Context, name string, src tier.Store, spans []tier.Span, tail []byte, pace func(n int64) error) error {
	composer, ok := v.Store.(tier.Composer)
	if !ok {
		return fmt.Errorf("server-side copy to %s: %w", v, errors.ErrUnsupported)
	}
	spans, tail = slices.Clone(spans), bytes.Clone(tail)
	if pace != nil {
		size := int64(len(tail))
		for _, span := range spans {
			size += span.Len
		}
		if err := pace(size); err != nil {
			return err
		}
	}
	return v.hook(ctx, Op{OpCreate, name, int64(len(tail))}, func(ctx context.Context) error {
		return composer.Compose(ctx, name, unwrap(src), spans, tail, nil)
	})
}
