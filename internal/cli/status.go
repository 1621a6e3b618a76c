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
	Generation    int64               `json:"generation"`
	Phase         checkpoint.Phase    `json:"phase"`
	Liveness      checkpoint.Liveness `json:"liveness"`
	Started       *time.Time          `json:"started"`
	Policy        retention.Policy    `json:"policy"`
	LastCommit    *checkpointJSON     `json:"last_commit"`
	Pending       *checkpoint.ID      `json:"pending"`
	Salvaging     bool                `json:"salvaging"`
	ProtectedStep *int64              `json:"protected_step"`
	Unprotected   string              `json:"unprotected"`
	Owed          bool                `json:"owed"`
	Refusal       string              `json:"refusal"`
	Ranks         []rankJSON          `json:"ranks"`
	Diagnosis     string              `json:"diagnosis"`
}

type rankJSON struct {
	Rank      int                 `json:"rank"`
	Joined    bool                `json:"joined"`
	Host      string              `json:"host"`
	Behind    bool                `json:"behind"`
	Error     string              `json:"error"`
	ErrorTime *time.Time          `json:"error_time"`
	Liveness  checkpoint.Liveness `json:"liveness"`
	Silence   float64             `json:"silence_seconds"`
	Node      string              `json:"node"`
}

func (a *app) status() *cobra.Command {
	return a.command(&cobra.Command{
		Use:   "status STORE",
		Short: "Say why nothing is committing",
		Long: `Show the last launch, whether it is alive, its last commit, the step that peers
protect and the ranks that are behind, and say what the next commit is waiting
for.

It goes by the store alone, and needs only to read it. A rank counts as dead
once it has left no sign of life there for 75 seconds, and a job once no rank is
left. A job of the first release leaves none, and shows as unknown.

Of a job with more than 16 ranks, the table has only those that are behind or
failing, or have died while others live; --json has all.`,
		Example: `  cairn status az://ckpt/llama
  cairn status az://ckpt/llama --json | jq '.ranks[] | select(.behind).host'`,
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
			p.table(rankTable(s))
			p.gap()
			p.line("%s", diagnose(s))
		})
	})
}

func newStatusJSON(s checkpoint.JobStatus) statusJSON {
	doc := statusJSON{
		Generation: s.Generation, Phase: s.Phase, Liveness: s.Liveness, Started: timeOrNull(s.Started), Policy: s.Policy, Owed: s.Owed, Refusal: s.Refusal, Diagnosis: diagnose(s),
		Salvaging: s.Salvaging, Unprotected: s.Unprotected,
		Ranks: convertAll(s.Ranks, func(r checkpoint.RankStatus) rankJSON {
			return rankJSON{r.Rank, r.Joined, r.Host, r.Behind, r.Error, timeOrNull(r.ErrorTime), r.Liveness, r.Silence.Round(time.Second).Seconds(), r.Node}
		}),
	}
	if s.LastCommit != nil {
		doc.LastCommit = new(newCheckpointJSON(*s.LastCommit))
	}
	if s.Pending != (checkpoint.ID{}) {
		doc.Pending = &s.Pending
	}
	if s.Protected {
		doc.ProtectedStep = &s.ProtectedStep
	}
	return doc
}

func statusFields(s checkpoint.JobStatus) *table {
	t := newFields()
	t.add("Generation", fmt.Sprintf("%d, %s", s.Generation, s.Phase))
	if s.Liveness != checkpoint.LivenessClosed {
		t.add("Job", string(s.Liveness))
	}
	t.add("Started", timeAndAge(s.Started))
	last := "none"
	if c := s.LastCommit; c != nil {
		last = fmt.Sprintf("%s, %s, %s", named(*c), age(c.Committed), c.Status)
	}
	t.add("Last commit", last)
	if s.Pending != (checkpoint.ID{}) {
		t.add("Pending", s.Pending.String())
	}
	if s.Protected && (s.LastCommit == nil || s.ProtectedStep != s.LastCommit.Step) {
		t.add("Protected", fmt.Sprintf("step %d, at least, would survive the loss of a node", s.ProtectedStep))
	}
	if s.Unprotected != "" {
		t.add("Unprotected", s.Unprotected)
	}
	t.add("Policy", s.Policy.String())
	return t
}

func rankTable(s checkpoint.JobStatus) *table {
	const showAll = 16
	t := newTable(">RANK", "HOST", "STATE", "LIVENESS", "LAST ERROR")
	for _, r := range s.Ranks {
		state, trouble := "joined", ""
		if !r.Joined {
			state = "missing"
		} else if r.Behind {
			state = "behind"
		}
		if r.Error != "" {
			trouble = age(r.ErrorTime) + ": " + r.Error
		}
		liveness := string(r.Liveness)
		if r.Liveness == checkpoint.LivenessLive || r.Liveness == checkpoint.LivenessDead {
			liveness += ", heard " + ago(r.Silence)
		}
		if len(s.Ranks) <= showAll || r.Behind || r.Error != "" || r.Liveness == checkpoint.LivenessDead && s.Liveness == checkpoint.LivenessLive {
			t.add(decimal(r.Rank), whereIs(r), state, liveness, trouble)
		}
	}
	return t
}

// whereIs names a rank's host, and its failure domain if that is something else.
func whereIs(r checkpoint.RankStatus) string {
	if r.Node == "" || r.Node == r.Host {
		return r.Host
	}
	return r.Host + " in " + r.Node
}

