package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
)

// exportFlags say what an export holds.
type exportFlags struct {
	write            safetensors.WriteOptions
	include, exclude globs
	prefixes         []string
	metadata         [][2]string
	sideFrom         []string
}

func (f *exportFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.include.addFlag(cmd)
	flags.Var(many((*[]string)(&f.exclude), "GLOB", parseGlob), "exclude", "leave out the values and side files that match (repeatable)")
	flags.Var(many(&f.prefixes, "TEXT", parseName), "strip-prefix", "take this off the names that start with it, such as module. (repeatable, in order)")
	flags.Var(once(&f.write.DType, "TYPE", parseDType), "dtype", "convert floats to bf16, f16, f32 or f64, rounding to nearest even")
	_ = cmd.RegisterFlagCompletionFunc("dtype", // It fails only if there is no such flag.
		cobra.FixedCompletions([]string{"bf16", "f16", "f32", "f64"}, cobra.ShellCompDirectiveNoFileComp))
	flags.Var(many(&f.metadata, "KEY=VALUE", parsePair), "metadata", "set a key of the files' metadata (repeatable)")
	flags.Var(many(&f.sideFrom, "FROM", parseName), "side-files", "add the side files of this model directory or store (repeatable)")
	flags.Var(sizeFlag(&f.write.MaxFileSize), "max-shard-size", "split into numbered files of at most this size, with an index")
	flags.BoolVar(&f.write.Overwrite, "force", false, "replace an earlier export")
}

// parseDType takes the names of safetensors and of PyTorch, and the usual short ones.
func parseDType(text string) (shard.DType, error) {
	switch strings.TrimPrefix(strings.ToLower(text), "torch.") {
	case "bf16", "bfloat16":
		return shard.BF16, nil
	case "f16", "fp16", "float16", "half":
		return shard.F16, nil
	case "f32", "fp32", "float32", "float":
		return shard.F32, nil
	case "f64", "fp64", "float64", "double":
		return shard.F64, nil
	}
	return "", errors.New("want bf16, f16, f32 or f64")
}

func parsePair(text string) ([2]string, error) {
	key, value, ok := strings.Cut(text, "=")
	if !ok || key == "" {
		return [2]string{}, errors.New("want a key and a value, such as license=mit")
	}
	return [2]string{key, value}, nil
}

// options fails if a pattern or a prefix fits nothing in the checkpoint or its side files.
func (f exportFlags) options(s *checkpoint.Snapshot, side safetensors.SideFiles) (safetensors.WriteOptions, error) {
	opts, all := f.write, names(s.Entries())
	opts.Include = func(name string) bool { return f.include.selects(name) && !f.exclude.matches(name) }
	opts.Metadata = f.metadataOf(s)
	if len(f.prefixes) > 0 {
		opts.Rename = func(name string) string { return stripPrefixes(name, f.prefixes) }
	}
	return opts, errors.Join(
		f.include.check("include", all),
		f.exclude.check("exclude", slices.AppendSeq(all, maps.Keys(side))),
		checkPrefixes(f.prefixes, all))
}

func (f exportFlags) metadataOf(s *checkpoint.Snapshot) map[string]string {
	metadata := map[string]string{"format": "pt"} // Hugging Face's loaders refuse a file without it.
	maps.Copy(metadata, s.Metadata())
	delete(metadata, stepKey) // A fine-tune may have passed on its base model's.
	if step := s.Checkpoint().Step; step != 0 {
		metadata[stepKey] = decimal(step)
	}
	for _, pair := range f.metadata {
		metadata[pair[0]] = pair[1]
	}
	return metadata
}

// dropExcluded deletes the side files that are excluded, by their paths or by their values' names.
func (f exportFlags) dropExcluded(s *checkpoint.Snapshot, side safetensors.SideFiles) {
	maps.DeleteFunc(side, func(path string, _ []byte) bool { return f.exclude.matches(path) })
	for _, e := range s.Entries() {
		if format.IsSideFile(&e) && f.exclude.matches(e.Name) {
			delete(side, e.Attrs[format.SideFileAttr])
		}
	}
}

// stripPrefixes takes off each prefix in turn, at most once. A prefix that does not end in a
// separator takes the one that follows it, so "net" fits "net.w" and not "network.w".
func stripPrefixes(name string, prefixes []string) string {
	const separators = "./_-:"
	for _, prefix := range prefixes {
		rest, found := strings.CutPrefix(name, prefix)
		switch {
		case !found || rest == "":
		case strings.ContainsAny(prefix[len(prefix)-1:], separators):
			name = rest
		case len(rest) > 1 && strings.ContainsAny(rest[:1], "./"):
			name = rest[1:]
		}
	}
	return name
}

func checkPrefixes(prefixes, names []string) error {
	for i, prefix := range prefixes {
		fits := func(name string) bool {
			return stripPrefixes(name, prefixes[:i+1]) != stripPrefixes(name, prefixes[:i])
		}
		if !slices.ContainsFunc(names, fits) {
			return fmt.Errorf("no name starts with --strip-prefix %q; `cairn inspect STORE` lists the names", prefix)
		}
	}
	return nil
}
