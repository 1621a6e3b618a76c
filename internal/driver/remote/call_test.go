package remote

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestExpectedWorkIsNeitherAStallNorCountedAgainstRetryFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits, _ := Limits{}.WithDefaults()
		client := NewClient(Service{
			Where:    func(name string) string { return name },
			SignIn:   func(ctx context.Context) (context.Context, error) { return ctx, nil },
			Classify: func(_ context.Context, err error) *Failure { return &Failure{Detail: err.Error()} },
		}, limits)
		const work = 10 * time.Minute
		answerAfter := []time.Duration{time.Hour, work + limits.LongStall()/2} // The first reply is lost.
		err := client.Call("complete", "a").MayBeSlow().Takes(work).Do(t.Context(), func(ctx context.Context) error {
			select {
			case <-time.After(answerAfter[client.Retries()]):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		if err != nil || client.Retries() != 1 {
			t.Errorf("got %v after %d retries", err, client.Retries())
		}
	})
}
