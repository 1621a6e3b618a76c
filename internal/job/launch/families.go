package launch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// family names the environment variables of one launcher.
type family struct {
	launcher string
	rank     string   // the variable that has the rank
	sizes    []string // those that may have the world size; the first that is set counts
	id       string   // the launch's id itself, and not a variable's name

	// pods is set if the launcher starts pods and not processes. It names a variable that
	// shows there to be at least so many.
	pods string
	// place, if it is set, turns the variable's value into the rank.
	place func(index, world int) (rank int, err error)

	mayBeInherited bool // Nothing shows that a launcher set the variables for this very process.
	setForOnePod   bool // Half of its pair is no mistake in a job of one pod.
}

// families lists the launchers, innermost first: each may run under those after
// it, and inherit their variables.
func (env environment) families() []family {
	given := []string{"CAIRN_WORLD_SIZE", "WORLD_SIZE"} // for those that have no size of their own
	families := []family{
		{launcher: "cairn", rank: "CAIRN_RANK", sizes: []string{"CAIRN_WORLD_SIZE"}},
		{launcher: "torchrun", rank: "RANK", sizes: []string{"WORLD_SIZE"}, id: env.torchrunID(), mayBeInherited: env.get("TORCHELASTIC_RUN_ID") == ""},
		{launcher: "openmpi", rank: "OMPI_COMM_WORLD_RANK", sizes: []string{"OMPI_COMM_WORLD_SIZE"},
			id: cmp.Or(env.get("PMIX_NAMESPACE"), env.get("OMPI_MCA_ess_base_jobid"))},
		{launcher: "pmi", rank: "PMI_RANK", sizes: []string{"PMI_SIZE"}},
		{launcher: "slurm", rank: "SLURM_PROCID", sizes: slurmSizes()},
		{launcher: "kubeflow", rank: "PET_NODE_RANK", sizes: append(given, "PET_NNODES"), pods: "PET_NNODES", setForOnePod: true},
		{launcher: "kubernetes", rank: "JOB_COMPLETION_INDEX", sizes: given, pods: jobSetJobs, place: env.placeInJobSet},
		{launcher: "pmix", rank: "PMIX_RANK", sizes: given, id: env.get("PMIX_NAMESPACE")},
		{launcher: "volcano", rank: "VC_TASK_INDEX", sizes: append(given, "VC_WORKER_NUM"), pods: "VC_WORKER_NUM", setForOnePod: true, place: env.placeInVolcano},
	}
	return slices.DeleteFunc(families, func(f family) bool { return env.inSlurmShell() && (f.launcher == "slurm" || f.launcher == "pmix") })
}

// torchrunID leaves out TORCHELASTIC_RESTART_COUNT: each node counts only the
// restarts after its own failures, so the ranks of one launch can disagree.
func (env environment) torchrunID() string {
	if id := env.get("TORCHELASTIC_RUN_ID"); id != "none" {
		return id
	}
	return ""
}

// JobSet has these two numbers only in labels, which the pod's spec must put into the variables.
const (
	jobSetJob  = "JOBSET_JOB_GLOBAL_INDEX"
	jobSetJobs = "JOBSET_GLOBAL_REPLICAS"
)

// placeInJobSet numbers the pods of a JobSet's Jobs one Job after another.
func (env environment) placeInJobSet(index, world int) (int, error) {
	if env.firstSet([]string{jobSetJob, jobSetJobs}) == "" {
		return index, nil
	}
	n := env.number(jobSetJobs)
	if n < 1 || world%n != 0 || index >= world/n {
		return 0, fmt.Errorf("%s is %.40q, but must be a number of Jobs that share the %d ranks evenly, and this is pod %d of its Job",
			jobSetJobs, env.get(jobSetJobs), world, index)
	}
	i, err := env.index(jobSetJob, jobSetJobs)
	return i*(world/n) + index, err
}

// placeInVolcano refuses the usual job of two tasks, in which the master and the first worker have the same index.
func (env environment) placeInVolcano(index, _ int) (int, error) {
	if env.get("VC_MASTER_NUM") != "" && env.get("VC_WORKER_NUM") != "" {
		return 0, errors.New("VC_TASK_INDEX starts at 0 in both the master and the worker task: put all the ranks in one task, or use Volcano's pytorch plugin")
	}
	return index, nil
}

func slurmSizes() []string { return []string{"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"} }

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

// slurmID names the step, if its tasks are the launch's ranks, whichever variables number them.
func (env environment) slurmID(world int) string {
	job, step := env.get("SLURM_JOB_ID"), env.slurmStep()
	heterogeneous := env.get("SLURM_HET_SIZE") != "" // Each component has a job id.
	if job == "" || step == "" || heterogeneous || env.inSlurmShell() || env.number(env.firstSet(slurmSizes())) != world {
		return ""
	}
	return job + "." + step + "." + cmp.Or(env.get("SLURM_RESTART_COUNT"), "0")
}
