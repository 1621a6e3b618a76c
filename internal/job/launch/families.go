package launch

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// family names the environment variables of one launcher.
type family struct {
	launcher string
	rank     string // the variable that has the rank
	size     string // the one that says how many it started, if there is one
	id       string // the launch's id itself, and not a variable's name

	takesSize    bool // CAIRN_WORLD_SIZE and WORLD_SIZE count before its own size.
	ofPods       bool // It starts pods, and not processes.
	setForOnePod bool // Half of its pair is no mistake in a job of one pod.
	// place, if it is set, turns the variable's value into the rank.
	place func(index, world int) (rank int, err error)
}

// sizes lists the variables that may have the world size. The first that is set counts.
func (f family) sizes() (names []string) {
	if f.takesSize {
		names = []string{"CAIRN_WORLD_SIZE", "WORLD_SIZE"}
	}
	if f.size != "" {
		names = append(names, f.size)
	}
	return names
}

// families lists the launchers, innermost first: each may run under those after
// it, and inherit their variables.
func (env environment) families() []family {
	families := []family{
		{launcher: "cairn", rank: "CAIRN_RANK", size: "CAIRN_WORLD_SIZE"},
		{launcher: "torchrun", rank: "RANK", size: "WORLD_SIZE", id: env.torchrunID()},
		{launcher: "openmpi", rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE",
			id: cmp.Or(env.get("PMIX_NAMESPACE"), env.get("OMPI_MCA_ess_base_jobid"))},
		{launcher: "pmi", rank: "PMI_RANK", size: "PMI_SIZE", id: env.slurmID("PMI_SIZE")},
	}
	if !env.inSlurmShell() {
		families = append(families,
			family{launcher: "slurm", rank: "SLURM_PROCID", size: env.slurmSize(), id: env.slurmID(env.slurmSize())},
			family{launcher: "pmix", rank: "PMIX_RANK", takesSize: true, id: env.get("PMIX_NAMESPACE")})
	}
	return append(families,
		family{launcher: "kubeflow", rank: kubeflowPod, size: "PET_NNODES", takesSize: true, ofPods: true, setForOnePod: true},
		family{launcher: "kubernetes", rank: "JOB_COMPLETION_INDEX", takesSize: true, ofPods: true, place: env.placeInJobSet},
		family{launcher: "volcano", rank: "VC_TASK_INDEX", size: env.volcanoSize(), takesSize: true, ofPods: true, setForOnePod: true, place: env.placeInVolcano})
}

const kubeflowPod = "PET_NODE_RANK"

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
	if n < 1 || world%n != 0 {
		return 0, fmt.Errorf("%s is %.40q, but must be a number of Jobs that share the %d ranks evenly", jobSetJobs, env.get(jobSetJobs), world)
	}
	if index >= world/n {
		return 0, fmt.Errorf("JOB_COMPLETION_INDEX is %d, but %d ranks leave only %d for each of %d Jobs: the world size must count the pods of them all", index, world, world/n, n)
	}
	i, err := env.index(jobSetJob, jobSetJobs)
	return i*(world/n) + index, err
}

// volcanoSize names the variable that has the size of this pod's task. There is one for each task
// of the job, and only the pod's name, JOB-TASK-INDEX, says which is its own.
func (env environment) volcanoSize() string {
	words := strings.Split(strings.ToUpper(env.get("HOSTNAME")), "-")
	for first := 1; first < len(words)-1; first++ {
		if name := "VC_" + strings.Join(words[first:len(words)-1], "_") + "_NUM"; env.get(name) != "" {
			return name
		}
	}
	return "VC_WORKER_NUM"
}

// placeInVolcano refuses the workers of the usual job of two tasks, whose master has the index 0 too.
func (env environment) placeInVolcano(index, _ int) (int, error) {
	if env.get("VC_MASTER_NUM") != "" && env.volcanoSize() == "VC_WORKER_NUM" && env.get("VC_WORKER_NUM") != "" {
		return 0, errors.New("VC_TASK_INDEX starts at 0 in both the master and the worker task: put all the ranks in one task, or use Volcano's pytorch plugin")
	}
	return index, nil
}

func (env environment) slurmSize() string {
	return cmp.Or(env.firstSet([]string{"SLURM_STEP_NUM_TASKS"}), "SLURM_NTASKS")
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

// slurmID names the step, if it has as many tasks as a variable says that there are ranks.
func (env environment) slurmID(size string) string {
	job, step := env.get("SLURM_JOB_ID"), env.slurmStep()
	heterogeneous := env.get("SLURM_HET_SIZE") != "" // Each component has a job id.
	if job == "" || step == "" || heterogeneous || env.inSlurmShell() || env.number(env.slurmSize()) != env.number(size) {
		return ""
	}
	return job + "." + step + "." + cmp.Or(env.get("SLURM_RESTART_COUNT"), "0")
}
