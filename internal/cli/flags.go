package cli

import (
	"encoding"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// value is a flag that parses its own text.
type value struct {
	kind   string // stands for the value in help
	repeat bool
	set    func(string) error
	text   *string // as given
}

func (v *value) Type() string   { return v.kind }
func (v *value) String() string { return "" }

// Set refuses a second value where it would silently replace the first. The same
// one may come again, as it does when cobra completes a command line.
func (v *value) Set(text string) error {
	if !v.repeat && v.text != nil && *v.text != text {
		return errors.New("the flag may be given only once")
	}
	v.text = &text
	return v.set(text)
}

// once is a flag that stores what parse makes of its text.
func once[T any](into *T, kind string, parse func(string) (T, error)) *value {
	return &value{kind: kind, set: func(text string) (err error) {
		*into, err = parse(text)
		return err
	}}
}

// many is a flag that may be repeated.
func many[T any](into *[]T, kind string, parse func(string) (T, error)) *value {
	return &value{kind: kind, repeat: true, set: func(text string) error {
		v, err := parse(text)
		*into = append(*into, v)
		return err
	}}
}

// Zero turns a rule or a limit off, which is the opposite of what "keep 0" or
// "at most 0" says. So counts, sizes and durations must be positive.

func countFlag[T int | int64](into *T) *value { return once(into, "N", positive(parseNumber[T])) }
func sizeFlag(into *int64) *value             { return once(into, "SIZE", positive(units.ParseBytes)) }
func durationFlag(into *time.Duration) *value {
	return once(into, "DURATION", positive(units.ParseDuration))
}

func positive[T ~int | ~int64](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		n, err := parse(text)
		if err == nil && n <= 0 {
			err = errors.New("it must be more than zero; to do without it, leave the flag out")
		}
		return n, err
	}
}

// optional is for a flag whose absence is not the same as zero.
func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		v, err := parse(text)
		return &v, err
	}
}

// parseNumber reads decimal only. To pflag, step 0100 would be step 64.
func parseNumber[T int | int64](text string) (T, error) {
	n, err := units.ParseCount(text)
	if int64(T(n)) != n {
		return 0, errors.New("it is too large")
	}
	return T(n), err
}

func parseText[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](text string) (T, error) {
	var v T
	err := P(&v).UnmarshalText([]byte(text))
	return v, err
}

// parseName refuses the empty name that an unset shell variable gives.
func parseName(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

// parsePath accepts the name of a local file or directory.
func parsePath(text string) (string, error) {
	if text == "-" || strings.Contains(text, "://") {
		return "", errors.New("want a path on this machine, not a URL or a stream")
	}
	if _, err := parseName(text); err != nil {
		return "", err
	}
	return vfs.ExpandHome(text)
}

// selection is the checkpoint that a flag such as --step chooses, or the latest.
type selection struct {
	checkpoint.Selector
	given bool
}

// addFlags adds those flags, which exclude each other and the flags in also.
func (s *selection) addFlags(a *app, cmd *cobra.Command, also ...string) {
	cmd.Flags().Var(choice(s, "N", parseNumber, checkpoint.AtStep), "step", "choose the checkpoint of this step")
	cmd.Flags().Var(choice(s, "ID", parseText[checkpoint.ID], checkpoint.WithID), "id", "choose the checkpoint with this id, such as 3-17")
	cmd.Flags().Var(choice(s, "NAME", parseName, checkpoint.Tagged), "tag", "choose the checkpoint with this tag")
	cmd.Flags().Var(choice(s, "METRIC", parseName, checkpoint.Lowest), "lowest", "choose the checkpoint with the lowest value of this metric")
	cmd.Flags().Var(choice(s, "METRIC", parseName, checkpoint.Highest), "highest", "choose the checkpoint with the highest value of this metric")
	cmd.Flags().BoolFunc("no-nan", "choose the newest checkpoint with no NaN in its tensors or metrics", func(text string) error {
		on, err := strconv.ParseBool(text)
		if on {
			*s = selection{checkpoint.NoNaN(), true}
		}
		return err
	})
	cmd.MarkFlagsMutuallyExclusive(append([]string{"step", "id", "tag", "lowest", "highest", "no-nan"}, also...)...)
	for flag, words := range map[string]offer{"step": offerSteps, "id": offerIDs, "tag": offerTags, "lowest": offerMetrics, "highest": offerMetrics} {
		a.completeFlag(cmd, flag, firstStore, words)
	}
}

func choice[T any](s *selection, kind string, parse func(string) (T, error), selector func(T) checkpoint.Selector) *value {
	return once(s, kind, func(text string) (selection, error) {
		v, err := parse(text)
		return selection{selector(v), true}, err
	})
}

// require fails unless one of the flags was given. It is for the commands that must
// not assume the latest checkpoint.
func (s *selection) require() error {
	if !s.given {
		return usagef("say which checkpoint, with --step, --id, --tag, --lowest, --highest or --no-nan")
	}
	return nil
}

func addReadOnlyFlag(cmd *cobra.Command, opts *checkpoint.RunOptions) {
	cmd.Flags().BoolVar(&opts.ReadOnly, "read-only", false, "write nothing to the store that is read: no pin, access time or damage mark")
}

func addSpoolFlag(cmd *cobra.Command, into *string, usage string) {
	cmd.Flags().Var(once(into, "DIR", parsePath), "spool", usage)
	_ = cmd.MarkFlagDirname("spool") // it fails only if there is no such flag
}

func addBandwidthFlag(cmd *cobra.Command, t *checkpoint.Transfer) {
	parse := func(text string) (int64, error) { return units.ParseBytes(strings.TrimSuffix(text, "/s")) }
	cmd.Flags().Var(once(&t.Bandwidth, "SIZE", positive(parse)), "bandwidth", "move at most this many bytes a second, such as 200MB")
}

// addUploadFlags adds the flags of a command that writes a checkpoint.
func addUploadFlags(cmd *cobra.Command, t *checkpoint.Transfer, force *bool) {
	cmd.Flags().Var(once(&t.Compression, "WHEN", parseText[checkpoint.Compression]), "compress", "compress losslessly: auto, on or off (default auto)")
	_ = cmd.RegisterFlagCompletionFunc("compress", // it fails only if there is no such flag
		cobra.FixedCompletions([]string{"auto", "on", "off"}, cobra.ShellCompDirectiveNoFileComp))
	addBandwidthFlag(cmd, t)
	cmd.Flags().BoolVar(force, "force", false, "go ahead even if a job is alive: stop it, and give up its uncommitted saves")
}

func requireSpoolFlag(cmd *cobra.Command, opts *checkpoint.RunOptions) {
	addSpoolFlag(cmd, &opts.Spool, "the job's spool directory on this node (required)")
	_ = cmd.MarkFlagRequired("spool") // it fails only if there is no such flag
}
