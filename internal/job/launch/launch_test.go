package launch

import (
	"strconv"
	"strings"
	"testing"
)

// getenv serves variables that are written as in a shell.
func getenv(assignments string) func(string) string {
	vars := map[string]string{}
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		vars[name] = value
	}
	return func(name string) string { return vars[name] }
}

const (
	sbatch = "SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_NTASKS=8 "
	srun   = sbatch + "SLURM_STEP_ID=2 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 "
	mpirun = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 PMIX_RANK=1 PMIX_NAMESPACE=1540423681 "
	jobSet = "CAIRN_WORLD_SIZE=6 JOBSET_JOB_GLOBAL_INDEX=2 JOBSET_GLOBAL_REPLICAS=3 "
	torch  = "RANK=5 WORLD_SIZE=6 TORCHELASTIC_RUN_ID=none "
)

var valid = []struct {
	name, env string
	want      Identity
}{
	{"nothing", "", Identity{0, 1, "", ""}},
	{"empty values", "RANK= WORLD_SIZE=", Identity{0, 1, "", ""}},
	{"own variables first", srun + mpirun + torch + "CAIRN_RANK=2 CAIRN_WORLD_SIZE=3", Identity{2, 3, "", "cairn"}},
	{"own id", srun + "CAIRN_LAUNCH_ID=x", Identity{3, 4, "x", "slurm"}},
	{"own id alone", "CAIRN_LAUNCH_ID=x", Identity{0, 1, "x", ""}},
	{"torchrun", torch, Identity{5, 6, "", "torchrun"}},
	{"torchrun restarted", torch + "TORCHELASTIC_RUN_ID=job TORCHELASTIC_RESTART_COUNT=2", Identity{5, 6, "job", "torchrun"}},
	{"torchrun under the others", srun + mpirun + torch + "JOB_COMPLETION_INDEX=1", Identity{5, 6, "", "torchrun"}},
	{"mpirun", mpirun, Identity{1, 2, "1540423681", "openmpi"}},
	{"mpirun without PMIx", mpirun + "PMIX_NAMESPACE= OMPI_MCA_ess_base_jobid=9", Identity{1, 2, "9", "openmpi"}},
	{"mpirun under Slurm", srun + mpirun, Identity{1, 2, "1540423681", "openmpi"}},
	{"PMI under Slurm", srun + "PMI_RANK=6 PMI_SIZE=7", Identity{6, 7, "", "pmi"}},
	{"srun", srun, Identity{3, 4, "77.2.0", "slurm"}},
	{"srun task 0", srun + "SLURM_PROCID=0", Identity{0, 4, "77.2.0", "slurm"}},
	{"srun requeued", srun + "SLURM_RESTART_COUNT=1", Identity{3, 4, "77.2.1", "slurm"}},
	{"srun with PMIx", srun + "PMIX_RANK=3", Identity{3, 4, "77.2.0", "slurm"}},
	{"srun heterogeneous", srun + "SLURM_HET_SIZE=2", Identity{3, 4, "", "slurm"}},
	{"srun and an exported size", srun + "WORLD_SIZE=4", Identity{3, 4, "77.2.0", "slurm"}},
	{"Slurm's pair passed into a container", "SLURM_PROCID=0 SLURM_NTASKS=2", Identity{0, 2, "", "slurm"}},
	{"sbatch shell", sbatch, Identity{0, 1, "", ""}},
	{"salloc shell", "SLURM_JOB_ID=77 SLURM_NTASKS=8", Identity{0, 1, "", ""}},
	{"interactive step", sbatch + "SLURM_STEP_ID=4294967290 PMIX_RANK=0", Identity{0, 1, "", ""}},
	{"Indexed Job", "JOB_COMPLETION_INDEX=1 WORLD_SIZE=2", Identity{1, 2, "", "kubernetes"}},
	{"Indexed Job with own size", "JOB_COMPLETION_INDEX=1 CAIRN_WORLD_SIZE=2", Identity{1, 2, "", "kubernetes"}},
	{"srun --mpi=pmi2", srun + "PMI_RANK=3 PMI_SIZE=4", Identity{3, 4, "77.2.0", "pmi"}},
	{"RANK copied in each task", srun + "RANK=3 WORLD_SIZE=4", Identity{3, 4, "", "torchrun"}},
	{"RANK set by a script in each task", srun + "RANK=25 WORLD_SIZE=32", Identity{25, 32, "", "torchrun"}},
	{"RANK set by a loop in a batch script", sbatch + "RANK=1 WORLD_SIZE=2", Identity{1, 2, "", "torchrun"}},
	{"a run of its own in each task", srun + "CAIRN_RANK=0 CAIRN_WORLD_SIZE=1", Identity{0, 1, "", "cairn"}},
	{"RANK copied from an mpirun that Slurm's larger step started", srun + mpirun + "RANK=1 WORLD_SIZE=2", Identity{1, 2, "", "torchrun"}},
	{"RANK set by a script under mpirun", mpirun + "RANK=0 WORLD_SIZE=16", Identity{0, 16, "", "torchrun"}},
	{"tasks renumbered", srun + "RANK=1 WORLD_SIZE=4", Identity{1, 4, "", "torchrun"}},
	{"tasks split into two jobs", srun + "RANK=0 WORLD_SIZE=2", Identity{0, 2, "", "torchrun"}},
	{"a job of its own in each pod", "RANK=1 WORLD_SIZE=2 JOB_COMPLETION_INDEX=5", Identity{1, 2, "", "torchrun"}},
	{"Volcano's task of any name", "HOSTNAME=my-job-gpu-ranks-1 VC_TASK_INDEX=1 VC_GPU_RANKS_NUM=2 VC_WORKER_NUM=4", Identity{1, 2, "", "volcano"}},
	{"Volcano's lone trainer beside helpers", "HOSTNAME=job-master-0 VC_TASK_INDEX=0 VC_MASTER_NUM=1 VC_WORKER_NUM=4", Identity{0, 1, "", "volcano"}},
	{"JobSet", jobSet + "JOB_COMPLETION_INDEX=1", Identity{5, 6, "", "kubernetes"}},
	{"Kubeflow Trainer", "JOB_COMPLETION_INDEX=3 PET_NNODES=4 PET_NODE_RANK=3", Identity{3, 4, "", "kubeflow"}},
	{"Kubeflow PyTorchJob", "RANK=3 WORLD_SIZE=4 PET_NNODES=4 PET_NODE_RANK=3", Identity{3, 4, "", "torchrun"}},
	{"Kubeflow with one pod", "PET_NNODES=1", Identity{0, 1, "", ""}},
	{"Volcano", "VC_TASK_INDEX=3 VC_WORKER_NUM=4", Identity{3, 4, "", "volcano"}},
	{"Volcano with own size", "VC_TASK_INDEX=0 CAIRN_WORLD_SIZE=4", Identity{0, 4, "", "volcano"}},
	{"Volcano with one pod", "VC_TASK_INDEX=0", Identity{0, 1, "", ""}},
	{"Volcano's pytorch plugin", "RANK=3 WORLD_SIZE=4 VC_TASK_INDEX=2 VC_MASTER_NUM=1 VC_WORKER_NUM=3", Identity{3, 4, "", "torchrun"}},
	{"mpirun under Volcano", mpirun + "VC_TASK_INDEX=0 VC_MASTER_NUM=1 VC_WORKER_NUM=3", Identity{1, 2, "1540423681", "openmpi"}},
	{"PMIx", "PMIX_RANK=1 PMIX_NAMESPACE=ns CAIRN_WORLD_SIZE=2", Identity{1, 2, "ns", "pmix"}},
}

