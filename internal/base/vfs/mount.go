package vfs

import (
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Mount is a mounted file system.
type Mount struct {
	Point, Type string
	Options     []string // those of its type
}

// MountOf returns the mount that a path is on, or would be on if it were made. It returns the
// zero Mount if that cannot be told.
func MountOf(fsys FS, path string) Mount {
	if _, isOS := fsys.(OS); !isOS {
		return Mount{}
	}
	resolved, err := filepath.EvalSymlinks(path)
	if parent := filepath.Dir(path); err != nil && parent != path {
		return MountOf(fsys, parent)
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.ParentsFilter(resolved)) // After an error there are none.
	var deepest Mount
	for _, m := range mounts {
		if len(m.Mountpoint) >= len(deepest.Point) { // Of two on one point, the later hides the other.
			deepest = Mount{m.Mountpoint, m.FSType, strings.Split(m.VFSOptions, ",")}
		}
	}
	return deepest
}
