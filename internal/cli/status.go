package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/retention"
)

type statusJSON struct {
	Generation int64            `json:"generation"`
	Phase      checkpoint.Phase `json:"phase"`
	Started    *time.Time       `json:"started"`
	Policy     retention.Policy `json:"policy"`
	LastCommit *checkpointJSON  `json:"last_commit"`
	Pending    *checkpoint.ID   `json:"pending"`
	Refusal    string           `json:"refusal"`
	Ranks      []rankJSON       `json:"ranks"`
	Diagnosis  string           `json:"diagnosis"`
}

type rankJSON struct {
	Rank      int        `json:"rank"`
	Joined    bool       `json:"joined"`
	Host      string     `json:"host"`
	Behind    bool       `json:"behind"`
	Error     string     `json:"error"`
	ErrorTime *time.Time `json:"error_time"`
}

func (a *app) status() *cobra.Command {
	return a.command(&cobra.Command{
		Use:   "status STORE",
		Short: "Say why nothing is committing",
		Long: `Show the last launch, its last commit and the ranks that are behind, and say what
the next commit is waiting for.

It goes by the store alone. There are no heartbeats, so a job that died still
shows as running. Of a job with more than 16 ranks, the table has only those that
are behind or failing; --json has all.`,
		Example: `  cairn status az://ckpt/llama
  cairn status az://ckpt/llama --json | jq -r '.ranks[] | select(.behind) | .host'`,
	}, func(ctx context.Context, args []string) error {
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		s, err := r.Status(ctx)
		if err != nil {
			return err
		}
		return report(a, newStatusJSON(s), func(p *page) {
			p.table(statusFields(s))
			p.table(rankTable(s.Ranks))
			p.gap()
			p.line("%s", diagnose(s))
		})
	})
}

func newStatusJSON(s checkpoint.JobStatus) statusJSON {
	doc := statusJSON{
		Generation: s.Generation, Phase: s.Phase, Started: timeOrNull(s.Started), Policy: s.Policy, Refusal: s.Refusal, Diagnosis: diagnose(s),
		Ranks: convertAll(s.Ranks, func(r checkpoint.RankStatus) rankJSON {
			return rankJSON{r.Rank, r.Joined, r.Host, r.Behind, r.Error, timeOrNull(r.ErrorTime)}
		}),
	}
	if s.LastCommit != nil {
		doc.LastCommit = new(newCheckpointJSON(*s.LastCommit))
	}
	if s.Pending != (checkpoint.ID{}) {
		doc.Pending = &s.Pending
	}
	return doc
}

func statusFields(s checkpoint.JobStatus) *table {
	t := newFields()
	t.add("Generation", fmt.Sprintf("%d, %s", s.Generation, s.Phase))
	t.add("Started", timeAndAge(s.Started))
	last := "none"
	if c := s.LastCommit; c != nil {
		last = fmt.Sprintf("%s, %s, %s", named(*c), age(c.Committed), c.Status)
	}
	t.add("Last commit", last)
	if s.Pending != (checkpoint.ID{}) {
		t.add("Pending", s.Pending.String())
	}
	t.add("Policy", s.Policy.String())
	return t
}

func rankTable(ranks []checkpoint.RankStatus) *table {
	const showAll = 16
	t := newTable(">RANK", "HOST", "STATE", "LAST ERROR")
	for _, r := range ranks {
		state, trouble := "joined", ""
		if !r.Joined {
			state = "missing"
		} else if r.Behind {
			state = "behind"
		}
		if r.Error != "" {
			trouble = age(r.ErrorTime) + ": " + r.Error
		}
		if len(ranks) <= showAll || r.Behind || r.Error != "" {
			t.add(decimal(r.Rank), r.Host, state, trouble)
		}
	}
	return t
}

// diagnose says what the next commit is waiting for, and what to do about it.
func diagnose(s checkpoint.JobStatus) string {
	const ifDead = "If the job has died, restart it, or run `cairn drain` on each node."
	behind := format.Missing(len(s.Ranks), func(rank int) bool { return !s.Ranks[rank].Behind })
	failing := format.Missing(len(s.Ranks), func(rank int) bool { return s.Ranks[rank].Error == "" })
	switch {
	case s.Phase == checkpoint.PhaseClosed && s.Refusal != "":
		return "No job is running. The last one had a save refused: " + s.Refusal
	case s.Phase == checkpoint.PhaseClosed:
		return "No job is running: the last one closed. Nothing commits until another starts."
	case len(s.Ranks) == 0:
		return "An import or a copy is under way, or was interrupted. If it was, run it again."
	case s.Phase == checkpoint.PhaseForming && len(behind) > 0:
		return fmt.Sprintf("The job is waiting for %s to join. Check that every rank was started, with the same store, world size and launch id.", behind.Named())
	case len(failing) > 0 && s.Phase == checkpoint.PhaseForming:
		return "The job could not commit a save that the last one left. Mend the cause and start it again, or run `cairn discard` to give that save up. " + firstError(s.Ranks)
	case len(failing) > 0:
		return fmt.Sprintf("Saves are failing on %s, and a commit needs every rank. %s", failing.Named(), firstError(s.Ranks))
	case s.Phase == checkpoint.PhaseForming:
		return "Every rank has joined, and the job is salvaging what the last one left. If it has died, restart it."
	case s.Refusal != "":
		return "The last save was refused. Mend how the trainer describes its state: " + s.Refusal
	case s.Pending == checkpoint.ID{}:
		return "No upload has finished since the last commit. The job is between saves, still uploading, or cut off from the store. " + ifDead
	case len(behind) > 0:
		return fmt.Sprintf("Save %s is waiting for %s, which may be slow, stuck or cut off from the store. %s", s.Pending, behind.Named(), ifDead)
	}
	return fmt.Sprintf("Every shard of save %s is stored, and rank 0 has yet to commit it. %s", s.Pending, ifDead)
}

func firstError(ranks []checkpoint.RankStatus) string {
	first := ranks[slices.IndexFunc(ranks, func(r checkpoint.RankStatus) bool { return r.Error != "" })]
	return fmt.Sprintf("Rank %d on %s says: %s", first.Rank, first.Host, first.Error)
}