func TestDetect(t *testing.T) {
	for _, c := range valid {
		if got, err := Detect(getenv(c.env)); got != c.want || err != nil {
			t.Errorf("%s: got %+v and %v, want %+v", c.name, got, err, c.want)
		}
	}
}

func TestErrorsNameTheVariable(t *testing.T) {
	for env, want := range map[string]string{
		"RANK=0":                  "WORLD_SIZE is not",
		"WORLD_SIZE=4":            "RANK is not set",
		"CAIRN_RANK=0 " + torch:   "CAIRN_WORLD_SIZE is not",
		"CAIRN_WORLD_SIZE=1":      "CAIRN_RANK is not set",
		"OMPI_COMM_WORLD_SIZE=2":  "OMPI_COMM_WORLD_RANK is not set",
		"PMI_RANK=1":              "PMI_SIZE is not",
		"PMIX_RANK=1":             "WORLD_SIZE is not",
		"SLURM_PROCID=1":          "SLURM_NTASKS is not",
		"SLURM_NTASKS=2":          "SLURM_PROCID is not set",
		"JOB_COMPLETION_INDEX=0":  "CAIRN_WORLD_SIZE or WORLD_SIZE is not",
		srun + "WORLD_SIZE=32":    "RANK is not set",
		"RANK=4 WORLD_SIZE=4":     `RANK is "4"`,
		"RANK=-1 WORLD_SIZE=4":    `RANK is "-1"`,
		"RANK=one WORLD_SIZE=4":   `RANK is "one"`,
		"RANK=0 WORLD_SIZE=0":     `WORLD_SIZE is "0"`,
		"RANK=0 WORLD_SIZE=$(N)":  `WORLD_SIZE is "$(N)"`,
		mpirun + "WORLD_SIZE=two": `WORLD_SIZE is "two"`,

		mpirun + "RANK=0 WORLD_SIZE=1":                              "since OMPI_COMM_WORLD_RANK",
		mpirun + "RANK=0 WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0":       "since OMPI_COMM_WORLD_SIZE",
		srun + "RANK=0 WORLD_SIZE=4":                                "since SLURM_PROCID",
		"RANK=0 WORLD_SIZE=1 JOB_COMPLETION_INDEX=1":                "since JOB_COMPLETION_INDEX",
		"RANK=0 WORLD_SIZE=1 VC_TASK_INDEX=1":                       "since VC_TASK_INDEX",
		mpirun + "RANK=0 WORLD_SIZE=16 PET_NODE_RANK=0":             "since OMPI_COMM_WORLD_RANK",
		"VC_TASK_INDEX=1":                                           "VC_WORKER_NUM is not",
		"VC_WORKER_NUM=4":                                           "VC_TASK_INDEX is not set",
		"VC_TASK_INDEX=0 VC_MASTER_NUM=1 VC_WORKER_NUM=1":           "one task",
		"PET_NNODES=2:4":                                            "PET_NODE_RANK is not set",
		jobSet + "JOB_COMPLETION_INDEX=2":                           "count the pods of them all",
		jobSet + "JOB_COMPLETION_INDEX=0 JOBSET_GLOBAL_REPLICAS=":   `JOBSET_GLOBAL_REPLICAS is ""`,
		jobSet + "JOB_COMPLETION_INDEX=0 JOBSET_JOB_GLOBAL_INDEX=3": `JOBSET_JOB_GLOBAL_INDEX is "3"`,
	} {
		if got, err := Detect(getenv(env)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %+v and %v, want an error with %q", env, got, err, want)
		}
	}
}

