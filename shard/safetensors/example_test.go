package safetensors_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
)

// A rank loads its own rows of a published model.
func ExampleOpen() {
	files, err := safetensors.Open("testdata/tiny.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = files.Close() }()

	rows := make([]float32, 2*2)
	state := shard.State{"embedding": shard.Rows(shard.Mem(rows), 1, 3, 2)}
	if err := files.Load(context.Background(), state); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(rows, files.Metadata())
	// Output: [2 3 4 5] map[format:pt]
}

// Any source can be exported, a checkpoint included. Here one file is split.
func ExampleWrite() {
	files, err := safetensors.Open("testdata/tiny.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = files.Close() }()
	dir, err := os.MkdirTemp("", "export")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = os.RemoveAll(dir) }()

	written, err := safetensors.Write(context.Background(), filepath.Join(dir, "model.safetensors"), files,
		safetensors.WriteOptions{Metadata: files.Metadata(), MaxFileSize: 160})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, path := range written.Files {
		fmt.Println(filepath.Base(path))
	}
	// Output:
	// model-00001-of-00002.safetensors
	// model-00002-of-00002.safetensors
	// model.safetensors.index.json
}
