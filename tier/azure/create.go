package azure

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/minio/crc64nvme"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// The service's limits for one blob.
const (
	maxBlocks    = 50_000
	maxBlockSize = 4000 << 20
)

func (s *store) Create(ctx context.Context, name string, parts iter.Seq2[tier.Part, error]) error {
	if err := tier.CheckName(name); err != nil {
		return err
	}
	u := s.newUpload(ctx, name)
	// The first part is held back until another comes, because an object of one part
	// can be written in a single request.
	var first tier.Part
	defer func() { first.Release() }()
	var err error
	for part, partErr := range parts {
		if err = u.checkPart(part, partErr); err != nil {
			part.Release()
			break
		}
		switch {
		case len(part.Data) == 0:
			part.Release()
		case len(u.ids) == 0 && first.Data == nil:
			first = part
		default:
			if first.Data != nil {
				u.addPart(first)
				first = tier.Part{}
			}
			u.addPart(part)
		}
	}
	if err == nil && len(u.ids) == 0 {
		return u.putWhole(ctx, first.Data)
	}
	return u.finish(ctx, err)
}

// upload assembles one immutable blob from blocks.
type upload struct {
	write
	workers *errgroup.Group
	ctx     context.Context // of the workers; ends when one fails
	ids     []*string       // of the blocks, in order; a part's is set by its worker

	// staged returns the ids of the blocks that an earlier attempt left. It asks once.
	staged func() (map[string]bool, error)
}

func (s *store) newUpload(ctx context.Context, name string) *upload {
	u := &upload{write: s.newWrite("create", name)}
	u.workers, u.ctx = errgroup.WithContext(ctx)
	u.workers.SetLimit(s.opts.Concurrency)
	u.staged = sync.OnceValues(u.listStaged)
	return u
}

// checkPart says why the upload cannot take another part, if it cannot.
func (u *upload) checkPart(part tier.Part, partErr error) error {
	switch {
	case partErr != nil:
		return partErr
	case u.ctx.Err() != nil:
		return u.call().Interrupted(u.ctx)
	case int64(len(part.Data)) > maxBlockSize:
		return fmt.Errorf("create %s: a part of %d bytes is above Azure's limit of 4,000 MiB a block", u.store.where(u.name), len(part.Data))
	case len(part.Data) > 0 && len(u.ids) == maxBlocks:
		return fmt.Errorf("create %s: more than Azure's limit of 50,000 blocks a blob; %s", u.store.where(u.name), fewerBlocks)
	}
	return nil
}

const fewerBlocks = "use larger parts, or spread the state over more ranks"

// blockID ties a block to its place and its content, so that a block left by an
// earlier attempt, or by another writer, can be committed only where it belongs.
func blockID(position int, content xxh3.Uint128) string {
	sum := content.Bytes()
	var id [4 + len(sum)]byte
	binary.BigEndian.PutUint32(id[:], uint32(position))
	copy(id[4:], sum[:])
	return base64.StdEncoding.EncodeToString(id[:])
}

