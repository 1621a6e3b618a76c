package checkpoint_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about the messages that ranks send each other through the store.

// garble lets alter change the replies in which rank 0 names what to restore.
func garble(alter func(name string, reply []byte)) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) {
		send := func(ctx context.Context, _ memstore.Op, do func(context.Context) error) error { return do(ctx) }
		c.Store = memstore.Tamper(c.Store, send, func(op memstore.Op, reply []byte) {
			if strings.HasSuffix(op.Name, "/restore-1.outcome") {
				alter(op.Name, reply)
			}
		})
	}
}

func TestOneBadReplyCannotChangeWhatARankRestores(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 100, 200)
		var flipped atomic.Bool
		s.launch(2, garble(func(_ string, reply []byte) {
			if !flipped.Swap(true) {
				copy(reply, bytes.Replace(reply, []byte(`"step":200`), []byte(`"step":300`), 1))
			}
		})).restore(200)
		if !flipped.Load() {
			s.Error("no message named the step")
		}
	})
}

func TestARankThatLoadsAnotherCheckpointFailsTheRestore(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 100, 200)
		m := s.launch(2, garble(func(name string, reply []byte) {
			var message struct{ Body json.RawMessage }
			s.ok(json.Unmarshal(reply, &message))
			body := bytes.Replace(message.Body, []byte(`"id":"1-2"`), []byte(`"id":"1-1"`), 1)
			copy(reply, fmt.Appendf(nil, `{"checksum":"%x","body":%s}`, format.Checksum(append([]byte(name), body...)), body))
		}))
		_, errs := m.tryRestore()
		s.all(errs, checkpoint.ErrPeer, "rank 1 loaded 1-1")
	})
}

func TestAMessageThatStaysBadIsNotABadCheckpoint(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1)
		_, errs := s.launch(2, garble(func(_ string, reply []byte) { reply[len(reply)/2] ^= 1 })).tryRestore()
		s.is(errs[1], tier.ErrUnusable, "checksum")
		s.launch(2).restore(1)
	})
}

func TestOneRankNeverPollsForItself(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Schedule = checkpoint.Schedule{Every: time.Minute, Stop: make(chan struct{})}
		s.watch(func(op memstore.Op) {
			if op.Kind == memstore.OpRead && strings.HasPrefix(op.Name, "group") {
				s.Errorf("read %s", op.Name)
			}
		})
		start := time.Now()
		m := s.launch(1).restore(0)
		m.commit(1)
		m.restore(1)
		if took := time.Since(start); took > 0 {
			s.Errorf("slept for %s", took)
		}
		settle()
	})
}
