// Package remote makes requests to an object store over HTTP, for the drivers of Blob and S3.
//
// A driver says what to send, and what its service's replies mean. This package decides when to
// send it again ([Call]), when an attempt has stalled (watchdog.go), how many may be in flight
// while the service throttles ([Limiter]), and how a read goes on after it breaks off (read.go).
package remote

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Limits bounds a client's requests. The options of each driver have these fields, and explain them.
type Limits struct {
	RetryFor, StallTimeout time.Duration
	Concurrency            int
}

// WithDefaults fills in the limits that are zero.
func (l Limits) WithDefaults() (Limits, error) {
	if l.RetryFor < 0 || l.StallTimeout < 0 || l.Concurrency < 0 {
		return l, errors.New("RetryFor, StallTimeout and Concurrency must not be negative")
	}
	l.RetryFor = cmp.Or(l.RetryFor, 30*time.Second)
	l.StallTimeout = cmp.Or(l.StallTimeout, min(10*time.Second, l.RetryFor))
	l.Concurrency = cmp.Or(l.Concurrency, 64)
	return l, nil
}

// LongStall is how long a request may go without progress while the service works on it.
func (l Limits) LongStall() time.Duration { return 6 * l.StallTimeout }

// Service is what a client needs to know of a driver.
type Service struct {
	// Where returns the URL of an object without any credential, for use in messages.
	Where func(name string) string
	// SignIn waits for the secret that one attempt needs, and returns a context that holds it.
	// That wait does not count as a stall.
	SignIn func(context.Context) (context.Context, error)
	// Source names where the secret comes from.
	Source string
	// Classify says what an error of SignIn or of an attempt means, given the context of that.
	Classify func(context.Context, error) *Failure
}

// Client holds what the requests of one store share. It is safe for concurrent use.
type Client struct {
	Limits
	Uploads, Downloads *Limiter

	service Service
	latency latency
	retries atomic.Int64
}

// NewClient takes limits whose defaults have been filled in.
func NewClient(service Service, limits Limits) *Client {
	return &Client{Limits: limits, Uploads: NewLimiter(limits.Concurrency), Downloads: NewLimiter(limits.Concurrency), service: service}
}

// Retries counts the requests repeated so far.
func (c *Client) Retries() int64 { return c.retries.Load() }
