package safetensors

import (
	"errors"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

func TestTensorsThatDifferDoNotLoadIntoOneBuffer(t *testing.T) {
	header := object(member("a", shard.U8, "[3]", 0, 3), member("b", shard.U8, "[3]", 3, 6))
	f := open(t, tree{single: encode(header, "xyzzyx")}.write(t))
	for shift := range 3 {
		got := make([]byte, 3+shift)
		err := f.Load(t.Context(), shard.State{"a": shard.Slice(got[:3]), "b": shard.Slice(got[shift:])})
		if shift == 2 { // the one byte that they share is equal
			if err != nil || string(got) != "xyzyx" {
				t.Errorf("loaded %q: %v", got, err)
			}
			continue
		}
		if !errors.Is(err, shard.ErrMismatch) {
			t.Fatalf("with b at %d: %v", shift, err)
		}
		wantMessage(t, err, `"a" and "b"`)
	}
}
