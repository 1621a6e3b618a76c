package open_test

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/tier/open"
)

func ExampleURL() {
	ctx := context.Background()
	fmt.Println(open.URL(ctx, "https://acct.blob.core.windows.net/ckpt/run42?sp=rl&sig=secret"))
	_, err := open.URL(ctx, "gs://bucket/run42")
	fmt.Println(err)
	// Output:
	// https://acct.blob.core.windows.net/ckpt/run42 <nil>
	// no store driver for gs:// URLs: give a directory, https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX, az://CONTAINER/PREFIX or s3://BUCKET/PREFIX
}