// diagnose says what the next commit is waiting for, and what to do about it.
func diagnose(s checkpoint.JobStatus) string {
	dead := ranksWhere(s, func(r checkpoint.RankStatus) bool { return r.Liveness == checkpoint.LivenessDead })
	switch {
	case s.Phase == checkpoint.PhaseClosed && s.Owed:
		return "No job is running. The last one died, and an import or a copy has come after it. The next job salvages any save that is still in the spools."
	case s.Phase == checkpoint.PhaseClosed && s.Refusal != "":
		return "No job is running. The last one had a save refused: " + s.Refusal
	case s.Phase == checkpoint.PhaseClosed:
		return "No job is running: the last one closed. Nothing commits until another starts."
	case len(s.Ranks) == 0:
		return "An import or a copy is under way, or was interrupted. If it was, run it again."
	case s.Phase == checkpoint.PhaseForming && len(failingRanks(s)) > 0 && len(behindRanks(s)) == 0:
		return "The job could not commit a save that the last one left. Mend the cause and start it again, or run `cairn discard` to give that save up. " + firstError(s.Ranks)
	case s.Liveness == checkpoint.LivenessClosed:
		return "No job is running. The last one has ended, and may have left saves in the spools. The next job salvages any, and so does `cairn drain` on each node."
	case s.Liveness == checkpoint.LivenessDead:
		return diagnoseDead(s)
	case len(dead) > 0:
		return fmt.Sprintf("There is no sign of life from %s, and a commit needs every rank. Unless that is a freeze or a lost link that will pass, restart the job.", dead.Named())
	case s.Liveness == checkpoint.LivenessLive:
		return diagnoseLive(s)
	}
	return diagnoseLive(s) + " The store does not show whether the job is alive. If it has died, restart it, or run `cairn drain` on each node."
}

// diagnoseDead says what a dead job has left.
func diagnoseDead(s checkpoint.JobStatus) string {
	const drain = "run `cairn drain` on each node that is about to go"
	behind := behindRanks(s)
	switch {
	case s.Phase == checkpoint.PhaseForming && len(behind) > 0:
		return fmt.Sprintf("The job died waiting for %s to join. Start it again, with the same store, world size and launch id on every rank.", behind.Named())
	case s.Phase == checkpoint.PhaseForming:
		return "The job died as it started. Start it again."
	case s.Salvaging:
		return fmt.Sprintf("The job died before save %s, from which it resumed, had committed. Restart the job on the same nodes, or %s.", s.Pending, drain)
	case s.Pending == checkpoint.ID{}:
		return "The job is dead, and the store has no part of a later save. Restart the job: it salvages any that is still in the spools."
	case len(behind) > 0:
		return fmt.Sprintf("The job is dead, and the store lacks %s of save %s. Restart the job on the same nodes, or %s.", behind.Named(), s.Pending, drain)
	}
	return fmt.Sprintf("The job is dead, and every shard of save %s is stored. Restart the job, or run `cairn drain`, to commit it.", s.Pending)
}

// diagnoseLive says what a job is waiting for, if it is alive.
func diagnoseLive(s checkpoint.JobStatus) string {
	behind, failing := behindRanks(s), failingRanks(s)
	closed := ranksWhere(s, func(r checkpoint.RankStatus) bool { return r.Liveness == checkpoint.LivenessClosed })
	switch {
	case s.Phase == checkpoint.PhaseForming && len(behind) > 0:
		return fmt.Sprintf("The job is waiting for %s to join. Check that every rank was started, with the same store, world size and launch id.", behind.Named())
	case s.Phase == checkpoint.PhaseForming:
		return "Every rank has joined, and the job is salvaging what the last one left."
	case len(failing) > 0:
		return fmt.Sprintf("Saves are failing on %s, and a commit needs every rank. %s", failing.Named(), firstError(s.Ranks))
	case s.Refusal != "":
		return "The last save was refused. Mend how the trainer describes its state: " + s.Refusal
	case len(closed) > 0:
		return fmt.Sprintf("The job is ending: %s closed, so no later save can commit.", closed.Named())
	case s.Salvaging:
		return fmt.Sprintf("The job has resumed from save %s of an earlier job, and is uploading that before any of its own.", s.Pending)
	case s.Pending == checkpoint.ID{}:
		return "No upload has finished since the last commit. The job is between saves, or still uploading."
	case len(behind) > 0:
		return fmt.Sprintf("Save %s is waiting for %s, which may be slow or stuck.", s.Pending, behind.Named())
	}
	return fmt.Sprintf("Every shard of save %s is stored, and rank 0 has yet to commit it.", s.Pending)
}

func ranksWhere(s checkpoint.JobStatus, match func(checkpoint.RankStatus) bool) format.Ranks {
	return format.Missing(len(s.Ranks), func(rank int) bool { return !match(s.Ranks[rank]) })
}

func behindRanks(s checkpoint.JobStatus) format.Ranks {
	return ranksWhere(s, func(r checkpoint.RankStatus) bool { return r.Behind })
}

func failingRanks(s checkpoint.JobStatus) format.Ranks {
	return ranksWhere(s, func(r checkpoint.RankStatus) bool { return r.Error != "" })
}

func firstError(ranks []checkpoint.RankStatus) string {
	first := ranks[slices.IndexFunc(ranks, func(r checkpoint.RankStatus) bool { return r.Error != "" })]
	return fmt.Sprintf("Rank %d on %s says: %s", first.Rank, first.Host, first.Error)
}
