package protect

import (
	"testing"
	"unicode"

	"github.com/cairnckpt/cairn/internal/job/ledger"
)

// offers has a save for each letter, numbered by the alphabet. A capital is one that must commit.
func offers(letters string) (list []ledger.Offer) {
	for _, letter := range letters {
		list = append(list, ledger.Offer{Seq: int64(unicode.ToLower(letter)-'a') + 1, MustCommit: unicode.IsUpper(letter)})
	}
	return list
}

func TestDecide(t *testing.T) {
	for _, c := range []struct{ why, offered, secured, begun, protected, next string }{
		{"nothing is saved", "", "", "", "", ""},
		{"the newest goes first", "abc", "", "", "", "c"},
		{"a copy that has begun is finished", "abc", "", "b", "", "b"},
		{"unless some rank has lost that save", "ac", "", "b", "", "c"},
		{"older saves are passed over", "abc", "c", "c", "c", ""},
		{"but not those that must commit", "ABc", "c", "c", "c", "A"},
		{"which go before the newest", "aBCd", "a", "a", "a", "B"},
		{"and leave the protected save as it is", "Abc", "Ac", "A", "c", ""},
	} {
		p := decide(report{Offered: offers(c.offered), Secured: offers(c.secured)}, last(offers(c.begun)))
		if p.Protected != last(offers(c.protected)) || p.Next != last(offers(c.next)) {
			t.Errorf("%s: got %+v", c.why, p)
		}
	}
}

func TestABranchHasOnlyWhatAllItsRanksHave(t *testing.T) {
	a := report{Offered: offers("abc"), Secured: offers("ab"), Made: 3}
	b := report{Offered: offers("aC"), Secured: offers("a"), Made: 4, Trouble: "cut off"}
	if got, want := a.and(b), (report{offers("a"), offers("a"), 3, "cut off"}); !got.equal(want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
