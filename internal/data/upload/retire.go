package upload

import (
	"cmp"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// mostLenders is from how many saves one checkpoint may borrow. Each costs a request in every
// upload, commit and restore, and a line in the checkpoint's row.
const mostLenders = 16

// retired returns the saves that a successor of base must not borrow from, so as to stay within
// mostLenders. It goes by the row alone, so all ranks retire the same saves without a message.
//
// What is still used of those saves is uploaded again, and so merges into the new one. The
// smallest go first, and then any that is no larger than those together. Without that, the
// lenders would grow to one size, and every save would carry one. With it, a byte that is sent
// again usually ends up in a lender of twice the size, which cannot happen often.
func retired(base *catalog.Row) (ids []format.ID) {
	if len(base.Borrows) < mostLenders {
		return nil
	}
	saves := append(slices.Clone(base.Borrows), catalog.Borrow{Save: base.ID, Bytes: base.Stored})
	slices.SortStableFunc(saves, func(a, b catalog.Borrow) int { return cmp.Compare(a.Bytes, b.Bytes) })
	var merged int64
	for i, s := range saves {
		if len(saves)-i <= mostLenders && s.Bytes > merged {
			break
		}
		ids, merged = append(ids, s.Save), merged+s.Bytes
	}
	return ids
}
