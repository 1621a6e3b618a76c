// Package safetensors reads and writes the safetensors format, as one file or
// as the numbered files and index of a Hugging Face model.
//
// [Open] gives a [shard.Source], so a job can start from published weights in
// any layout. [Write] exports any Source, such as a checkpoint. Both stream:
// their memory grows with the number of tensors, and not with their size.
//
// [SideFiles] carry a model's config and tokenizer through its checkpoints, and
// [WriteDirectory] puts them beside the weights again.
//
// The format has no checksums. Open finds a file of the wrong length or
// structure, but cannot find a changed bit in a tensor.
package safetensors
