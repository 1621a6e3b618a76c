package dir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/dir"
)

func ExampleOpen() {
	path, err := os.MkdirTemp("", "run")
	if err != nil {
		log.Fatal(err)
	}
	store, err := dir.Open(path, dir.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(path) }()

	ctx := context.Background()
	fmt.Println(store.Create(ctx, "notes/first", tier.Bytes([]byte("hello"))))
	err = store.Create(ctx, "notes/first", tier.Bytes([]byte("again")))
	fmt.Println(errors.Is(err, tier.ErrExists))
	// Output:
	// <nil>
	// true
}
