package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
)

// engine has the calls that are in progress and the objects that calls have made, by the
// caller's numbers.
type engine struct {
	methods map[string]method
	log     logQueue
	calls   sync.Map
	objects sync.Map
}

func newEngine() *engine {
	return &engine{methods: map[string]method{
		"environment": on((*engine).setEnvironment),
		"release":     on((*engine).release),
		"open":        on((*engine).openRun),
		"join":        on((*engine).join),
		"stop":        on((*engine).newStop),

		"stop.request": on((*stop).request),

		"run.list":   on((*run).list),
		"run.open":   on((*run).open),
		"run.import": on((*run).importState),

		"snapshot.load": on((*snapshot).load),

		"job.due":           on((*job).due),
		"job.prepare":       on((*job).prepare),
		"job.save":          on((*job).save),
		"job.waitLocal":     on((*job).waitLocal),
		"job.wait":          on((*job).wait),
		"job.waitProtected": on((*job).waitProtected),
		"job.startOver":     on((*job).startOver),
		"job.restore":       on((*job).restore),
		"job.stats":         on((*job).stats),
		"job.close":         on((*job).close),

		"restore.next": on((*restore).next),
	}}
}

// request is the first of the two JSON values of a call. The second is the method's arguments.
type request struct {
	Method string
	Object int64 // whose method it is, or 0 for the engine
	New    int64 // the number for the object that the method makes
}

// An object is what the caller holds between calls.
type object interface {
	// release ends the object's work. Once it returns, the object uses no buffer of the caller's.
	release() error
}

// call is one request, from its start until a poll has returned its outcome.
type call struct {
	engine  *engine
	request request
	args    *json.Decoder
	buffers [][]byte // the caller's memory
	cancel  context.CancelFunc
	done    chan struct{}
	result  json.RawMessage
	err     error
}

// keep gives the caller the object that it has asked for.
func (c *call) keep(o object) { c.engine.objects.Store(c.request.New, o) }

// find returns one of the caller's objects.
func find[T any](e *engine, number int64) (T, error) {
	var found any = e
	if number != 0 {
		found, _ = e.objects.Load(number)
	}
	o, ok := found.(T)
	if !ok {
		return o, checkpoint.ErrClosed
	}
	return o, nil
}

type method func(context.Context, *call) (any, error)

// none is the arguments of a method that has none.
type none struct{}

// on makes a method that finds its receiver and decodes its arguments.
func on[Receiver, Args any](f func(Receiver, context.Context, *call, Args) (any, error)) method {
	return func(ctx context.Context, c *call) (any, error) {
		receiver, err := find[Receiver](c.engine, c.request.Object)
		if err != nil {
			return nil, err
		}
		var args Args
		if err := c.args.Decode(&args); err != nil {
			return nil, fmt.Errorf("an argument has the wrong type: %w", err)
		}
		return f(receiver, ctx, c, args)
	}
}

func (e *engine) start(id int64, text []byte, buffers [][]byte) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &call{engine: e, buffers: buffers, cancel: cancel, done: make(chan struct{})}
	e.calls.Store(id, c)
	go func() {
		defer close(c.done)
		defer cancel()
		c.result, c.err = c.perform(ctx, text)
	}()
}

func (c *call) perform(ctx context.Context, text []byte) (_ json.RawMessage, err error) {
	defer func() { // A panic would end the interpreter, with no chance to save.
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	c.args = json.NewDecoder(bytes.NewReader(text))
	c.args.DisallowUnknownFields()
	if err := c.args.Decode(&c.request); err != nil {
		return nil, err
	}
	method, ok := c.engine.methods[c.request.Method]
	if !ok {
		return nil, fmt.Errorf("there is no method %q", c.request.Method)
	}
	result, err := method(ctx, c)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

type reply struct {
	Running bool
	Result  json.RawMessage `json:",omitempty"`
	Failure *failure
	Log     []json.RawMessage // what any job or run has logged since the last reply
}

// poll forgets a call once it has returned its outcome. A call that it does not know is not running.
func (e *engine) poll(id int64, patience time.Duration) []byte {
	var r reply
	if found, ok := e.calls.Load(id); ok {
		c := found.(*call)
		select {
		case <-c.done:
			e.calls.Delete(id)
			r.Result, r.Failure = c.result, newFailure(c.err)
		case <-time.After(patience):
			r.Running = true
		}
	}
	r.Log = e.log.take()
	text, _ := json.Marshal(r) // It has only strings, and what has been encoded before.
	return text
}

func (e *engine) cancel(id int64) {
	if c, ok := e.calls.Load(id); ok {
		c.(*call).cancel()
	}
}

// release does nothing for an object that was never made, or has been released.
func (e *engine) release(_ context.Context, _ *call, args struct{ Object int64 }) (any, error) {
	o, ok := e.objects.LoadAndDelete(args.Object)
	if !ok {
		return nil, nil
	}
	return nil, o.(object).release()
}
