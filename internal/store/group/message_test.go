package group

import (
	"bytes"
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

func TestTheFirstMessageOfANameStands(t *testing.T) {
	ranks, _ := newRanks(2)
	must(t, Post(t.Context(), ranks[0], "greeting", "first"))
	must(t, Post(t.Context(), ranks[1], "greeting", "second"))
	if got, err := Await[string](t.Context(), ranks[1], "greeting"); got != "first" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnotherLaunchOfTheSameGenerationHearsNothing(t *testing.T) {
	ranks, _ := newRanks(1)
	must(t, Post(t.Context(), ranks[0], "greeting", "hello"))
	other := ranks[0]
	other.Term.Token = catalog.NewLaunch("", 1).Token
	if _, found, err := Read[string](t.Context(), other, "greeting"); found || err != nil {
		t.Errorf("found: %v, %v", found, err)
	}
}

func TestAGarbledOrMisplacedMessageIsNotBelieved(t *testing.T) {
	ranks, store := newRanks(1)
	g := ranks[0]
	must(t, Post(t.Context(), g, "garbled", "hello"))
	data, _ := store.Get(g.path("garbled"))
	store.Put(g.path("misplaced"), data)
	store.Put(g.path("garbled"), bytes.Replace(data, []byte("hello"), []byte("jello"), 1))
	for _, name := range []string{"garbled", "misplaced"} {
		_, found, err := Read[string](t.Context(), g, name)
		if found || !errors.Is(err, tier.ErrUnusable) || fault.Classify(err) == fault.BadSave {
			t.Errorf("%s: found: %v, %v; want ErrUnusable, which costs no save", name, found, err)
		}
	}
}

func TestMessagesOfTheFirstReleaseAreRead(t *testing.T) {
	ranks, store := newRanks(1)
	g := ranks[0]
	g.Term.Token = uuid.New() // not signed
	store.Put(Dir(g.Term)+"/greeting", []byte(`"hello"`))
	if got, _, err := Read[string](t.Context(), g, "greeting"); got != "hello" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
