//go:build linux || darwin || freebsd

package doctor

import "golang.org/x/sys/unix"

// freeBytes returns the space in dir that is left to users other than root.
func freeBytes(dir string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return int64(float64(stat.Bavail) * float64(stat.Bsize)), err // the fields' types vary by system
}
