package fault

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnckpt/cairn/tier"
)

func TestAnErrorKeepsItsClassOnAnotherRank(t *testing.T) {
	for _, tc := range []struct {
		err  error
		want Class
	}{
		{io.ErrUnexpectedEOF, Passing},
		{syscall.EMFILE, Passing},
		{syscall.EIO, Passing},
		{ErrTimeout, Passing},
		{syscall.EACCES, Blocked},
		{tier.ErrProtected, Blocked},
		{errors.Join(ErrTimeout, tier.ErrDenied), Blocked},
		{fmt.Errorf("a chunk: %w", ErrCorrupt), BadSave},
		{errors.Join(ErrAbandoned, ErrFenced), Final},
	} {
		data, err := json.Marshal(ToRemote(tc.err))
		var remote *Remote
		if err = errors.Join(err, json.Unmarshal(data, &remote)); err != nil {
			t.Fatal(err)
		}
		if here, there := Classify(tc.err), Classify(remote); here != tc.want || there != tc.want {
			t.Errorf("%q is of class %d here and %d there, want %d", tc.err, here, there, tc.want)
		}
	}
}

func TestOnlyCodesCrossBetweenRanks(t *testing.T) {
	if errors.Is(ToRemote(errors.New(ErrCorrupt.Error())), ErrCorrupt) || errors.Is(ToRemote(ErrCorrupt), errors.New(ErrCorrupt.Error())) {
		t.Error("an error was matched by its text")
	}
	if Classify(&Remote{Codes: []Code{"from-a-later-version"}}) != Passing {
		t.Error("an unknown code is not passing")
	}
}

// Codes are stored, so this list only grows.
func TestCodesAreStable(t *testing.T) {
	const want = "busy gone not-found peer salvage stalled timeout unprotected archived denied immutable no-space permission protected spool-full unusable " +
		"abandoned corrupt incomplete refused bad-name closed fenced invalid lost-catalog mismatch newer-format not-restored other-run stopped"
	var got []string
	for _, k := range kinds() {
		got = append(got, string(k.code))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the codes are %q", got)
	}
}

func TestACallersErrorIsNeverABadSave(t *testing.T) {
	if err := Callback(ErrCorrupt); Classify(err) != Final || !errors.Is(err, ErrCorrupt) {
		t.Errorf("%v is of class %d", err, Classify(err))
	}
}
