// Bridge is the shared library that the Python package cairnckpt loads. It passes calls on to
// Cairn's public API, and decides nothing itself.
//
// A call is a request and its arguments in JSON, with a list of the caller's buffers. It runs on a
// goroutine while the caller polls, so that Python can run its signal handlers between polls, and cancel it.
//
// The caller numbers each call, and each object that a call is to make. So wherever an exception
// interrupts the caller, it still knows what to cancel and to release.
//
// The interface is private to the package, which always ships with the library that it was built with.
package main

/*
#include <stdint.h>
#include <stdlib.h>

typedef struct {
	void *first;
	size_t size;
} cairn_buffer;
*/
import "C"

import (
	"runtime/cgo"
	"time"
	"unsafe"
)

func main() {}

func engineOf(handle C.uintptr_t) *engine { return cgo.Handle(handle).Value().(*engine) }

// cairnNew returns the handle that the other functions take. It lasts as long as the process.
//
//export cairnNew
func cairnNew() C.uintptr_t { return C.uintptr_t(cgo.NewHandle(newEngine())) }

// cairnStart begins a call. The request and the list are copied. The memory that the list points to
// must stay until the call has ended, or for a borrowed save until the job has written it.
//
//export cairnStart
func cairnStart(handle C.uintptr_t, id C.int64_t, request *C.char, list *C.cairn_buffer, count C.size_t) {
	buffers := make([][]byte, count)
	for i, b := range unsafe.Slice(list, count) {
		buffers[i] = unsafe.Slice((*byte)(b.first), b.size)
	}
	engineOf(handle).start(int64(id), []byte(C.GoString(request)), buffers)
}

// cairnPoll waits a while for a call to end, and returns a reply in JSON, to be given to cairnFree.
//
//export cairnPoll
func cairnPoll(handle C.uintptr_t, id C.int64_t, milliseconds C.int) *C.char {
	return C.CString(string(engineOf(handle).poll(int64(id), time.Duration(milliseconds)*time.Millisecond)))
}

// cairnCancel asks a call to end. It has not done so until cairnPoll says that it has.
//
//export cairnCancel
func cairnCancel(handle C.uintptr_t, id C.int64_t) { engineOf(handle).cancel(int64(id)) }

//export cairnFree
func cairnFree(reply *C.char) { C.free(unsafe.Pointer(reply)) }
