// Package gomlx saves and restores GoMLX training with Cairn.
//
// Call [Restore] before building the trainer's loop, and [Attach] after. A
// checkpoint has every variable with its trainable flag, which covers the
// optimiser, the global step and the random number generator, and the
// hyperparameters with their Go types. Metrics are left out: GoMLX names their
// variables anew in each process.
//
// [WarmStart] begins a new run from the weights of another, or from safetensors.
//
// The other functions take extra state, which may be nil, for what the model's
// store does not hold: above all, the position in the data. Describe it with
// [shard.Of]. Its names must not start with "/", as those of variables do.
//
// On several ranks, the variables and hyperparameters must be equal on all.
package gomlx
