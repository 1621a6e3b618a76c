package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const directFlag = unix.O_DIRECT

// eachFile passes over what a job deletes meanwhile.
func eachFile(dir string, do func(f *os.File, size int) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var f *os.File
		if err == nil && !entry.IsDir() {
			f, err = os.Open(path)
		}
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil
		}
		if f == nil {
			return err
		}
		info, err := f.Stat()
		if err == nil && info.Size() > 0 {
			err = do(f, int(info.Size()))
		}
		closing(&err, f)
		return err
	})
}

// evict drops the files under dir, which must be synced, from the page cache.
func evict(dir string) error {
	return eachFile(dir, func(f *os.File, _ int) error { return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) })
}

// cachedBytes returns how much of the files under dir is in the page cache.
func cachedBytes(dir string) (total float64, err error) {
	page := os.Getpagesize()
	err = eachFile(dir, func(f *os.File, size int) error {
		mem, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
		if err != nil {
			return err
		}
		pages := make([]byte, (size+page-1)/page)
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mem[0])), uintptr(size), uintptr(unsafe.Pointer(&pages[0])))
		for _, flags := range pages {
			total += float64(int(flags&1) * page)
		}
		if err := unix.Munmap(mem); err != nil || errno == 0 {
			return err
		}
		return errno
	})
	return total, err
}

// cpuSeconds returns the user and system time of this process.
func cpuSeconds() float64 {
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) != nil {
		return math.NaN()
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// peakResident returns the most memory that this process has held, or 0 if that
// is not known. Getrusage would count the parent's too.
func peakResident() (bytes int) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}
