// Package prom shows a job's [checkpoint.Stats] to Prometheus. It registers
// nothing by itself. docs/monitoring.md lists the metrics.
package prom

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cairnckpt/cairn/checkpoint"
)

// NewCollector returns a collector of one rank's figures, labelled with that
// rank. To add labels, such as the run's name, register it through
// [prometheus.WrapRegistererWith].
func NewCollector(job *checkpoint.Job) prometheus.Collector {
	c := &collector{job: job}
	labels := prometheus.Labels{"rank": strconv.Itoa(job.Rank())}
	for _, s := range samples(checkpoint.Stats{}) {
		c.descs = append(c.descs, prometheus.NewDesc("cairn_"+s.name, s.help, nil, labels))
	}
	return c
}

type collector struct {
	job   *checkpoint.Job
	descs []*prometheus.Desc // in the order of samples
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for i, s := range samples(c.job.Stats()) {
		if s.known {
			out <- prometheus.MustNewConstMetric(c.descs[i], s.kind, s.value)
		}
	}
}

type sample struct {
	name, help string
	kind       prometheus.ValueType
	value      float64
	known      bool
}

func samples(s checkpoint.Stats) []sample {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	var failing, differ, unprotected float64
	if s.Unprotected != "" {
		unprotected = 1
	}
	if s.DifferingReplicas != "" {
		differ = 1
	}
	if s.Err != nil {
		failing = 1
	}
	return []sample{
		{"saves_total", "Saves written on this rank.", counter, float64(s.Saves), true},
		{"commits_total", "Saves that have committed.", counter, float64(s.Commits), true},
		{"skipped_saves_total", "Saves bound for the store that never committed.", counter, float64(s.Skipped), true},
		{"unsalvaged_saves", "Saves of the last job that were given up as incomplete or bad.", gauge, float64(s.Unsalvaged), true},
		{"replicas_differ", "1 if copies of a replicated tensor differed in the last commit.", gauge, differ, true},
		{"local_step", "Step of the last save written.", gauge, float64(s.LocalStep), s.Saves > 0},
		{"committed_step", "Step of the last save committed.", gauge, float64(s.CommittedStep), s.Commits > 0},
		{"protected_step", "Step of the newest save that would survive the loss of a node.", gauge, float64(s.ProtectedStep), s.Protected},
		{"unprotected", "1 while a job that has asked for peers cannot copy its saves to them.", gauge, unprotected, true},
		{"last_stall_seconds", "Time that training waited for the last save.", gauge, s.LastStall.Seconds(), s.Saves > 0},
		{"stall_seconds_total", "Time that training has waited for saves.", counter, s.TotalStall.Seconds(), true},
		{"commit_lag_seconds", "Time that saves have been waiting without any commit.", gauge, s.Lag.Seconds(), true},
		{"backlog_saves", "Saves waiting to commit.", gauge, float64(s.Backlog), true},
		{"backlog_bytes", "Size of the saves waiting to commit.", gauge, float64(s.BacklogBytes), true},
		{"saved_bytes_total", "State written on this rank.", counter, float64(s.SavedBytes), true},
		{"uploaded_bytes_total", "Bytes sent to the store, after compression and borrowing.", counter, float64(s.UploadedBytes), true},
		{"downloaded_bytes_total", "Chunk bytes read from the store.", counter, float64(s.DownloadedBytes), true},
		{"copied_bytes_total", "Bytes of other nodes' shards copied to this rank's spool.", counter, float64(s.CopiedBytes), true},
		{"store_retries_total", "Requests that the store repeated.", counter, float64(s.Retries), true},
		{"failing", "1 while saving, uploading or committing is failing.", gauge, failing, true},
	}
}
