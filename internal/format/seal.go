package format

import (
	"encoding/binary"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

// Version is the newest format that this code reads, and the one it writes.
const Version = 1

// Sum is an XXH3-128 checksum, in its canonical big-endian form.
type Sum [16]byte

// Checksum returns the sum of data.
func Checksum(data []byte) Sum { return xxh3.Hash128(data).Bytes() }

// A seal ends every shard and manifest. It is the same in every version, so
// that a newer format is never mistaken for damage:
//
//	body length u32 | version u32 | required features u64 | magic [8] | XXH3-64 of all before
const sealSize = 32

const (
	shardMagic    = "CAIRNSHD"
	manifestMagic = "CAIRNMAN"
)

// seal appends a seal to body.
func seal(body []byte, magic string) []byte {
	le := binary.LittleEndian
	out := le.AppendUint32(body, uint32(len(body)))
	out = le.AppendUint32(out, Version)
	out = le.AppendUint64(out, 0)
	out = append(out, magic...)
	return le.AppendUint64(out, xxh3.Hash(out))
}

// unseal returns the sealed body with which data ends.
func unseal(data []byte, magic string) ([]byte, error) {
	le, end := binary.LittleEndian, len(data)-sealSize
	if end < 0 || string(data[end+16:end+24]) != magic {
		return nil, corrupt("it does not end as it should, so it is cut short or is not Cairn's")
	}
	start := end - int(le.Uint32(data[end:]))
	if start < 0 || xxh3.Hash(data[start:end+24]) != le.Uint64(data[end+24:]) {
		return nil, corrupt("it fails its checksum")
	}
	if version, features := le.Uint32(data[end+4:]), le.Uint64(data[end+8:]); version != Version || features != 0 {
		return nil, fmt.Errorf("%w (format %d, features %#x; this one reads format %d): upgrade to read it",
			fault.ErrNewerFormat, version, features, Version)
	}
	return data[start:end], nil
}

func corrupt(why string) error { return fmt.Errorf("%w: %s", fault.ErrCorrupt, why) }
