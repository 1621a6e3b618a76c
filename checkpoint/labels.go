package checkpoint

import (
	"errors"
	"fmt"
	"maps"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// newLabels checks and copies what a caller says about a checkpoint.
func newLabels(metadata map[string]string, metrics map[string]float64, pin string) (format.Labels, error) {
	var err error
	if pack.MapSize(metadata) > limit.Metadata || len(metrics) > limit.Metrics {
		err = fmt.Errorf("a save is limited to %d bytes of metadata and %d metrics", limit.Metadata, limit.Metrics)
	}
	for name := range metrics {
		err = errors.Join(err, catalog.CheckLabel(name))
	}
	if pin != "" {
		err = errors.Join(err, catalog.CheckLabel(pin))
	}
	return format.Labels{Metadata: maps.Clone(metadata), Metrics: maps.Clone(metrics), Pin: pin}, err
}
