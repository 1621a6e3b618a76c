package fetch

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/cairnckpt/cairn/tier"
)

func TestALoneReaderCachesNothing(t *testing.T) {
	x := newFixture(t)
	x.must(x.load(x.open(1)))
	if files := x.disk.Files(); len(files) > 0 {
		t.Errorf("the spool has %v", files)
	}
}

func TestARankWaitsForWhatAnotherIsDownloading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := newFixture(t)
		reply := make(chan struct{})
		x.download = func() error {
			<-reply
			return nil
		}
		errs := make(chan error)
		for range 2 {
			f := x.open(2)
			go func() { errs <- x.load(f) }()
		}
		synctest.Wait()
		close(reply)
		x.must(errors.Join(<-errs, <-errs))
		x.wantDownloaded(chunkCount)
	})
}

func TestABadChunkInTheCacheIsDownloadedAndMended(t *testing.T) {
	x := newFixture(t)
	x.must(x.prefetch())
	x.corruptDisk(2)
	for range 2 {
		x.must(x.load(x.open(2)))
		x.wantDownloaded(chunkCount + 1)
	}
	x.wantWarnings(0)
}

func TestOnlyAPrefetchFailsOnAFullDisk(t *testing.T) {
	x := newFixture(t)
	x.disk.SetCapacity(chunkSize)
	x.must(x.load(x.open(2)))
	if err := x.prefetch(); !errors.Is(err, tier.ErrNoSpace) || DamageIn(t.Context(), err) != nil {
		t.Errorf("the prefetch gave %v", err)
	}
}

func TestOnlyAPrefetchFailsWithoutACacheFile(t *testing.T) {
	x := newFixture(t)
	x.must(x.disk.WriteFile("/spool", nil)) // it is not a directory
	x.must(x.load(x.open(2)))
	if err := x.prefetch(); err == nil {
		t.Error("the prefetch succeeded")
	}
}
