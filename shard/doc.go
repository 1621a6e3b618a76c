// Package shard describes training state: which values a rank (one process of a
// job) holds, and where its pieces lie in the whole model.
//
// A [State] points at the caller's own memory and copies nothing. The same
// State serves to save and to restore. Because every piece says where it lies
// in its tensor, any saved layout loads into any other.
//
// [Of] describes a model that is held in structs, slices and maps, in one call. [Merge]
// and [State.Prefixed] put states together. The other functions describe one value each.
//
// A value is a tensor or an object, which is anything else that can be turned
// into bytes. A [Piece] is the part of a tensor that one buffer holds. Choose a
// constructor by how the value is spread over the ranks:
//
//	Every rank holds the same tensor     Replicated, Slice, Scalar
//	Each rank holds some rows            Rows
//	Each rank holds boxes, maybe shared  Tensor with Pieces
//	ZeRO or FSDP flat buffers            FlatState
//	Not a tensor                         JSON, Binary, Stream
//	Each rank has its own                PerRank around any of these
//
// Constructors do not fail. A value that makes no sense is reported, as
// [ErrInvalid], by the call that uses it.
package shard
