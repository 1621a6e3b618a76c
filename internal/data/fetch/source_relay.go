package fetch

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// When several nodes want the same chunks from the store, one of them downloads those and
// relays them to the others. Each shard is cut into blocks, and each block has its relay.
// This file is the side that asks, and relay.go the side that answers.

// blocksOf numbers the block of each chunk. It goes by plain sizes, which are the same in every
// copy of a shard.
//
// No span crosses a block's end. A rank holds its claim on the node's cache while it asks the
// relay, and the relay takes a claim on its own. If spans could overlap two blocks, two ranks
// could each be waiting for the other's claim.
func blocksOf(table []format.Chunk) []int32 {
	blocks := make([]int32, len(table))
	var before int64
	for i := range table {
		blocks[i] = int32(before / maxSpan)
		before += int64(table[i].Plain)
	}
	return blocks
}

// relayQuery asks a rank for chunks of a stored shard. The reply has a frame for each, in any
// order: the chunk's number as four bytes, and then its plain bytes.
type relayQuery struct {
	Save   format.ID `json:"save"`
	Rank   int       `json:"rank"`
	Chunks []int     `json:"chunks"` // in ascending order
}

// stillWaiting is the number of a frame that has no chunk. It shows that the relay is alive.
const stillWaiting = 1<<32 - 1

// relaySource asks a block's relay for the chunks that other ranks want too. If this node is
// the relay, or the relay fails, it passes them on to the store.
type relaySource struct{ *shardReader }

func (s relaySource) read(ctx context.Context, req request, rest sources) error {
	relay, elsewhere := s.Peers.Relay(s.index.Rank + int(s.blocks[req.chunks[0]]))
	shared := slices.DeleteFunc(slices.Clone(req.chunks), func(chunk int) bool { return !req.to.isShared(chunk) })
	if !elsewhere || len(shared) == 0 {
		return rest.read(ctx, req)
	}
	delivered := map[int]bool{}
	body, err := s.Peers.Stream(ctx, relay, "relay", relayQuery{s.Manifest.ID, s.index.Rank, shared})
	if err == nil {
		err = s.readFrames(body, request{shared, req.to.countedIn(&s.Read.Peers), req.worker}, delivered)
		_ = body.Close() // every byte that was used has been verified
	}
	if err := endsRead(ctx, err); err != nil {
		return err
	}
	if err != nil {
		s.warnOfPeer(relay, err)
	}
	req.chunks = slices.DeleteFunc(slices.Clone(req.chunks), func(chunk int) bool { return delivered[chunk] })
	return rest.read(ctx, req)
}

// readFrames delivers a request's chunks from a relay's reply, and notes each in delivered.
func (s relaySource) readFrames(body io.Reader, req request, delivered map[int]bool) error {
	const mostWaits = 120 // in a row; that is five minutes of them
	r := bufio.NewReader(body)
	for waits := 0; len(delivered) < len(req.chunks); {
		var number uint32
		if err := binary.Read(r, binary.LittleEndian, &number); err != nil {
			return err
		}
		if number == stillWaiting {
			waits++
			if waits > mostWaits {
				return errors.New("it is not getting the chunks from the store")
			}
			continue
		}
		chunk := int(number)
		if _, asked := slices.BinarySearch(req.chunks, chunk); !asked || delivered[chunk] {
			return fmt.Errorf("it has sent chunk %d, which was not asked for", chunk)
		}
		c := &s.index.Chunks[chunk]
		plain, inPlace := req.worker.bufferFor(req.to, chunk, c)
		if err := object.Fill(r, plain); err != nil {
			return err
		}
		if err := req.to.deliver(chunk, c, plain, inPlace); err != nil {
			return err
		}
		delivered[chunk], waits = true, 0
	}
	return nil
}

func (relaySource) close() {}
