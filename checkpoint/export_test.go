package checkpoint

import (
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/peer"
)

// SetSeams replaces the spool's file system and the sizes of chunks and blocks.
func (c *Config) SetSeams(fsys vfs.FS, chunkSize, blockSize int) {
	c.seams.fs, c.seams.chunkSize, c.seams.blockSize = fsys, chunkSize, blockSize
}

// SetPort replaces the network between ranks, for a job that does not roll back.
func (c *Config) SetPort(port peer.Port) { c.SetListen(func() peer.Port { return port }) }

// SetListen replaces the network between ranks.
func (c *Config) SetListen(listen func() peer.Port) { c.seams.listen = listen }

// SetSeams is as for a Config.
func (o *RunOptions) SetSeams(fsys vfs.FS, chunkSize, blockSize int) {
	o.seams = seams{fs: fsys, chunkSize: chunkSize, blockSize: blockSize}
}

// Crash stops a job's background work without the courtesies of Close.
func (j *Job) Crash() {
	j.halt()
	j.session().Halt()
}
