//go:build !linux

package vfs

import "os"

func openDirect(*os.File, int) *os.File { return nil }

func stopReadAhead(*os.File) {}

func dropCache(*os.File, int64, int64) {}

func (*osFile) ID() any { return nil }

func (*osFile) Reserve(int64) error { return nil }

func (*osFile) TryLock(int64, int64) (func(), bool) { return func() {}, true }

func onLocalDisk(string) bool { return false }
