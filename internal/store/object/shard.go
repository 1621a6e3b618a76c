package object

import (
	"github.com/cairnckpt/cairn/internal/format"
)

// ShardReader reads the sections at the end of a shard, in a store or in a file, each when it
// is asked for. It is not safe for concurrent use.
type ShardReader struct {
	format.Footer
	name   string
	readAt func(p []byte, off int64) error
	tail   []byte // as much of the end of the shard as has been read
}

// OpenShard reads the footer of a shard of the given size, and checks that the shard is of
// the given save and rank. It reads with readAt, which must fill p or fail. The name is only
// for errors.
func OpenShard(name string, save format.Location, rank int, size int64, readAt func(p []byte, off int64) error) (*ShardReader, error) {
	return openShard(name, save, rank, size, usualInfo, readAt)
}

// usualInfo is a size that nearly always covers a shard's footer and its info section.
const usualInfo = 16 << 10

// usualIndex is a size that covers the whole index of a shard of large tensors. Reading that much
// at first spares a round trip.
func usualIndex(size int64) int64 { return min(usualInfo+size/(format.MaxChunk/64), 1<<20) }

func openShard(name string, save format.Location, rank int, size, firstRead int64, readAt func(p []byte, off int64) error) (*ShardReader, error) {
	tail := make([]byte, min(size, firstRead))
	if size > 0 {
		if err := readAt(tail, size-int64(len(tail))); err != nil {
			return nil, ReadError(save.ID, name, err)
		}
	}
	footer, err := format.DecodeFooter(save, rank, tail, size)
	if err != nil {
		return nil, ReadError(save.ID, name, err)
	}
	return &ShardReader{Footer: footer, name: name, readAt: readAt, tail: tail}, nil
}

// section returns a section that has passed its checksum. It reads again before it gives up.
func (r *ShardReader) section(s format.Section) (data []byte, err error) {
	err = Reread(func() (err error) {
		data, err = r.sectionOfTail(s)
		if err != nil {
			r.tail = nil // the bad bytes may have come with an earlier read
		}
		return err
	})
	return data, err
}

// sectionOfTail returns a section, first extending the tail to its start if
// need be.
func (r *ShardReader) sectionOfTail(s format.Section) ([]byte, error) {
	if missing := r.Size - int64(len(r.tail)) - s.Offset; missing > 0 {
		longer := make([]byte, missing, r.Size-s.Offset)
		if err := r.readAt(longer, s.Offset); err != nil {
			return nil, err
		}
		longer = append(longer, r.tail...)
		r.tail = longer
	}
	data := r.tail[int64(len(r.tail))-(r.Size-s.Offset):][:s.Size]
	if format.Checksum(data) != s.Sum {
		return nil, corrupt("its index fails its checksum")
	}
	return data, nil
}

// Info reads the info section.
func (r *ShardReader) Info() (format.Info, error) {
	data, err := r.section(r.InfoSection())
	if err != nil {
		return format.Info{}, ReadError(r.ID, r.name, err)
	}
	info, err := format.DecodeInfo(data)
	return info, ReadError(r.ID, r.name, err)
}

// Layout reads the layout section, which [format.DecodeLayout] decodes.
func (r *ShardReader) Layout() ([]byte, error) {
	data, err := r.section(r.LayoutSection())
	return data, ReadError(r.ID, r.name, err)
}

// Index reads and decodes all three sections.
func (r *ShardReader) Index() (*format.Index, error) {
	layout, err := r.Layout()
	if err != nil {
		return nil, err
	}
	info, err := r.Info()
	if err != nil {
		return nil, err
	}
	table, err := r.section(r.TableSection())
	if err != nil {
		return nil, ReadError(r.ID, r.name, err)
	}
	x, err := format.DecodeIndex(&r.Footer, layout, table, info)
	return x, ReadError(r.ID, r.name, err)
}
