package azure

import (
	"errors"
	"io"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

// The allocations reported here include those of the server.

func BenchmarkCreate(b *testing.B) {
	s, _ := onFake(b, blobfake.Options{}, Options{})
	data := noise(1, 64<<20)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		must(b, s.Create(b.Context(), "a", split(data, 4<<20)))
		must(b, s.Remove(b.Context(), "a"))
	}
}

// BenchmarkStalledReads reads 1 GiB over a shaped link, then again with one
// request in fifty stalling for five seconds, before or during its body.
func BenchmarkStalledReads(b *testing.B) {
	const size, reads, parallel = 8 << 20, 128, 24
	s, fake := onFake(b, blobfake.Options{}, Options{})
	must(b, s.Create(b.Context(), "a", tier.Bytes(noise(1, size))))
	fake.SetLink(blobfake.Link{Latency: 20 * time.Millisecond, ConnRate: 60e6})
	buffers := make(chan []byte, parallel)
	for range parallel {
		buffers <- noise(2, size)
	}
	timeReads := func() time.Duration {
		fresh, start := openURL(b, fake.URL("run"), Options{}), time.Now()
		var group errgroup.Group
		for range reads {
			buf := <-buffers
			group.Go(func() error {
				defer func() { buffers <- buf }()
				r, err := fresh.Read(b.Context(), "a", 0, size)
				if err != nil {
					return err
				}
				_, err = io.ReadFull(r, buf)
				return errors.Join(err, r.Close())
			})
		}
		must(b, errors.Join(group.Wait(), fresh.Close()))
		return time.Since(start)
	}
	var clean, stalled time.Duration
	for b.Loop() {
		fake.Inject(nil)
		clean += timeReads()
		fake.Inject(func(r blobfake.Request) blobfake.Fault {
			switch r.Nth % 100 {
			case 0:
				return blobfake.Fault{Delay: 5 * time.Second}
			case 50:
				return blobfake.Fault{Stall: 5 * time.Second, After: size / 2}
			}
			return blobfake.Fault{}
		})
		stalled += timeReads()
	}
	b.ReportMetric(clean.Seconds()/float64(b.N), "clean-s")
	b.ReportMetric(float64(stalled)/float64(clean), "stalled/clean")
}
