package main

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/open"
)

// conditions are how the server is to behave from now on.
type conditions struct {
	Link blobfake.Link
	// Stall is how long one read in 50 hangs: by turns before its reply, and
	// in the middle of it.
	Stall time.Duration
	// Disconnect drops the connections that are open now.
	Disconnect bool
}

type serverState struct {
	URL   string
	Stats blobfake.Stats // since the conditions last changed
}

// serveBlobs is a process of its own, so that the benchmark's CPU time and
// memory are the client's.
func serveBlobs(overTLS bool) error {
	server, err := blobfake.Start(blobfake.Options{Host: os.Getenv(addrVariable), TLS: overTLS})
	if err != nil {
		return err
	}
	defer server.Close()
	return answer(func(c conditions) (serverState, error) {
		const every = 50
		phase := mathrand.IntN(2 * every)
		if c.Disconnect {
			server.Disconnect()
		}
		server.SetLink(c.Link)
		server.Inject(func(r blobfake.Request) blobfake.Fault {
			switch nth := (r.Nth + phase) % (2 * every); {
			case r.Op == blobfake.Get && nth == 0:
				return blobfake.Fault{Delay: c.Stall}
			case r.Op == blobfake.Get && nth == every:
				return blobfake.Fault{Stall: c.Stall, After: 1 << 20}
			}
			return blobfake.Fault{}
		})
		defer server.ResetStats()
		return serverState{server.URL(""), server.Stats()}, nil
	})
}

// trustServers has this process, its children and rclone accept the certificate that every Blob
// server of the benchmark has, until distrust is called. The system's authorities still count.
func trustServers() (distrust func() error, err error) {
	const variable = "SSL_CERT_DIR" // Go reads it once, when it first checks a certificate.
	dir, err := os.MkdirTemp("", "cairn-bench-")
	if err != nil {
		return nil, err
	}
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	certificate, before := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), os.Getenv(variable)
	err = errors.Join(os.WriteFile(filepath.Join(dir, "server.pem"), certificate, 0o600), os.Setenv(variable, dir+":"+before))
	return func() error { return errors.Join(os.Setenv(variable, before), os.RemoveAll(dir)) }, err
}

// remote is a place of the benchmark's own in a store.
type remote struct {
	url    *url.URL
	server *child[conditions, serverState] // nil for a real store
	opened []tier.Store
}

// newRemote makes a place in the store at location or, if that is empty, in a
// new server, which it reaches over TLS as it would a real one.
func newRemote(ctx context.Context, location string) (r *remote, err error) {
	r = &remote{}
	if location == "" {
		// It outlasts an interrupt, since jobs drain to it as they close.
		r.server, err = startRole[conditions, serverState](context.WithoutCancel(ctx), tlsServerRole)
		if err != nil {
			return nil, err
		}
		state, err := r.server.ask(conditions{})
		if err != nil {
			return nil, errors.Join(err, r.server.Close())
		}
		location = state.URL
	}
	r.url, err = url.Parse(location)
	if err != nil {
		return nil, errors.New("-store is not a URL") // the cause would show a signature
	}
	r.url = r.url.JoinPath("cairn-bench-" + strings.ToLower(rand.Text()[:8]))
	return r, nil
}

// set returns what the server has done since the last set. A real store stays
// as it is.
func (r *remote) set(c conditions) (blobfake.Stats, error) {
	if r.server == nil {
		return blobfake.Stats{}, nil
	}
	state, err := r.server.ask(c)
	return state.Stats, err
}

// open returns a new client, with no connections yet.
func (r *remote) open(ctx context.Context, name string) (tier.Store, error) {
	store, err := open.URL(ctx, r.url.JoinPath(name).String())
	if err == nil {
		r.opened = append(r.opened, store)
	}
	return store, err
}

// Close removes everything that the benchmark stored.
func (r *remote) Close() (err error) {
	if r.server != nil {
		defer closing(&err, r.server)
	} else {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
		defer cancel()
		var store tier.Store
		if store, err = r.open(ctx, ""); err == nil {
			err = removeTree(ctx, store, "")
		}
		if err != nil {
			err = fmt.Errorf("remove %s from the store yourself: %w", path.Base(r.url.Path), err)
		}
	}
	for _, store := range r.opened {
		closing(&err, store)
	}
	return err
}

func removeTree(ctx context.Context, store tier.Store, dir string) error {
	infos, err := object.List(ctx, store, dir)
	var names []string
	for _, info := range infos {
		name := path.Join(dir, info.Name)
		if info.Dir {
			err = errors.Join(err, removeTree(ctx, store, name))
		}
		names = append(names, name)
	}
	return errors.Join(err, store.Remove(ctx, names...))
}