// listStaged finds the blocks that an earlier attempt left.
func (u *upload) listStaged() (map[string]bool, error) {
	var list blockblob.GetBlockListResponse
	err := u.call().Do(u.ctx, func(ctx context.Context) (err error) {
		list, err = u.blob.GetBlockList(ctx, blockblob.BlockListTypeAll, nil)
		return err
	})
	switch {
	case errors.Is(err, tier.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case len(list.CommittedBlocks) > 0:
		return nil, u.errExists()
	}
	staged := make(map[string]bool, len(list.UncommittedBlocks))
	for _, block := range list.UncommittedBlocks {
		staged[deref(block.Name)] = true
	}
	return staged, nil
}

// addPart stages part as the next block, in the background, and releases it.
func (u *upload) addPart(part tier.Part) {
	position, id := len(u.ids), new(string)
	u.ids = append(u.ids, id)
	u.workers.Go(func() error {
		defer part.Release()
		*id = blockID(position, xxh3.Hash128(part.Data))
		opts := blockblob.StageBlockOptions{TransactionalValidation: checksum(part.Data), CPKScopeInfo: u.store.scope}
		if staged, err := u.staged(); err != nil || staged[*id] {
			return err
		}
		return u.call().Through(u.store.requests.Uploads, int64(len(part.Data))).Do(u.ctx, func(ctx context.Context) error {
			return remote.WithPayload(ctx, func(body *remote.Payload) error {
				_, err := u.blob.StageBlock(ctx, *id, body, &opts)
				return err
			}, part.Data)
		})
	})
}

func checksum(data []byte) blob.TransferValidationType {
	return blob.TransferValidationTypeCRC64(crc64nvme.Checksum(data))
}

// finish waits for the blocks, and commits them unless one failed or abort is set.
// Abort does not cancel the blocks that are on their way: the next attempt can use them.
func (u *upload) finish(ctx context.Context, abort error) error {
	err := u.workers.Wait()
	if abort != nil && (err == nil || !errors.Is(abort, context.Canceled)) {
		return abort
	}
	if err == nil {
		err = u.commit(ctx)
	}
	if _, code := remote.ReplyOf(err); code == "BlockListTooLong" || code == "BlockCountExceedsLimit" {
		return remote.WithKind(err, nil, "the blob has too many blocks: "+fewerBlocks)
	}
	if !mayBeTaken(err) {
		return err
	}
	return u.checkOwner(ctx, err)
}

func (u *upload) commit(ctx context.Context) error {
	ids := make([]string, len(u.ids))
	for i, id := range u.ids {
		ids[i] = *id
	}
	return u.call().MayBeSlow().Do(ctx, func(ctx context.Context) error {
		_, err := u.blob.CommitBlockList(ctx, ids, &blockblob.CommitBlockListOptions{
			AccessConditions: ifVersion(""),
			Metadata:         u.metadata(),
			Tier:             u.store.tierToWrite(),
			Tags:             u.store.opts.Tags,
			CPKScopeInfo:     u.store.scope,
		})
		return err
	})
}

// putWhole creates the blob from data alone.
func (u *upload) putWhole(ctx context.Context, data []byte) error {
	_ = u.workers.Wait() // there are none; this frees their context
	_, err := u.put(ctx, u.call().Through(u.store.requests.Uploads, int64(len(data))), data, "")
	if !mayBeTaken(err) {
		return err
	}
	if _, code := remote.ReplyOf(err); code != "BlobAlreadyExists" {
		return u.checkOwner(ctx, err)
	}
	if err := u.checkOwner(ctx, errNoBlob); !errors.Is(err, errNoBlob) {
		return err
	}
	// Azurite refuses Put Blob on a name that has nothing but staged blocks.
	blocks := u.store.newUpload(ctx, u.name)
	blocks.write = u.write
	if len(data) > 0 {
		blocks.addPart(tier.Part{Data: data})
	}
	return blocks.finish(ctx, nil)
}

var errNoBlob = errors.New("no blob has the name")

// mayBeTaken reports whether err may be due to a blob that already has the name.
// That includes an invalid block list, since another writer's commit discards the
// blocks that this one has staged.
func mayBeTaken(err error) bool {
	status, code := remote.ReplyOf(err)
	return status == http.StatusConflict || status == http.StatusPreconditionFailed || code == "InvalidBlockList"
}

// checkOwner finds out who has the name, after a write failed as if it were taken. It
// returns nil if the blob is this upload's own, from an attempt whose reply was lost,
// [tier.ErrExists] if it is another's, and ifAbsent if there is no blob.
func (u *upload) checkOwner(ctx context.Context, ifAbsent error) error {
	_, ours, err := u.landed(ctx)
	switch {
	case errors.Is(err, tier.ErrNotFound):
		return ifAbsent
	case err != nil || ours:
		return err
	}
	return u.errExists()
}

func (u *upload) errExists() error {
	return fmt.Errorf("create %s: %w", u.store.where(u.name), tier.ErrExists)
}
