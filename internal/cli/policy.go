package cli

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/retention"
)

// policyFlags is a retention policy as a command line gives it.
type policyFlags struct {
	keep  retention.Policy
	moves [3]retention.Move
}

func (f *policyFlags) addFlags(cmd *cobra.Command) {
	flags, p := cmd.Flags(), &f.keep
	flags.Var(countFlag(&p.Last), "keep-last", "keep the newest N")
	flags.Var(countFlag(&p.EverySteps), "keep-every", "keep each whose step is a multiple of N")
	flags.Var(many(&p.Best, "RULE", parseBest), "keep-best", "keep the best by a metric: loss:3:min or accuracy:1:max (repeatable)")
	flags.Var(durationFlag(&p.ModifiedWithin), "keep-modified-within", "keep those written within this time, such as 36h")
	flags.Var(durationFlag(&p.AccessedWithin), "keep-accessed-within", "keep those written or read within this time, such as 2w")
	flags.Var(countFlag(&p.Hourly), "keep-hourly", "keep the newest of each of the last N hours that have one")
	flags.Var(countFlag(&p.Daily), "keep-daily", "the same for days, in UTC")
	flags.Var(countFlag(&p.Weekly), "keep-weekly", "the same for weeks, from Monday")
	flags.Var(once(&p.MaxBytes, "SIZE", positive(parseCap)), "max-bytes", "then remove more until the rest fit in this, such as 500GB")
	for i, class := range []retention.Class{retention.Cool, retention.Cold, retention.Archive} {
		move := &f.moves[i]
		move.To = class
		flags.Var(durationFlag(&move.After), string(class)+"-after", "move to the "+string(class)+" tier at this age")
		flags.Var(durationFlag(&move.Idle), string(class)+"-idle", "move to the "+string(class)+" tier when unread for this long")
	}
}

// policy returns nil if no flag was given.
func (f *policyFlags) policy() (*retention.Policy, error) {
	p := f.keep
	for _, move := range f.moves {
		if max(move.After, move.Idle) > 0 {
			p.Moves = append(p.Moves, move)
		}
	}
	if p.IsZero() {
		return nil, nil
	}
	if err := p.Validate(); err != nil {
		return nil, usageError{err}
	}
	return &p, nil
}

// parseCap requires a unit. If "500" were read as bytes, prune would remove every
// checkpoint that is not protected.
func parseCap(text string) (int64, error) {
	n, err := units.ParseBytes(text)
	if err == nil && !strings.ContainsFunc(text, unicode.IsLetter) {
		err = errors.New("add a unit, as in 500GB, or B for bytes")
	}
	return n, err
}

var bestRule = regexp.MustCompile(`^(.+):([0-9][^:]*):(?i:(min|max))$`)

// parseBest has no default direction, since a wrong guess keeps the worst.
func parseBest(text string) (retention.Best, error) {
	match := bestRule.FindStringSubmatch(text)
	if match == nil {
		return retention.Best{}, errors.New("want METRIC:N:min or METRIC:N:max, such as loss:3:min for the 3 with the lowest loss")
	}
	n, err := positive(parseNumber[int])(match[2])
	return retention.Best{Metric: match[1], N: n, Max: strings.EqualFold(match[3], "max")}, err
}

// checkMetrics refuses a metric that no checkpoint has. It is probably mistyped,
// and the rule would then let the best checkpoints go.
func checkMetrics(rules []retention.Best, checkpoints []checkpoint.Checkpoint) error {
	for _, rule := range rules {
		if len(checkpoints) > 0 && !slices.ContainsFunc(checkpoints, func(c checkpoint.Checkpoint) bool {
			_, ok := c.Metrics[rule.Metric]
			return ok
		}) {
			return usagef("--keep-best: no checkpoint has the metric %q; `cairn ls STORE` shows their metrics", rule.Metric)
		}
	}
	return nil
}
