// Package upkeep is the work on a run beside saving: pruning, collecting garbage, moving
// checkpoints between access tiers, and repairing a lost catalog.
//
// Upkeep has two steps. To prune is to apply a retention policy to the catalog, in one
// swap, which unlists some checkpoints and gives others a colder class: see [Prune] and
// [Retain]. To tidy is to make the store's objects match a catalog, by deleting those that
// no row needs and moving the others: see [Tidy]. Tidying goes by the catalog alone. It is
// therefore safe beside a live job and another pruner, and whoever tidies next finishes what
// an interrupted one left. In a job, the [Janitor] does this work in the background.
package upkeep
