package cli_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cairnckpt/cairn/internal/cli"
	"github.com/cairnckpt/cairn/internal/testkit/azurite"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier/azure"
	"github.com/cairnckpt/cairn/tier/open"
)

// Scripts run cairn in this process, which is fast, and so name files from
// $WORK. Those that send signals exec cairn-process.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cairn-process": func() {
		code := cli.Main(os.Args[1:], os.Stdout, os.Stderr, confined(os.Getenv))
		fmt.Fprintln(os.Stderr, "exit code", code)
		os.Exit(code)
	}})
}

func TestDirectory(t *testing.T) {
	for _, scripts := range []string{"both", "dir"} {
		runScripts(t, scripts, func(env *testscript.Env) error {
			env.Setenv("STORE", filepath.Join(env.WorkDir, "store"))
			env.Setenv("OTHER", filepath.Join(env.WorkDir, "other"))
			env.Setenv("SWEEP", filepath.Join(env.WorkDir, "sweep")) // Its runs are $SWEEP/NAME$SAS.
			return os.CopyFS(filepath.Join(env.WorkDir, "first-release"), os.DirFS("../../checkpoint/testdata/format-1/undrained/store"))
		})
	}
}

func TestBlob(t *testing.T) {
	for _, scripts := range []string{"both", "blob"} {
		runScripts(t, scripts, func(env *testscript.Env) error {
			clock := new(clock)
			server, err := blobfake.Start(blobfake.Options{RehydrateAfter: rehydration, Now: clock.now})
			if err != nil {
				return err
			}
			env.Defer(server.Close)
			env.Values[accountKey{}] = &account{Server: server, clock: clock}
			env.Setenv("STORE", server.URL("store"))
			env.Setenv("OTHER", server.URL("other"))
			env.Setenv("SWEEP", server.BareURL("sweep"))
			env.Setenv("SAS", "?"+server.SAS("racwdlt"))
			env.Setenv("READ_ONLY", server.ReadOnlyURL("store"))
			env.Setenv("BARE", server.BareURL("store"))
			env.Setenv("NO_DELETE", server.BareURL("store")+"?"+server.SAS("rwl"))
			env.Setenv("NO_LIST", server.BareURL("store")+"?"+server.SAS("rwd"))
			return nil
		})
	}
}

func TestAzurite(t *testing.T) {
	server := azurite.Start(t)
	store, container := server.URL(t), server.Container(t)
	runScripts(t, "azurite", func(env *testscript.Env) error {
		env.Setenv("STORE", store)
		env.Setenv("CONTAINER", container)
		env.Setenv("CONNECTION", server.ConnectionString())
		env.Setenv("KEY", server.Key)
		return nil
	})
}

func TestS3(t *testing.T) {
	server := s3server.Start(t)
	lax := server.Proxy(t)
	lax.Inject(func(x *s3server.Exchange) *s3server.Reply {
		x.Header.Del("If-None-Match")
		return x.Forward()
	})
	for _, scripts := range []string{"both", "s3"} {
		runScripts(t, scripts, func(env *testscript.Env) error {
			blob, err := blobfake.Start(blobfake.Options{})
			if err != nil {
				return err
			}
			env.Defer(blob.Close)
			bucket, err := server.NewBucket(context.Background())
			env.Vars = append(env.Vars, server.Environ()...)
			for _, name := range []string{"STORE", "OTHER", "SWEEP"} {
				env.Setenv(name, "s3://"+bucket+"/"+strings.ToLower(name))
			}
			env.Setenv("BUCKET", bucket)
			env.Setenv("BLOB", blob.URL("store"))
			env.Setenv("IGNORES_CONDITIONS", lax.Endpoint)
			return err
		})
	}
}

func runScripts(t *testing.T, dir string, setup func(*testscript.Env) error) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", dir),
		Setup:               setup,
		RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cairn": positive(func(ts *testscript.TestScript, args []string) { cairn(ts, 0, args) }),
			"exits": positive(exits), "json": positive(checkJSON), "fields": positive(checkFields),
			"weights": positive(weights), "train": positive(train), "damage": positive(damage),
			"blob": positive(blob), "private": private, "age": positive(age), "fits": positive(fits), "garble": positive(garble),
		},
	})
}

func positive(cmd func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		cmd(ts, args)
	}
}

// exits CODE cairn ARGS...
func exits(ts *testscript.TestScript, args []string) { cairn(ts, number(ts, args[0]), args[2:]) }

func cairn(ts *testscript.TestScript, want int, args []string) {
	if code := cli.Main(args, ts.Stdout(), ts.Stderr(), confined(ts.Getenv)); code != want {
		ts.Fatalf("exit code %d, want %d", code, want)
	}
}

func number(ts *testscript.TestScript, text string) int {
	n, err := strconv.Atoi(text)
	ts.Check(err)
	return n
}

// confined sees only a script's own variables, dials only loopback, and never
// falls back on a default credential chain.
func confined(getenv func(string) string) open.Options {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if host, _, _ := net.SplitHostPort(address); host != "127.0.0.1" {
				return nil, errors.New("tests dial only loopback")
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	opts := open.Options{Azure: azure.Options{Getenv: getenv, Transport: transport}}
	if getenv("AZURE_STORAGE_CONNECTION_STRING") == "" {
		opts.Azure.Credential = noIdentity{}
	}
	opts.S3.Config = &aws.Config{
		BaseEndpoint: new(getenv("AWS_ENDPOINT_URL")), HTTPClient: aging{transport, getenv(agedAt)},
		Credentials: credentials.NewStaticCredentialsProvider(getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SECRET_ACCESS_KEY"), ""),
	}
	return opts
}

type noIdentity struct{}

func (noIdentity) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{}, errors.New("tests have no identity")
}
