package pack

import (
	"github.com/cairnckpt/cairn/shard"
)

// part is the bytes that this rank writes for one [format.Part]. There may be a million, so it
// is small.
type part struct {
	mem    []byte
	device *deviceRange // set in place of mem
}

type deviceRange struct {
	data      shard.Data
	off, size int
}

// trait is what else is known of a part.
type trait struct {
	canonical bool // Equal values always have equal bytes.
	private   bool // The bytes are an object's, encoded into memory of the state's own.
	sparse    bool // See [shard.SparseUpdates].
}

func partOf(data shard.Data, off, size int) part {
	if mem, ok := data.Bytes(); ok {
		return part{mem: mem[off : off+size]}
	}
	return part{device: &deviceRange{data, off, size}}
}

func (p part) size() int {
	if p.device != nil {
		return p.device.size
	}
	return len(p.mem)
}

// copyTo fills buf with the part's bytes from an offset on.
func (p part) copyTo(buf []byte, at int) error {
	if p.device != nil {
		return copyOut(p.device.data, buf, p.device.off+at)
	}
	copy(buf, p.mem[at:])
	return nil
}

// chunkElements returns how many elements go in a chunk of at most the given size. It is a
// multiple of 8, so that types of less than a byte are cut between bytes.
func chunkElements(dtype shard.DType, size int) int { return max(dtype.Len(size)&^7, 8) }

// chunkSize returns the size at which part i is cut.
func (s *State) chunkSize(i int) int {
	size, dtype := s.ChunkSize, s.dtypes[i]
	if dtype == "" {
		return size
	}
	if s.traits[i].sparse {
		size = min(s.sparseChunkSize(), size)
	}
	return dtype.Size(chunkElements(dtype, size))
}

// sparseChunkSize is as small as leaves the index of a bearable size. It goes in powers of two,
// because nothing can be borrowed in the save in which it changes.
func (s *State) sparseChunkSize() int {
	const least, mostChunks = 8 << 10, 1 << 18
	size := least
	for size < s.ChunkSize && s.sparseSize > int64(size)*mostChunks {
		size *= 2
	}
	return size
}

// countChunks leaves out those of streams that have yet to run.
func (s *State) countChunks() (n int) {
	for i, p := range s.parts {
		size := s.chunkSize(i)
		n += (p.size() + size - 1) / size
	}
	return n
}
