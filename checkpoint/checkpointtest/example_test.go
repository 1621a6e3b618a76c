package checkpointtest_test

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/checkpoint/checkpointtest"
	"github.com/cairnckpt/cairn/shard"
)

// A job is killed in step 25, and goes on from the save of step 20. In a test, run this inside
// synctest.Test, so that no wait takes real time.
func ExampleCluster() {
	var cluster checkpointtest.Cluster
	for _, crashAt := range []int64{25, 0} {
		var model struct{ Sum int64 }
		first := int64(0)
		err := cluster.Run(context.Background(), 1, func(ctx context.Context, cfg checkpoint.Config) error {
			cfg.Schedule = checkpoint.Schedule{EverySteps: 10, LastStep: 30}
			return checkpoint.Train(ctx, cfg, func() shard.State { return shard.Of(&model) }, func(_ context.Context, step int64) error {
				if first == 0 {
					first = step
				}
				if step == crashAt {
					cluster.Crash()
				}
				model.Sum += step
				return nil
			})
		})
		fmt.Println(first, model.Sum, err)
	}
	// Output:
	// 1 325 the launch was crashed
	// 21 465 <nil>
}
