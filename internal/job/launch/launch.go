// Package launch finds out, from the environment, which rank of which launch this process is.
// It knows the variables of torchrun, MPI, Slurm, Kubernetes, JobSet, Kubeflow and Volcano.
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
	// Launcher names the family of the variables, and is empty for a process on its own.
	Launcher string
}

// Detect reads CAIRN_RANK and CAIRN_WORLD_SIZE if they are set, and otherwise the
// variables of the innermost launcher: torchrun's, say, when it runs under Slurm.
// CAIRN_LAUNCH_ID replaces any launcher's id. With nothing set, the process is
// rank 0 of 1.
func Detect(getenv func(string) string) (Identity, error) {
	env := environment(getenv)
	families := env.families()
	identity, unpaired := Identity{World: 1}, families
	for i, f := range families {
		if !env.isIn(f) {
			continue
		}
		var err error
		identity, err = env.read(f)
		// Only these can be left from elsewhere: the others are set for each process, or on purpose.
		if err == nil && (f.ofPods || f.rank == "RANK" && env.get("TORCHELASTIC_RUN_ID") == "") {
			err = env.checkNotInherited(f, identity, families[i+1:])
		}
		if err != nil {
			return Identity{}, err
		}
		unpaired = families[:i]
		break
	}
	if err := env.checkSizes(identity, unpaired); err != nil {
		return Identity{}, err
	}
	identity.ID = cmp.Or(env.get("CAIRN_LAUNCH_ID"), identity.ID)
	return identity, nil
}

type environment func(string) string

func (env environment) get(name string) string { return strings.TrimSpace(env(name)) }

// number returns a variable's value, or 0 if that is not a number.
func (env environment) number(name string) int {
	n, _ := strconv.Atoi(env.get(name))
	return n
}

func (env environment) firstSet(names []string) string {
	for _, name := range names {
		if env.get(name) != "" {
			return name
		}
	}
	return ""
}

// isIn reports whether a family's variables are to say which rank this process is.
func (env environment) isIn(f family) bool {
	alone := f.setForOnePod && env.get(f.rank) == "0" && env.firstSet(f.sizes()) == ""
	return env.get(f.rank) != "" && !alone
}

func (env environment) read(f family) (Identity, error) {
	size := env.firstSet(f.sizes())
	if size == "" {
		return Identity{}, fmt.Errorf("%s is set but %s is not: set it to the number of ranks, or unset %[1]s", f.rank, strings.Join(f.sizes(), " or "))
	}
	world := env.number(size)
	if world < 1 {
		return Identity{}, fmt.Errorf("%s is %.40q, but must be a number of ranks, 1 or more", size, env.get(size))
	}
	rank, err := env.index(f.rank, size)
	if err == nil && f.place != nil {
		rank, err = f.place(rank, world)
	}
	return Identity{Rank: rank, World: world, ID: f.id, Launcher: f.launcher}, err
}

// index returns the value of one variable, which must be less than that of another.
func (env environment) index(name, size string) (int, error) {
	i, err := strconv.Atoi(env.get(name))
	if n := env.number(size); err != nil || i < 0 || i >= n {
		return 0, fmt.Errorf("%s is %.40q, but must be from 0 to %d, since %s is %d", name, env.get(name), n-1, size, n)
	}
	return i, nil
}

// checkNotInherited refuses a rank that is not this process's own. A pod or a batch script may have
// set it before another launcher started several processes, which would all take that rank. A script
// in each process may number them as it likes, so a rank is refused only on one of these signs.
func (env environment) checkNotInherited(chosen family, claimed Identity, others []family) error {
	for _, f := range others {
		if !f.ofPods && !env.isIn(f) {
			continue
		}
		evidence := env.showsSeveral(f)
		differs := !f.ofPods && env.number(f.rank) != claimed.Rank
		switch {
		case evidence == "":
		case claimed.World == 1, // Each would be alone.
			differs && claimed.Rank == 0 && claimed.World == env.number(f.size), // A batch script is task 0.
			differs && env.get(chosen.rank) == env.get(kubeflowPod):             // Kubeflow sets it for the pod.
			return fmt.Errorf("%s makes this process rank %d of %d, which cannot be, since %s is %.40q: "+
				"unset the variables that are left from elsewhere, or set CAIRN_RANK and CAIRN_WORLD_SIZE in each process",
				chosen.rank, claimed.Rank, claimed.World, evidence, env.get(evidence))
		}
		if !f.ofPods {
			return nil // This launcher started the process, so those outside it do not count.
		}
	}
	return nil
}

// showsSeveral names a variable by which a launcher has started more than one, if there is such.
func (env environment) showsSeveral(f family) string {
	switch {
	case env.number(f.rank) > 0:
		return f.rank
	case env.number(f.size) > 1:
		return f.size
	case f.ofPods && env.number(jobSetJob) > 0:
		return jobSetJob
	}
	return ""
}

// checkSizes looks at the families whose rank variable is not set. Job scripts often export
// WORLD_SIZE and leave the rank to the launcher, so a size is an error only if that gives another.
func (env environment) checkSizes(identity Identity, unpaired []family) error {
	for _, f := range unpaired {
		size := env.firstSet(f.sizes())
		believed := identity.Launcher != "" || f.setForOnePod
		if size != "" && (!believed || env.number(size) != identity.World) {
			return fmt.Errorf("%s is %.40q but %s is not set: set both or neither", size, env.get(size), f.rank)
		}
	}
	return nil
}
