package cli

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/shard"
)

// globs selects entries by name. With no patterns it selects all.
type globs []string

func (g *globs) addFlag(cmd *cobra.Command) {
	cmd.Flags().Var(many((*[]string)(g), "GLOB", parseGlob), "include", "only names that match; * also crosses / and . (repeatable)")
}

func parseGlob(pattern string) (string, error) {
	if _, err := path.Match(pattern, ""); err != nil {
		return "", errors.New(`malformed pattern; write \[ for a bracket and \\ for a backslash`)
	}
	return parseName(pattern)
}

// matchGlob is path.Match without a separator. A name always matches itself,
// even if it has brackets.
func matchGlob(pattern, name string) bool {
	const slash = "\U0010FFFF" // not a character, so in no name
	ok, _ := path.Match(strings.ReplaceAll(pattern, "/", slash), strings.ReplaceAll(name, "/", slash))
	return ok || pattern == name
}

func (g globs) match(name string) bool {
	return len(g) == 0 || slices.ContainsFunc(g, func(pattern string) bool { return matchGlob(pattern, name) })
}

// check fails if any pattern selects nothing, so that a typo cannot silently leave
// out half a model.
func (g globs) check(entries []shard.Entry) error {
	for _, pattern := range g {
		if !slices.ContainsFunc(entries, func(e shard.Entry) bool { return matchGlob(pattern, e.Name) }) {
			return fmt.Errorf("no name matches --include %q; `cairn inspect STORE` lists the names", pattern)
		}
	}
	return nil
}
