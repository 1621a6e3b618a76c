package shard_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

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

func TestJSONReplacesTheWholeValue(t *testing.T) {
	type cursor struct {
		Epoch int `json:",omitempty"`
		Seen  map[string]int
	}
	var saved cursor
	v := shard.JSON(&saved)
	saved.Seen = map[string]int{"a": 1} // read when saved, not when described
	var stored bytes.Buffer
	got := cursor{Epoch: 3, Seen: map[string]int{"stale": 2}}
	if err := errors.Join(v.Save(&stored), shard.JSON(&got).Load(&stored)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(saved, got); diff != "" {
		t.Error(diff)
	}
	if err := shard.JSON(&got).Load(strings.NewReader(`{"Epoch":5,"Seen":"x"}`)); err == nil || !cmp.Equal(saved, got) {
		t.Errorf("a failed load left %+v: %v", got, err)
	}
}

func TestBinaryResumesAGenerator(t *testing.T) {
	saved, got := rand.NewPCG(1, 2), rand.NewPCG(0, 0)
	var stored bytes.Buffer
	if err := errors.Join(shard.Binary(saved).Save(&stored), shard.Binary(got).Load(&stored)); err != nil || *saved != *got {
		t.Errorf("got %v, want %v: %v", got, saved, err)
	}
	if shard.Binary(got).Load(strings.NewReader("junk")) == nil {
		t.Error("junk was loaded")
	}
}
