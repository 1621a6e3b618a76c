package tier_test

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/tier"
)

func TestCheckName(t *testing.T) {
	for _, name := range []string{"a", "saves/1-2/rank-0.shard", "two words", "日本", strings.Repeat("a", 512)} {
		if err := tier.CheckName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{
		"", ".", "..", "a/..", "../a", "/a", "a/", "a//b", ".a", "a/.b", "a.", "a./b",
		`a\b`, "c:", "a\x00", "a\n", "a\x7f", "\xff", strings.Repeat("a", 513),
	} {
		if err := tier.CheckName(name); !errors.Is(err, tier.ErrBadName) {
			t.Errorf("CheckName(%q) gives %v", name, err)
		}
	}
}

func FuzzCheckName(f *testing.F) {
	f.Add("a/b")
	f.Add("a/../../b")
	f.Fuzz(func(t *testing.T, name string) {
		if tier.CheckName(name) == nil && path.Join("/root", name) != "/root/"+name {
			t.Errorf("%q is accepted, and is not a plain path below the root", name)
		}
	})
}

func ExampleCheckName() {
	fmt.Println(tier.CheckName("saves/1/manifest"))
	fmt.Println(tier.CheckName("../other-run"))
	// Output:
	// <nil>
	// invalid object name: "../other-run"
}

func ExampleBytes() {
	for part, err := range tier.Bytes([]byte("hello")) {
		fmt.Println(string(part.Data), err)
		part.Release()
	}
	// Output: hello <nil>
}
