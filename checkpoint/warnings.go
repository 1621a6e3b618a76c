package checkpoint

import (
	"slices"
	"strings"
	"sync"
)

// warnings has the mistakes that a job has noticed in how it is used: see [Stats.Warnings].
type warnings struct {
	mu   sync.Mutex
	list []string
}

// warn logs and records a warning the first time that it comes. Most come with every save.
func (n *node) warn(message string) {
	const most = 100
	w := &n.warnings
	w.mu.Lock()
	isNew := len(w.list) < most && !slices.Contains(w.list, message)
	if isNew {
		w.list = append(w.list, message)
	}
	w.mu.Unlock()
	if isNew {
		n.log.Warn(message)
	}
}

func (w *warnings) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.list, "\n")
}
