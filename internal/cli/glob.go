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

// globs are patterns for the names of entries.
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

func (g globs) matches(name string) bool {
	return slices.ContainsFunc(g, func(pattern string) bool { return matchGlob(pattern, name) })
}

// selects is like matches, except that no patterns select all names.
func (g globs) selects(name string) bool { return len(g) == 0 || g.matches(name) }

// check fails if any pattern of a flag matches nothing, so that a typo cannot silently
// leave out half a model, or leave in its optimiser.
func (g globs) check(flag string, names []string) error {
	for _, pattern := range g {
		if !slices.ContainsFunc(names, func(name string) bool { return matchGlob(pattern, name) }) {
			return fmt.Errorf("no name matches --%s %q; `cairn inspect STORE` lists the names", flag, pattern)
		}
	}
	return nil
}

func names(lists ...[]shard.Entry) []string {
	return convertAll(slices.Concat(lists...), func(e shard.Entry) string { return e.Name })
}
