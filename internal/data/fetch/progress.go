package fetch

import "sync"

// Progress counts the bytes of one call, and reports them from one goroutine at
// a time.
type Progress struct {
	Report func(done, total int64) // optional
	Total  int64
	mu     sync.Mutex
	done   int64
}

// Add counts n more bytes.
func (p *Progress) Add(n int) {
	if p.Report == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += int64(n)
	p.Report(p.done, p.Total)
}
