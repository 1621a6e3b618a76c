package s3

import (
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/base/advice"
)

// noticed is what replies have shown of the settings that multiply a job's bill. Reading the
// settings themselves takes rights that a job does not have.
type noticed struct {
	versioning  atomic.Pointer[bool] // nil until something has been written
	uploadsStay atomic.Bool          // Unfinished uploads cannot be listed, or cannot be aborted.
}

// Advice implements [advice.Giver].
func (s *store) Advice() (notes []advice.Note) {
	if on := s.noticed.versioning.Load(); on != nil {
		note := advice.Note{Topic: "versioning", Detail: "objects have no versions"}
		if *on {
			note.Detail = "the bucket has versioning, so each pruned checkpoint is billed in full until its versions are deleted"
			note.Fix = "keep checkpoints in a bucket without versioning, or add a lifecycle rule that expires noncurrent versions and no current one"
		}
		notes = append(notes, note)
	}
	note := advice.Note{Topic: "unfinished_uploads", Detail: "unfinished uploads can be listed and aborted"}
	if s.noticed.uploadsStay.Load() {
		note.Detail = "unfinished uploads cannot be listed or aborted, so the parts that a killed job leaves go on being billed"
		note.Fix = "allow s3:ListBucketMultipartUploads and s3:AbortMultipartUpload, or add a lifecycle rule that aborts incomplete multipart uploads"
	} else if s.prober.found.Load() == nil {
		return notes
	}
	return append(notes, note)
}
