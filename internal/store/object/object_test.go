package object_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

func TestOnlyACleanEndMeansThatAnObjectIsShort(t *testing.T) {
	broken := fmt.Errorf("the connection broke: %w", io.EOF)
	for end, want := range map[error]error{io.EOF: object.ErrShort, io.ErrUnexpectedEOF: io.ErrUnexpectedEOF, broken: broken} {
		err := object.Fill(io.MultiReader(strings.NewReader("abc"), iotest.ErrReader(end)), make([]byte, 4))
		if !errors.Is(err, want) {
			t.Errorf("a reader that ends with %q gives %v", end, err)
		}
	}
	if err := object.Fill(iotest.DataErrReader(strings.NewReader("abcd")), make([]byte, 4)); err != nil {
		t.Errorf("an end that comes with the last byte gives %v", err)
	}
}

func TestEnsureReplacesNothingAndReadAllHasALimit(t *testing.T) {
	ctx, store := t.Context(), memstore.New()
	if err := errors.Join(object.Ensure(ctx, store, "a", []byte("first")), object.Ensure(ctx, store, "a", []byte("other"))); err != nil {
		t.Fatal(err)
	}
	if data, err := object.ReadAll(ctx, store, "a", 5); err != nil || string(data) != "first" {
		t.Errorf("got %q and %v", data, err)
	}
	if _, err := object.ReadAll(ctx, store, "a", 4); !errors.Is(err, fault.ErrCorrupt) {
		t.Errorf("an object over the limit gives %v", err)
	}
}

func TestAFindingIsBelievedOnlyWhenItHasComeThreeTimes(t *testing.T) {
	missing, corrupt := tier.ErrNotFound, fault.ErrCorrupt
	for _, replies := range [][]error{
		{nil},
		{io.ErrClosedPipe},
		{corrupt, corrupt, corrupt},
		{missing, missing, corrupt, nil},
		{missing, corrupt, missing, corrupt, missing},
	} {
		reads := 0
		err := object.Reread(func() error {
			reads++
			return replies[min(reads, len(replies))-1]
		})
		if reads != len(replies) || !errors.Is(err, replies[len(replies)-1]) {
			t.Errorf("the replies %q give %v, after %d reads", replies, err, reads)
		}
	}
}
