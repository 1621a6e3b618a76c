package shard_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/shard"
)

func TestJSONRefusesWhatItCannotSee(t *testing.T) {
	type cursor struct{ Step, hidden int }
	pcg := rand.NewPCG(1, 2)
	for name, v := range map[string]shard.Value{"struct": shard.JSON(pcg), "pointer": shard.JSON(&pcg)} {
		if err := v.Save(io.Discard); !errors.Is(err, shard.ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
	for name, v := range map[string]shard.Value{"time": shard.JSON(new(time.Time)), "empty": shard.JSON(&struct{}{}), "mixed": shard.JSON(&cursor{hidden: 1})} {
		if err := v.Save(io.Discard); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
