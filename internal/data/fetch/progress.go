package fetch

import (
	"sync"

	"github.com/cairnckpt/cairn/internal/base/wait"
)

// Progress counts the bytes of one call, and reports them from one goroutine at
// a time.
type Progress struct {
	Report   func(done, total int64) // optional
	Total    int64
	activity *wait.Activity // optional
	mu       sync.Mutex
	done     int64
}

// Add counts n more bytes.
func (p *Progress) Add(n int) {
	p.activity.Add(n)
	if p.Report == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += int64(n)
	p.Report(p.done, p.Total)
}
