package azure_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/cairnckpt/cairn/tier/azure"
)

func ExampleOpen() {
	const url = "abfss://ckpt@acct.dfs.core.windows.net/run42?sv=2025-11-05&sp=racwdl&sig=secret"
	store, err := azure.Open(context.Background(), url, azure.Options{RetryFor: 2 * time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(store) // Open has made no request
	// Output: https://acct.blob.core.windows.net/ckpt/run42
}
