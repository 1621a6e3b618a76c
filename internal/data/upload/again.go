package upload

import (
	"errors"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

// Again calls try, which makes a new feed and uploads it, and calls it again if the store has
// discarded the upload and the source is repeatable. It is for callers that leave every other
// failure to the store's own retries, which cannot ask for the parts a second time.
func Again(repeatable func() bool, try func() error) error {
	const most = 3
	err := try()
	for n := 1; n < most && errors.Is(err, fault.ErrUploadLost) && repeatable(); n++ {
		err = try()
	}
	return err
}
