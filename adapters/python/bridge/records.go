package main

import (
	"strconv"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// number is a float that travels as text, since JSON has no NaN or infinity.
type number float64

func (n number) MarshalText() ([]byte, error) { //nolint:unparam // It implements encoding.TextMarshaler.
	return strconv.AppendFloat(nil, float64(n), 'g', -1, 64), nil
}

func (n *number) UnmarshalText(text []byte) error {
	f, err := strconv.ParseFloat(string(text), 64)
	*n = number(f)
	return err
}

func convertMetrics[To, From ~float64](from map[string]From) map[string]To {
	to := make(map[string]To, len(from))
	for name, f := range from {
		to[name] = To(f)
	}
	return to
}

// A record is one of the library's structs, with other types for the fields that JSON cannot hold.
type checkpointRecord struct {
	checkpoint.Checkpoint
	Metrics map[string]number
}

func newCheckpointRecord(c checkpoint.Checkpoint) checkpointRecord {
	return checkpointRecord{c, convertMetrics[number](c.Metrics)}
}

func newCheckpointRecords(list []checkpoint.Checkpoint) []checkpointRecord {
	records := make([]checkpointRecord, len(list))
	for i, c := range list {
		records[i] = newCheckpointRecord(c)
	}
	return records
}

type restoredRecord struct {
	checkpoint.Restored
	Metrics map[string]number
	Skipped []checkpointRecord
}

func newRestoredRecord(r checkpoint.Restored) *restoredRecord {
	return &restoredRecord{r, convertMetrics[number](r.Metrics), newCheckpointRecords(r.Skipped)}
}

type statsRecord struct {
	checkpoint.Stats
	Err *failure
}

type entryRecord struct {
	shard.Entry
	Rank *int // that saved it, if it is not shared
}

type snapshotRecord struct {
	Checkpoint checkpointRecord
	Metadata   map[string]string
	Entries    []entryRecord
}

func newSnapshotRecord(s *checkpoint.Snapshot) *snapshotRecord {
	r := &snapshotRecord{Checkpoint: newCheckpointRecord(s.Checkpoint()), Metadata: s.Metadata(), Entries: []entryRecord{}}
	for _, e := range s.Entries() {
		entry := entryRecord{Entry: e}
		if rank, ok := e.Owner.Rank(); ok {
			entry.Rank = &rank
		}
		r.Entries = append(r.Entries, entry)
	}
	return r
}
