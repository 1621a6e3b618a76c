package group

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// envelope is a message as it is stored.
type envelope struct {
	Checksum string          `json:"checksum"`
	Body     json.RawMessage `json:"body"`
}

// checksum covers the path too, so that a message counts only in the launch and
// the round for which it was written.
func checksum(path string, body []byte) string {
	return fmt.Sprintf("%x", format.Checksum(append([]byte(path), body...)))
}

// seal returns a message in its envelope.
func seal[M any](path string, message M) ([]byte, error) {
	body, err := json.Marshal(message)
	return fmt.Appendf(nil, `{"checksum":%q,"body":%s}`, checksum(path, body), body), err
}

// unseal returns the body that is in an envelope.
func unseal(path string, data []byte) ([]byte, error) {
	var e envelope
	if json.Unmarshal(data, &e) != nil || e.Checksum != checksum(path, e.Body) {
		return nil, fmt.Errorf("%w: it fails its checksum", fault.ErrCorrupt)
	}
	return e.Body, nil
}

// send tries once to create a message. If there is one of that name, it stands.
func send[M any](ctx context.Context, g Group, name string, message M) error {
	path := g.path(name)
	data, err := seal(path, message)
	if err != nil {
		return err
	}
	return object.Ensure(ctx, g.Store, path, data)
}

// Post creates a message, retrying until ctx ends. If there is one of that name
// already, it stands.
func Post[M any](ctx context.Context, g Group, name string, message M) error {
	return wait.Retry(ctx, g.patience(), func() error { return send(ctx, g, name, message) })
}

// Read returns a message, or false if there is none yet.
func Read[M any](ctx context.Context, g Group, name string) (message M, found bool, err error) {
	path := g.path(name)
	var body []byte
	err = object.Reread(func() (err error) {
		body, err = g.readBody(ctx, path)
		return err
	})
	if err == nil && body != nil {
		err = json.Unmarshal(body, &message)
	}
	if errors.Is(err, fault.ErrCorrupt) {
		// The cause is not wrapped, since callers take ErrCorrupt to mean that a save is bad.
		err = fmt.Errorf("%w: the message %s cannot be read; start the job again: %s", tier.ErrUnusable, path, err.Error())
	}
	return message, err == nil && body != nil, err
}

// readBody returns nil if there is no such message.
func (g Group) readBody(ctx context.Context, path string) ([]byte, error) {
	data, err := object.ReadAll(ctx, g.Store, path, limit.Message)
	if errors.Is(err, tier.ErrNotFound) {
		return nil, nil
	}
	if err != nil || !g.Term.Signed() { // the first release wrote bare bodies
		return data, err
	}
	return unseal(path, data)
}

// Await polls until a message has been posted, and returns it.
func Await[M any](ctx context.Context, g Group, name string) (message M, err error) {
	if err := wait.Stagger(ctx, g.Rank, g.World); err != nil {
		return message, err
	}
	err = wait.Until(ctx, g.polls(g.World), g.patience(), func() (found bool, err error) {
		message, found, err = Read[M](ctx, g, name)
		return found, err
	})
	return message, err
}
