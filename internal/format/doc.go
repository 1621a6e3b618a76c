// Package format turns shards and manifests into bytes and back, and names the objects of a
// run. It does no I/O: package object reads those bytes from a store. docs/format.md is the
// specification.
//
// A [Shard] is what one rank saved. It starts with the bytes of its chunks, and ends with three
// sections and a footer:
//
//   - The layout lists its parts. A [Part] is one piece of a tensor, or one object.
//   - The table lists its chunks. A [Chunk] is up to 1 MiB of a part, with a checksum. Its bytes
//     are plain as the trainer had them, and stored as a codec has encoded them. A borrowed
//     chunk is stored in an older shard, its [Lender].
//   - The [Info] is the little that a commit needs to know of each shard.
//   - The [Footer] has a fixed size. It says whose shard this is, and where the sections are.
//
// An [Index] is all three sections, decoded. A [Manifest] lists a checkpoint's shards and
// values, with a [Placement] for each value that says which rank holds which piece.
//
// Decoding trusts nothing: whatever it returns is within the limits and consistent, and it
// allocates in proportion to its input.
package format
