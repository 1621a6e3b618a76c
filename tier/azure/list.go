package azure

import (
	"context"
	"iter"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/cairnckpt/cairn/tier"
)

func (s *store) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return s.list(ctx, dir, container.ListBlobsInclude{Metadata: true})
}

// WithUnfinished returns a view whose listings also have the names for which blocks have been staged
// and not committed. Azure keeps those blocks for a week, unless Remove is called on the name.
func (s *store) WithUnfinished() tier.Store { return withUnfinished{s} }

type withUnfinished struct{ *store }

func (s withUnfinished) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return s.list(ctx, dir, container.ListBlobsInclude{Metadata: true, UncommittedBlobs: true})
}

func (s *store) list(ctx context.Context, dir string, include container.ListBlobsInclude) iter.Seq2[tier.Info, error] {
	return func(yield func(tier.Info, error) bool) {
		prefix := s.prefix
		if dir != "" {
			if err := tier.CheckName(dir); err != nil {
				yield(tier.Info{}, err)
				return
			}
			prefix += dir + "/"
		}
		dirs := map[string]bool{} // seen so far: one may be listed as a prefix and as a blob
		for marker := ""; ; {
			page, err := s.listPage(ctx, dir, prefix, marker, include)
			if err != nil {
				yield(tier.Info{}, err)
				return
			}
			s.account.seeListing(page.Segment)
			for _, info := range entries(page.Segment, prefix) {
				if tier.CheckName(info.Name) != nil || info.Dir && dirs[info.Name] {
					continue
				}
				if info.Dir {
					dirs[info.Name] = true
				}
				if !yield(info, nil) {
					return
				}
			}
			// Only the marker ends a listing: any page may be short or empty.
			if marker = deref(page.NextMarker); marker == "" {
				return
			}
		}
	}
}

func (s *store) listPage(ctx context.Context, dir, prefix, marker string, include container.ListBlobsInclude) (page container.ListBlobsHierarchyResponse, err error) {
	opts := container.ListBlobsHierarchyOptions{Include: include}
	if prefix != "" {
		opts.Prefix = &prefix
	}
	if marker != "" {
		opts.Marker = &marker
	}
	err = s.requests.Call("list", dir).MayBeSlow().Do(ctx, func(ctx context.Context) (err error) {
		page, err = s.client.NewListBlobsHierarchyPager("/", &opts).NextPage(ctx)
		if err == nil && page.ContainerName == nil {
			return errNotBlobService("the reply is not a listing")
		}
		return err
	})
	return page, err
}

func entries(page *container.BlobHierarchyListSegment, prefix string) []tier.Info {
	if page == nil {
		return nil
	}
	infos := make([]tier.Info, 0, len(page.BlobPrefixes)+len(page.BlobItems))
	for _, p := range page.BlobPrefixes {
		name := strings.TrimPrefix(deref(p.Name), prefix)
		infos = append(infos, tier.Info{Name: strings.TrimSuffix(name, "/"), Dir: true})
	}
	for _, b := range page.BlobItems {
		info := tier.Info{Name: strings.TrimPrefix(deref(b.Name), prefix), Dir: isFolder(b.Metadata)}
		if p := b.Properties; p != nil && !info.Dir {
			info.Size = deref(p.ContentLength)
			info.Modified = deref(p.LastModified)
			info.Accessed = deref(p.LastAccessedOn)
			info.Class = classOf(deref(p.AccessTier))
			info.Rehydrating = strings.HasPrefix(string(deref(p.ArchiveStatus)), "rehydrate-pending")
		}
		infos = append(infos, info)
	}
	return infos
}
