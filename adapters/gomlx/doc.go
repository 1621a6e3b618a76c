// Package gomlx saves and restores GoMLX training with Cairn.
//
// Call [Restore] before building the trainer's loop, and [Attach] after. A
// checkpoint has every variable with its trainable flag, which covers the
// optimiser, the global step and the random number generator, and the
// hyperparameters with their Go types. Metrics are left out: GoMLX names their
// variables anew in each process.
//
// Each function takes extra state, which may be nil, for what the model's store
// does not hold: above all, the position in the data. Its names must not start
// with "/", as those of variables do.
//
// On several ranks, the variables and hyperparameters must be equal on all.
package gomlx
