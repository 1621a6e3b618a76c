// Cairn lists, checks, moves and prunes training checkpoints. Run `cairn help`
// for its commands, or see docs/operations.md.
package main

import (
	"os"

	"github.com/cairnckpt/cairn/internal/cli"
	"github.com/cairnckpt/cairn/tier/open"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr, open.Options{}))
}
