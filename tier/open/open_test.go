package open

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/azure"
)

func TestLocalPath(t *testing.T) {
	for _, test := range []struct {
		location string
		windows  bool
		path     string
		err      string
	}{
		{location: "/mnt/run", path: "/mnt/run"},
		{location: "runs/12:30 a?b", path: "runs/12:30 a?b"},
		{location: "run:1", path: "run:1"},
		{location: "file:///mnt/a%20b", path: "/mnt/a b"},
		{location: "FILE://localhost/mnt", path: "/mnt"},
		{location: `C:\runs`, windows: true, path: `C:\runs`},
		{location: "c://runs", windows: true, path: "c://runs"},
		{location: `\\host\share`, windows: true, path: `\\host\share`},
		{location: "file:///C:/runs", windows: true, path: "C:/runs"},
		{location: "file://C:/runs", windows: true, path: "C:/runs"},
		{location: "az://ckpt"},
		{location: ` "HTTPS://acct.blob.core.windows.net/ckpt"`},
		{location: "https:/acct.blob.core.windows.net/ckpt"}, // refused by the driver
		{location: "", err: "empty"},
		{location: " \n", err: "empty"},
		{location: "s3://bucket/run"},
		{location: "'S3A://bucket'"},
		{location: "https://bucket.s3.eu-west-1.amazonaws.com/run?X-Amz-Signature=SECRET", err: "write it as s3://"},
		{location: "https://eu-west-1.console.aws.amazon.com/s3/buckets/b", err: "write it as s3://"},
		{location: "arn:aws:s3:::bucket/run", err: "write it as s3://"},
		{location: "gs://bucket/run?sig=SECRET", err: "no store driver for gs://"},
		{location: "gs:/bucket", err: "no store driver"},
		{location: "://ckpt", err: "part of a URL"},
		{location: "./az://ckpt", err: "part of a URL"},
		{location: "acct.blob.core.windows.net/ckpt", err: "part of a URL"},
		{location: "ckpt/run?sv=1&sig=SECRET", err: "part of a URL"},
		{location: "AccountName=a;AccountKey=SECRET", err: "connection string"},
		{location: "az:ckpt/x", err: "mistyped URL"},
		{location: "AZ//ckpt/x", err: "mistyped URL"},
		{location: "s3:bucket", err: "mistyped URL"},
		{location: "127.0.0.1:10000/acct/ckpt", err: "mistyped URL"},
		{location: "azurite:10000/devstoreaccount1/ckpt", err: "mistyped URL"},
		{location: "./az:ckpt/x", path: "./az:ckpt/x"},
		{location: "step:10000/x", path: "step:10000/x"},
		{location: "file://", err: "malformed"},
		{location: "file:///mnt?shared=1", err: "no parameters"},
		{location: "file://mnt/run", err: "three slashes"},
	} {
		path, err := localPath(test.location, test.windows)
		var says string
		if err != nil {
			says = err.Error()
		}
		if path != test.path || (says == "") != (test.err == "") || !strings.Contains(says, test.err) || strings.Contains(says, "SECRET") {
			t.Errorf("%q gives %q, %v; want %q, %s", test.location, path, err, test.path, test.err)
		}
	}
}

func TestSpellingsOfOneStore(t *testing.T) {
	fake, err := blobfake.Start(blobfake.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer fake.Close()
	opts := Options{Azure: azure.Options{Getenv: func(name string) string {
		return map[string]string{
			"AZURE_STORAGE_ENDPOINT":  strings.TrimSuffix(fake.BareURL(""), blobfake.Container),
			"AZURE_STORAGE_SAS_TOKEN": fake.SAS("r"),
		}[name]
	}}}
	path := t.TempDir()
	for written, read := range map[string]string{
		path:            "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		fake.URL("run"): "az://" + blobfake.Container + "/run",
	} {
		writer, err := URL(t.Context(), written)
		if err != nil {
			t.Fatal(err)
		}
		if err := writer.Create(t.Context(), "a", tier.Bytes([]byte("data"))); err != nil {
			t.Fatal(err)
		}
		reader, err := With(t.Context(), read, opts)
		if err != nil {
			t.Fatal(err)
		}
		r, err := reader.Read(t.Context(), "a", 0, -1)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(r); err != nil || string(got) != "data" || r.Close() != nil {
			t.Errorf("%s holds %q, %v", reader, got, err)
		}
	}
}

func TestAnExistingDirectoryIsTakenAsItIsSpelt(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a name cannot have a colon there")
	}
	home, work := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Chdir(work)
	for _, made := range []string{"~/old", "az:ckpt/old"} {
		if err := os.MkdirAll(made, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for location, want := range map[string]string{
		"~": work + "/~", "~/new": home + "/new", "~/old": work + "/~/old", "az:ckpt/old": work + "/az:ckpt/old",
		"~no-such-user/run": work + "/~no-such-user/run", "a/~/b": work + "/a/~/b",
	} {
		if store, err := URL(t.Context(), location); err != nil || store.String() != want {
			t.Errorf("%q gives %v, %v; want %s", location, store, err, want)
		}
	}
}
