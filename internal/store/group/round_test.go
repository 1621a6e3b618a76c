package group

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

// agree runs a round in which each of the ranks votes for its own number. Rank 0 waits
// longer than the others, so that they time out by themselves.
func agree(t *testing.T, ranks []Group, decide func([]string) (string, error)) ([]string, []error) {
	outcomes, errs := make([]string, len(ranks)), make([]error, len(ranks))
	var wg sync.WaitGroup
	for i, g := range ranks {
		wg.Go(func() {
			ctx, cancel := wait.Limit(t.Context(), time.Duration(10-g.Rank)*time.Minute)
			defer cancel()
			outcomes[i], errs[i] = Agree(ctx, g, "round", strconv.Itoa(g.Rank), decide)
		})
	}
	wg.Wait()
	return outcomes, errs
}

func joinVotes(votes []string) (string, error) { return strings.Join(votes, ","), nil }

func TestEveryRankGetsTheOutcomeDespiteLostReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranks, store := newRanks(4)
		for i := range ranks {
			var tried sync.Map
			ranks[i].Store = memstore.Intercept(store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
				err := do(ctx)
				if _, again := tried.LoadOrStore(op, true); !again {
					return errors.New("the reply was lost")
				}
				return err
			})
		}
		outcomes, errs := agree(t, ranks, joinVotes)
		for rank := range ranks {
			if outcomes[rank] != "0,1,2,3" || errs[rank] != nil {
				t.Errorf("rank %d got %q, %v", rank, outcomes[rank], errs[rank])
			}
		}
	})
}

func TestEveryRankHearsWhyRankZeroFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranks, _ := newRanks(3)
		_, errs := agree(t, ranks, func([]string) (string, error) { return "", fault.ErrFenced })
		for rank, err := range errs {
			if !errors.Is(err, fault.ErrFenced) || errors.Is(err, fault.ErrPeer) != (rank > 0) {
				t.Errorf("rank %d got %v", rank, err)
			}
		}
	})
}

func TestATimeoutNamesTheRankThatIsAbsent(t *testing.T) {
	for _, absent := range []int{0, 2} {
		synctest.Test(t, func(t *testing.T) {
			ranks, _ := newRanks(3)
			_, errs := agree(t, append(ranks[:absent], ranks[absent+1:]...), joinVotes)
			want := "waiting for rank " + strconv.Itoa(absent) + " of 3"
			for _, err := range errs {
				if !errors.Is(err, fault.ErrTimeout) || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want a timeout %s", err, want)
				}
			}
		})
	}
}

func TestASingleRankPostsNothing(t *testing.T) {
	ranks, store := newRanks(1)
	outcomes, errs := agree(t, ranks, joinVotes)
	if outcomes[0] != "0" || errs[0] != nil || len(store.Names()) > 0 {
		t.Errorf("got %q, %v, and the store has %v", outcomes[0], errs[0], store.Names())
	}
}
