package format

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

func TestANewerFormatIsNotDamage(t *testing.T) {
	const version, features = 28, 24 // from the end
	for _, field := range []int{version, features} {
		file := encodeShard(t, sampleShard())
		end := len(file)
		file[end-field]++
		if _, err := readIndex(file); !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("a flipped bit gives %v", err)
		}
		sealed := file[end-sealSize-int(binary.LittleEndian.Uint32(file[end-sealSize:])) : end-8]
		binary.LittleEndian.PutUint64(file[end-8:], xxh3.Hash(sealed))
		if _, err := readIndex(file); !errors.Is(err, fault.ErrNewerFormat) || errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("a newer format gives %v", err)
		}
	}
}
