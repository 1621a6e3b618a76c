// Package launch finds out, from the environment, which rank of which launch
// this process is. It knows the variables that torchrun, MPI, Slurm and Kubernetes set.
package launch

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Identity is a process's place in a launch.
type Identity struct {
	Rank, World int
	// ID is equal on all ranks of a launch, and empty if the launcher gives
	// nothing dependable. Two launches may share one: it only helps to tell
	// them apart.
	ID string
	// Launcher is "cairn", "torchrun", "openmpi", "pmi", "slurm", "kubernetes",
	// "pmix", or empty for a process on its own.
	Launcher string
}

// family names the environment variables of one launcher.
type family struct {
	launcher string
	rank     string   // the variable that has the rank
	sizes    []string // those that may have the world size; the first that is set counts
	id       string   // the launch's id itself, and not a variable's name
}

// Detect reads CAIRN_RANK and CAIRN_WORLD_SIZE if they are set, and otherwise the
// variables of the innermost launcher: torchrun's, say, when it runs under Slurm.
// CAIRN_LAUNCH_ID replaces any launcher's id. With nothing set, the process is
// rank 0 of 1.
func Detect(getenv func(string) string) (Identity, error) {
	env := environment(getenv)
	identity := Identity{World: 1}
	var unpaired []family // those whose rank variable is not set, though their size may be
	for _, f := range env.families() {
		if env.get(f.rank) != "" {
			var err error
			if identity, err = env.read(f); err != nil {
				return Identity{}, err
			}
			break
		}
		unpaired = append(unpaired, f)
	}

	// Job scripts often export WORLD_SIZE and leave the rank to the launcher.
	// A size without its own rank variable is an error unless the launcher gives
	// the same size.
	for _, f := range unpaired {
		if size := env.firstSet(f.sizes); size != "" {
			if world, _ := strconv.Atoi(env.get(size)); identity.Launcher == "" || world != identity.World {
				return Identity{}, fmt.Errorf("%s is %.40q but %s is not set: set both or neither", size, env.get(size), f.rank)
			}
		}
	}
	identity.ID = cmp.Or(env.get("CAIRN_LAUNCH_ID"), identity.ID)
	return identity, nil
}

type environment func(string) string

func (env environment) get(name string) string { return strings.TrimSpace(env(name)) }

func (env environment) firstSet(names []string) string {
	for _, name := range names {
		if env.get(name) != "" {
			return name
		}
	}
	return ""
}

// families lists the launchers, innermost first: each may run under those after
// it, and inherit their variables.
func (env environment) families() []family {
	families := []family{
		{"cairn", "CAIRN_RANK", []string{"CAIRN_WORLD_SIZE"}, ""},
		{"torchrun", "RANK", []string{"WORLD_SIZE"}, env.torchrunID()},
		{"openmpi", "OMPI_COMM_WORLD_RANK", []string{"OMPI_COMM_WORLD_SIZE"},
			cmp.Or(env.get("PMIX_NAMESPACE"), env.get("OMPI_MCA_ess_base_jobid"))},
		{"pmi", "PMI_RANK", []string{"PMI_SIZE"}, ""},
	}
	if !env.inSlurmShell() {
		families = append(families, family{"slurm", "SLURM_PROCID", []string{"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}, env.slurmID()})
	}
	// These two have no size of their own.
	sizes := []string{"CAIRN_WORLD_SIZE", "WORLD_SIZE"}
	families = append(families, family{"kubernetes", "JOB_COMPLETION_INDEX", sizes, ""})
	if !env.inSlurmShell() {
		families = append(families, family{"pmix", "PMIX_RANK", sizes, env.get("PMIX_NAMESPACE")})
	}
	return families
}

func (env environment) read(f family) (Identity, error) {
	size := env.firstSet(f.sizes)
	if size == "" {
		return Identity{}, fmt.Errorf("%s is set but %s is not: set it to the number of ranks", f.rank, strings.Join(f.sizes, " or "))
	}
	world, err := strconv.Atoi(env.get(size))
	if err != nil || world < 1 {
		return Identity{}, fmt.Errorf("%s is %.40q, but must be a number of ranks, 1 or more", size, env.get(size))
	}
	rank, err := strconv.Atoi(env.get(f.rank))
	if err != nil || rank < 0 || rank >= world {
		return Identity{}, fmt.Errorf("%s is %.40q, but must be from 0 to %d, since %s is %d", f.rank, env.get(f.rank), world-1, size, world)
	}
	return Identity{Rank: rank, World: world, ID: f.id, Launcher: f.launcher}, nil
}

// torchrunID leaves out TORCHELASTIC_RESTART_COUNT: each node counts only the
// restarts after its own failures, so the ranks of one launch can disagree.
func (env environment) torchrunID() string {
	if id := env.get("TORCHELASTIC_RUN_ID"); id != "none" {
		return id
	}
	return ""
}

// inSlurmShell reports whether this is the shell of sbatch or salloc. It has
// the variables of a task 0, but no other task was started.
func (env environment) inSlurmShell() bool {
	const firstReservedStep = 0xfffffff0
	if step, err := strconv.ParseInt(env.slurmStep(), 10, 64); err == nil {
		return step < 0 || step >= firstReservedStep
	}
	return env.get("SLURM_JOB_ID") != "" && cmp.Or(env.get("SLURM_PROCID"), "0") == "0"
}

func (env environment) slurmStep() string {
	return cmp.Or(env.get("SLURM_STEP_ID"), env.get("SLURM_STEPID"))
}

func (env environment) slurmID() string {
	job, step := env.get("SLURM_JOB_ID"), env.slurmStep()
	if job == "" || step == "" || env.get("SLURM_HET_SIZE") != "" { // each component has a job id
		return ""
	}
	return job + "." + step + "." + cmp.Or(env.get("SLURM_RESTART_COUNT"), "0")
}
