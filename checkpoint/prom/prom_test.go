package prom_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/checkpoint/prom"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// finishedJob returns a job that has committed step 40.
func finishedJob() *checkpoint.Job {
	ctx := context.Background()
	job, err := checkpoint.Join(ctx, checkpoint.Config{Store: memstore.New(), World: 1})
	if err == nil {
		_, err = job.Save(ctx, 40, shard.State{"w": shard.Slice(make([]float32, 8))})
		err = errors.Join(err, job.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
	return job
}

func ExampleNewCollector() {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prom.NewCollector(finishedJob()))

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range families {
		if strings.HasSuffix(f.GetName(), "_step") {
			fmt.Println(f.GetName(), f.Metric[0].Gauge.GetValue())
		}
	}
	// Output:
	// cairn_committed_step 40
	// cairn_local_step 40
	// cairn_protected_step 40
}

func TestTheRulesAndTheManualNameRealMetrics(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(prom.NewCollector(finishedJob()))
	families, err := registry.Gather()
	rules, rulesErr := os.ReadFile("alerts.yml")
	manual, manualErr := os.ReadFile("../../docs/monitoring.md")
	if err := errors.Join(err, rulesErr, manualErr); err != nil {
		t.Fatal(err)
	}
	exported := map[string]bool{}
	for _, f := range families {
		if exported[f.GetName()] = true; !strings.Contains(string(manual), "`"+f.GetName()+"`") {
			t.Errorf("the manual lacks %s", f.GetName())
		}
	}
	for _, name := range regexp.MustCompile(`cairn_\w+`).FindAllString(string(rules)+string(manual), -1) {
		if !exported[name] {
			t.Errorf("there is no metric %s", name)
		}
	}
}
