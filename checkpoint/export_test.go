package checkpoint

import "github.com/cairnckpt/cairn/internal/base/vfs"

// SetSeams replaces the spool's file system and the sizes of chunks and blocks.
func (c *Config) SetSeams(fsys vfs.FS, chunkSize, blockSize int) {
	c.seams = seams{fsys, chunkSize, blockSize}
}

// SetSeams is as for a Config.
func (o *RunOptions) SetSeams(fsys vfs.FS, chunkSize, blockSize int) {
	o.seams = seams{fsys, chunkSize, blockSize}
}

// Crash stops a job's background work without the courtesies of Close.
func (j *Job) Crash() {
	j.halt()
	j.session.Halt()
}
