package warm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
	"github.com/cairnckpt/cairn/shard/warm"
)

// The new model has one more token than the published one, another name for its embedding, and a new head.
func ExampleStart() {
	model := struct {
		Tokens []float64 `cairn:",shape=4*2"`
		Head   []float64
	}{make([]float64, 8), make([]float64, 2)}

	files, err := safetensors.Open("../safetensors/testdata/tiny.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = files.Close() }()
	report, err := warm.Start(context.Background(), files, shard.Of(&model), warm.Options{
		Prefixes: map[string]string{"Tokens": "embedding"}, AllowMissing: true, AllowResize: true, Convert: true,
	})
	fmt.Println(model.Tokens, report.Cut, report.Missing, err)
	// Output: [0 1 2 3 4 5 0 0] [{Tokens [3 2] [4 2]}] [Head] <nil>
}
