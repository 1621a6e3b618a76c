package peer

import (
	"context"
	"net"
)

type wrapperKey struct{}

// WithListener returns a context under which [Listen] passes its socket through wrap. The
// benchmark uses it to give loopback the speed of a real link.
func WithListener(ctx context.Context, wrap func(net.Listener) net.Listener) context.Context {
	return context.WithValue(ctx, wrapperKey{}, wrap)
}

func wrapListener(ctx context.Context, l net.Listener) net.Listener {
	if wrap, ok := ctx.Value(wrapperKey{}).(func(net.Listener) net.Listener); ok {
		return wrap(l)
	}
	return l
}
