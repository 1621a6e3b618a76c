package checkpoint

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/advice"
	"github.com/cairnckpt/cairn/internal/base/wait"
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

// heedStore warns of what the store has noticed about its setup.
func (n *node) heedStore() {
	for _, note := range advice.From(n.store) {
		if note.Fix != "" {
			n.warn(note.Detail + ": " + note.Fix)
		}
	}
}

// keepHeedingStore does so until ctx ends, and once more then. A store learns from the job's own
// requests, and a credential's end comes nearer.
func (n *node) keepHeedingStore(ctx context.Context) {
	if _, ok := n.store.(advice.Giver); !ok {
		return
	}
	for ctx.Err() == nil {
		_ = wait.Sleep(ctx, 10*time.Second) // The loop's condition notices if ctx has ended.
		n.heedStore()
	}
}

func (w *warnings) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.list, "\n")
}
