package group

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Beat is a rank's sign of life. It is an empty object whose name says everything, so one
// listing shows all ranks, and a full disk seldom refuses it.
type Beat struct {
	Rank int
	// N counts the rank's beats, from 1.
	N int64
	// Moves counts those of its beats before which the rank had moved bytes.
	Moves int64
	State BeatState
	// Time is when the beat was stored, by the store's clock. Only a listing sets it.
	Time time.Time
}

// BeatState is what a rank was doing at a beat.
type BeatState string

// The states.
const (
	Working BeatState = "working"
	Waiting BeatState = "waiting" // It wants to hear promptly of other ranks' progress.
	Left    BeatState = "left"    // It has closed, and this beat is its last.
)

// Rank 0's beats are apart, so that the others can look at them without listing the world's.
const (
	leaderBeatsDir = "beat-0"
	beatsDir       = "beat"
)

func (b Beat) name() string {
	dir := beatsDir
	if b.Rank == 0 {
		dir = leaderBeatsDir
	}
	return fmt.Sprintf("%s/%d.%d-%d.%s", dir, b.Rank, b.N, b.Moves, b.State)
}

func parseBeat(file string, world int) (Beat, bool) {
	first, rest, _ := strings.Cut(file, ".")
	counts, state, _ := strings.Cut(rest, ".")
	rank, rankOK := format.ParseNumber(first)
	n, moves, countsOK := format.ParsePair(counts)
	return Beat{Rank: int(rank), N: n, Moves: moves, State: BeatState(state)}, rankOK && countsOK && rank < int64(world)
}

// PostBeat tries once to store a beat.
func (g Group) PostBeat(ctx context.Context, b Beat) error {
	return object.Ensure(ctx, g.Store, g.path(b.name()), nil)
}

// RemoveBeats deletes beats that a later one has replaced.
func (g Group) RemoveBeats(ctx context.Context, beats []Beat) error {
	names := make([]string, len(beats))
	for i, b := range beats {
		names[i] = g.path(b.name())
	}
	return g.Store.Remove(ctx, names...)
}

// LeaderBeat returns the last beat of rank 0, or the zero beat.
func (g Group) LeaderBeat(ctx context.Context) (Beat, error) {
	beats, err := g.listBeats(ctx, leaderBeatsDir)
	return beats[0], err
}

// FollowerBeats returns the last beat of each other rank that has one.
func (g Group) FollowerBeats(ctx context.Context) (map[int]Beat, error) {
	if g.World == 1 {
		return map[int]Beat{}, nil
	}
	return g.listBeats(ctx, beatsDir)
}

func (g Group) listBeats(ctx context.Context, dir string) (map[int]Beat, error) {
	infos, err := object.List(ctx, g.Store, g.path(dir))
	beats := make(map[int]Beat, len(infos))
	for _, info := range infos {
		if b, ok := parseBeat(info.Name, g.World); ok && b.N > beats[b.Rank].N {
			b.Time = info.Modified
			beats[b.Rank] = b
		}
	}
	return beats, err
}
