// Package limit states the sizes beyond which Cairn refuses to write or read.
// Writers and readers check the same numbers, so whatever is saved can be
// restored, and stored bytes cannot ask for a huge allocation.
package limit

// Limits on what a save holds.
const (
	NameBytes   = 4096    // in the name of a value, an attribute, a metric, a pin or a tag
	Dimensions  = 32      // of a tensor
	Elements    = 1 << 48 // of a tensor
	Ranks       = 1 << 17 // in a job
	ShardPieces = 1 << 20 // in one rank's state
	ShardChunks = 1 << 22 // in one rank's state: 4 TiB of large tensors
	Entries     = 1 << 22 // in a checkpoint, counting per-rank values once a rank
	EntryPieces = 1 << 22 // of one tensor, over all ranks
	Metrics     = 256     // on a checkpoint
	Marks       = 256     // pins, or tags, on a checkpoint
)

// Limits on encoded sizes, in bytes.
const (
	Attrs    = 1 << 20   // the attributes of one value
	Metadata = 100 << 20 // the metadata of one save: as much as a safetensors header
	Index    = 512 << 20 // one shard's index
	Manifest = 512 << 20
	Catalog  = 256 << 20
	Record   = Catalog  // any mutable record in a store
	Message  = 16 << 20 // between ranks
)
