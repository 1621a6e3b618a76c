package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/cli"
	"github.com/cairnckpt/cairn/internal/testkit/azurite"
	"github.com/cairnckpt/cairn/internal/testkit/installed"
	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/open"
)

// runWithTool runs the script that is named after another program, if that is installed.
func runWithTool(t *testing.T, tool string, vars func() map[string]string) {
	program := installed.Program(t, tool, tool)
	testdata, err := filepath.Abs("testdata/tools")
	if err != nil {
		t.Fatal(err)
	}
	more := vars()
	runScripts(t, "tools/"+tool, func(env *testscript.Env) error {
		env.Setenv("STORE", filepath.Join(env.WorkDir, "store"))
		env.Setenv("OTHER", filepath.Join(env.WorkDir, "other"))
		env.Setenv("TESTDATA", filepath.Join(testdata, tool))
		env.Setenv("PYTHON", filepath.Join(filepath.Dir(program), "python3"))
		for name, value := range more {
			env.Setenv(name, value)
		}
		return nil
	})
}

func noVars() map[string]string { return nil }

func TestTransformers(t *testing.T) { runWithTool(t, "transformers", noVars) }
func TestRsync(t *testing.T)        { runWithTool(t, "rsync", noVars) }

func TestRclone(t *testing.T) {
	runWithTool(t, "rclone", func() map[string]string {
		server := azurite.Start(t)
		container := server.Container(t)
		sas := server.SAS(t, container, "racwdlt")
		return map[string]string{
			"BLOB":                     server.Endpoint + "/" + container + "/run?" + sas,
			"REMOTE":                   ":azureblob:" + container + "/run",
			"RCLONE_AZUREBLOB_SAS_URL": server.Endpoint + "/" + container + "?" + sas,
		}
	})
}

func TestRcloneOnS3(t *testing.T) {
	runWithTool(t, "rclone", func() map[string]string {
		server := s3server.Start(t)
		bucket := server.Bucket(t)
		vars := map[string]string{
			"BLOB": "s3://" + bucket + "/run", "REMOTE": ":s3:" + bucket + "/run",
			"RCLONE_S3_PROVIDER": "Minio", "RCLONE_S3_ENDPOINT": server.Endpoint,
			"RCLONE_S3_ACCESS_KEY_ID": server.KeyID, "RCLONE_S3_SECRET_ACCESS_KEY": server.Secret,
		}
		for _, variable := range server.Environ() {
			name, value, _ := strings.Cut(variable, "=")
			vars[name] = value
		}
		return vars
	})
}

// counter is a transport that counts its requests, and those that name a run's saves.
type counter struct {
	http.RoundTripper
	all, saves atomic.Int64
}

func (c *counter) RoundTrip(r *http.Request) (*http.Response, error) {
	c.all.Add(1)
	if strings.Contains(r.URL.Path+r.URL.Query().Get("prefix"), "/saves") {
		c.saves.Add(1)
	}
	return c.RoundTripper.RoundTrip(r)
}

func TestRunsMakesFewRequests(t *testing.T) {
	const sweeps, runs = 10, 200
	root, sas, _ := strings.Cut(azurite.Start(t).URL(t), "?")
	opts := confined(func(string) string { return "" })
	var makers errgroup.Group
	makers.SetLimit(8)
	for i := range int64(runs) {
		makers.Go(func() error {
			store, err := open.With(t.Context(), fmt.Sprintf("%s/sweep-%d/%03d?%s", root, i/(runs/sweeps), i, sas), opts)
			if err != nil {
				return err
			}
			run, err := checkpoint.OpenRun(t.Context(), store, checkpoint.RunOptions{})
			if err == nil {
				_, err = run.Import(t.Context(), shard.State{"i": shard.Scalar(&i)}, checkpoint.ImportOptions{Step: i})
			}
			return err
		})
	}
	if err := makers.Wait(); err != nil {
		t.Fatal(err)
	}

	requests := &counter{RoundTripper: opts.Azure.Transport}
	opts.Azure.Transport = requests
	var stdout strings.Builder
	if code := cli.Main([]string{"runs", root + "?" + sas, "--json"}, &stdout, os.Stderr, opts); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	var found []struct {
		LastStep int `json:"last_step"`
	}
	if err := json.Unmarshal([]byte(stdout.String()), &found); err != nil || len(found) != runs {
		t.Fatalf("found %d runs: %v", len(found), err)
	}
	for i, run := range found {
		if run.LastStep != i {
			t.Errorf("run %d is at step %d", i, run.LastStep)
		}
	}
	t.Logf("%d requests for %d runs", requests.all.Load(), runs)
	if most := int64(3*runs + sweeps + 1); requests.all.Load() > most || requests.saves.Load() > 0 {
		t.Errorf("made %d requests, %d of them among saves; want at most %d, and none", requests.all.Load(), requests.saves.Load(), most)
	}
}