// Each launcher starts four processes, beside each set of variables that may be left from elsewhere.
func TestNoTwoProcessesAreRankZeroOfOne(t *testing.T) {
	launchers := []string{
		"OMPI_COMM_WORLD_RANK=# OMPI_COMM_WORLD_SIZE=4", "PMI_RANK=# PMI_SIZE=4", "PMIX_RANK=#", srun + "SLURM_PROCID=#",
		"JOB_COMPLETION_INDEX=#", "JOB_COMPLETION_INDEX=0 JOBSET_JOB_GLOBAL_INDEX=# JOBSET_GLOBAL_REPLICAS=4",
		"PET_NODE_RANK=# PET_NNODES=4", "PET_NNODES=4", "VC_TASK_INDEX=#", "VC_TASK_INDEX=# VC_WORKER_NUM=4",
	}
	for _, launcher := range launchers {
		for _, left := range []string{"", "RANK=0 WORLD_SIZE=1", "WORLD_SIZE=1", "RANK=0", "CAIRN_WORLD_SIZE=1", "VC_TASK_INDEX=0", "PET_NNODES=1 PET_NODE_RANK=0"} {
			alone := 0
			for i := range 4 {
				if got, err := Detect(getenv(left + " " + strings.ReplaceAll(launcher, "#", strconv.Itoa(i)))); err == nil && got.World == 1 {
					alone++
				}
			}
			if alone > 1 {
				t.Errorf("%s beside %s: %d processes are alone", launcher, left, alone)
			}
		}
	}
}

func FuzzDetect(f *testing.F) {
	for _, c := range valid {
		f.Add(c.env)
	}
	f.Fuzz(func(t *testing.T, env string) {
		if got, err := Detect(getenv(env)); err == nil && (got.Rank < 0 || got.Rank >= got.World) {
			t.Errorf("got %+v", got)
		}
	})
}
