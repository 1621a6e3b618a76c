package retention_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/retention"
)

func ExamplePolicy_Apply() {
	policy := retention.Policy{Last: 1, Best: []retention.Best{{Metric: "loss", N: 1}}}
	checkpoints := []retention.Checkpoint{ // oldest first
		{Step: 100, Metrics: map[string]float64{"loss": 2.9}, Pins: []string{"baseline"}},
		{Step: 200, Metrics: map[string]float64{"loss": 2.1}},
		{Step: 300, Metrics: map[string]float64{"loss": 2.4}},
		{Step: 400, Metrics: map[string]float64{"loss": 2.2}},
	}
	fmt.Println(policy)
	for i, d := range policy.Apply(time.Now(), checkpoints) {
		fmt.Println(checkpoints[i].Step, d.Keep, strings.Join(d.Reasons, "; "))
	}
	// Output:
	// keep last 1, best 1 by lowest loss
	// 100 true pinned by baseline
	// 200 true best 1 by lowest loss (#1: 2.1)
	// 300 false no rule keeps it
	// 400 true newest good checkpoint; last 1
}
