package main

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"sync"
)

// logQueue holds log records until a reply takes them to Python. If no call is made for long, it
// keeps the newest.
type logQueue struct {
	mu      sync.Mutex
	records []json.RawMessage
}

const mostRecords = 1000

func (q *logQueue) logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewJSONHandler(q, &slog.HandlerOptions{Level: level, ReplaceAttr: durationAsText}))
}

func durationAsText(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindDuration {
		return slog.String(a.Key, a.Value.String())
	}
	return a
}

// Write takes one record, which is how a handler calls it.
func (q *logQueue) Write(record []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.records) == mostRecords {
		q.records = q.records[1:]
	}
	q.records = append(q.records, bytes.Clone(record))
	return len(record), nil
}

func (q *logQueue) take() []json.RawMessage {
	q.mu.Lock()
	defer q.mu.Unlock()
	records := q.records
	q.records = nil
	return records
}
