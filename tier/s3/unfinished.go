package s3

// The parts of an upload that was never completed are billed until it is aborted, and no listing
// of objects shows them. This file takes such uploads up again, and collects them.

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// resume takes up the unfinished upload of the name that has the same first part and the most parts,
// if there is one.
//
// That upload's writer may still be alive, and the two may then replace each other's parts. No
// wrong object comes of that, and a writer whose upload was spoiled makes its next one alone.
func (u *upload) resume(first part) error {
	key := *u.store.key(u.name)
	uploads, err := u.store.listUploads(u.ctx, u.name, key)
	if err != nil {
		return err
	}
	_, spoiled := u.store.spoiled.Load(key)
	for _, other := range uploads {
		if aws.ToString(other.Key) != key {
			continue
		}
		u.others = append(u.others, other.UploadId)
		if spoiled {
			continue
		}
		var sum checksum
		sum.add(first.pieces()...)
		// An upload that cannot be listed only costs the parts that it would have saved.
		if staged, _ := u.listParts(other.UploadId); sum.matches(staged[1].Size, staged[1].ChecksumCRC64NVME) && len(staged) > len(u.staged) {
			u.id, u.staged = other.UploadId, staged
		}
	}
	u.others = slices.DeleteFunc(u.others, func(id *string) bool { return id == u.id })
	return nil
}

func (u *upload) listParts(id *string) (map[int32]types.Part, error) {
	staged := map[int32]types.Part{}
	in := &sdk.ListPartsInput{Bucket: &u.store.name, Key: u.store.key(u.name), UploadId: id}
	for {
		page, err := request(u.ctx, u.call().MayBeSlow(), u.store.client.ListParts, in)
		if err != nil {
			return nil, err
		}
		for _, p := range page.Parts {
			staged[aws.ToInt32(p.PartNumber)] = p
		}
		if !aws.ToBool(page.IsTruncated) || aws.ToString(page.NextPartNumberMarker) == aws.ToString(in.PartNumberMarker) {
			return staged, nil
		}
		in.PartNumberMarker = page.NextPartNumberMarker
	}
}

// listUploads returns the unfinished uploads whose keys start with prefix. A job can save without
// the right to list them, so that gives none, and a warning.
func (s *store) listUploads(ctx context.Context, name, prefix string) (uploads []types.MultipartUpload, err error) {
	in := &sdk.ListMultipartUploadsInput{Bucket: &s.name, Prefix: &prefix}
	for {
		page, err := request(ctx, s.requests.Call("list the uploads of", name).MayBeSlow(), s.client.ListMultipartUploads, in)
		if isForbidden(err) {
			s.noticed.uploadsStay.Store(true)
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		uploads = append(uploads, page.Uploads...)
		if !aws.ToBool(page.IsTruncated) || len(page.Uploads) == 0 {
			return uploads, nil
		}
		in.KeyMarker, in.UploadIdMarker = page.NextKeyMarker, page.NextUploadIdMarker
	}
}

// abort deletes an upload's parts. Like listUploads, it only warns if it lacks the right.
func (s *store) abort(ctx context.Context, name string, id *string) error {
	_, err := request(ctx, s.requests.Call("abort an upload of", name).MayBeSlow(), s.client.AbortMultipartUpload,
		&sdk.AbortMultipartUploadInput{Bucket: &s.name, Key: s.key(name), UploadId: id})
	if isForbidden(err) {
		s.noticed.uploadsStay.Store(true)
		return nil
	}
	if _, code := remote.ReplyOf(err); code == "NoSuchUpload" {
		return nil
	}
	return err
}

// isForbidden reports whether the server took the credentials, and does not offer them the request.
func isForbidden(err error) bool {
	_, code := remote.ReplyOf(err)
	return slices.Contains([]string{"AccessDenied", "NotImplemented", "MethodNotAllowed", "InvalidArgument", "InvalidRequest"}, code)
}

// WithUnfinished returns a view whose listings also have the names of unfinished uploads, and
// whose Remove aborts those that it has listed. It is for one round of collecting.
func (s *store) WithUnfinished() tier.Store {
	return &withUnfinished{store: s, listed: map[string][]*string{}}
}

type withUnfinished struct {
	*store
	mu     sync.Mutex
	listed map[string][]*string // the ids of uploads, by name
}

func (s *withUnfinished) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return func(yield func(tier.Info, error) bool) {
		unfinished, err := s.listUnfinished(ctx, dir)
		if err != nil {
			yield(tier.Info{}, err)
			return
		}
		for info, err := range s.store.List(ctx, dir) {
			delete(unfinished, tier.Info{Name: info.Name, Dir: info.Dir})
			if !yield(info, err) || err != nil {
				return
			}
		}
		for info := range unfinished {
			if !yield(info, nil) {
				return
			}
		}
	}
}

// listUnfinished returns the entries of dir that are unfinished uploads, or directories with some.
func (s *withUnfinished) listUnfinished(ctx context.Context, dir string) (map[tier.Info]bool, error) {
	prefix, err := s.dirPrefix(dir)
	if err != nil {
		return nil, err
	}
	asked := "" // Every server lists those of the whole bucket.
	if server := s.prober.found.Load(); s.endpoint == "" || server != nil && server.listsUploadsByPrefix {
		asked = prefix
	}
	uploads, err := s.listUploads(ctx, dir, asked)
	entries, ids := map[tier.Info]bool{}, map[string][]*string{}
	for _, upload := range uploads {
		below, within := strings.CutPrefix(aws.ToString(upload.Key), prefix)
		if within && tier.CheckName(below) == nil {
			first, _, isDir := strings.Cut(below, "/")
			entries[tier.Info{Name: first, Dir: isDir}] = true
			name := prefix[len(s.prefix):] + below
			ids[name] = append(ids[name], upload.UploadId)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.listed, ids)
	return entries, err
}

func (s *withUnfinished) Remove(ctx context.Context, names ...string) error {
	var workers errgroup.Group
	workers.SetLimit(s.requests.Concurrency)
	for _, name := range names {
		s.mu.Lock()
		ids := s.listed[name]
		s.mu.Unlock()
		for _, id := range ids {
			workers.Go(func() error { return s.abort(ctx, name, id) })
		}
	}
	return errors.Join(workers.Wait(), s.store.Remove(ctx, names...))
}
