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
		if err == nil && (f.mayBeInherited || f.pods != "") {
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
	identity.ID = cmp.Or(env.get("CAIRN_LAUNCH_ID"), identity.ID, env.slurmID(identity.World))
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
	alone := f.setForOnePod && env.get(f.rank) == "0" && env.firstSet(f.sizes) == ""
	return env.get(f.rank) != "" && !alone
}

func (env environment) read(f family) (Identity, error) {
	size := env.firstSet(f.sizes)
	if size == "" {
		return Identity{}, fmt.Errorf("%s is set but %s is not: set it to the number of ranks", f.rank, strings.Join(f.sizes, " or "))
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

// checkNotInherited refuses a rank that cannot be this process's own. A pod or a batch script may
// have set it before another launcher started several processes, which would all take that rank.
// It is believed if it counts more processes than that launcher started, as a script in each may do.
func (env environment) checkNotInherited(chosen family, claimed Identity, others []family) error {
	for _, f := range others {
		rank, ofProcesses := env.number(f.rank), f.pods == "" && env.isIn(f)
		evidence, started := f.rank, rank+1
		size := f.pods
		if ofProcesses {
			size = env.firstSet(f.sizes)
		}
		if env.number(size) > claimed.World {
			evidence, started = size, env.number(size)
		}
		// A job may number its pods otherwise than their launcher does, which starts again in each group.
		if claimed.World < started || ofProcesses && claimed.World == env.number(size) && claimed.Rank != rank {
			return fmt.Errorf("%s makes this process rank %d of %d, which cannot be, since %s is %.40q: "+
				"unset the variables that are left from elsewhere, or set CAIRN_RANK and CAIRN_WORLD_SIZE in each process",
				chosen.rank, claimed.Rank, claimed.World, evidence, env.get(evidence))
		}
	}
	return nil
}

// checkSizes looks at the families whose rank variable is not set. Job scripts often export
// WORLD_SIZE and leave the rank to the launcher, so a size is an error only if that gives another.
func (env environment) checkSizes(identity Identity, unpaired []family) error {
	for _, f := range unpaired {
		size := env.firstSet(f.sizes)
		believed := identity.Launcher != "" || f.setForOnePod
		if size != "" && (!believed || env.number(size) != identity.World) {
			return fmt.Errorf("%s is %.40q but %s is not set: set both or neither", size, env.get(size), f.rank)
		}
	}
	return nil
}
