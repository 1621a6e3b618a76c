// Package azurite runs Azurite, Microsoft's Blob emulator, for a test. It shows that
// the Blob store works against a server that was not written for Cairn. For faults,
// and for the features that Azurite lacks, tests use package blobfake.
//
// scripts/install-azurite.sh installs the emulator.
package azurite

import (
	"bufio"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
)

// Account is the name of the emulator's only account.
const Account = "cairntest"

const (
	apiVersion   = "2025-11-05" // Azurite refuses the SDK's default
	startTimeout = 2 * time.Minute
)

// Server is a running emulator.
type Server struct {
	Endpoint string // http://127.0.0.1:PORT/ACCOUNT
	Key      string // the account's key, new for each server
}

// Start runs the azurite-blob executable named by $CAIRN_AZURITE, in memory and
// on a free loopback port, until the test ends. Without the variable it skips
// the test, or fails it if $CI is true.
func Start(t testing.TB) *Server {
	t.Helper()
	program := os.Getenv("CAIRN_AZURITE")
	if program == "" {
		const why = "the Azurite tests were left out: CAIRN_AZURITE does not name an azurite-blob executable"
		if os.Getenv("CI") == "true" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	s := &Server{Key: base64.StdEncoding.EncodeToString([]byte(rand.Text()))}
	cmd := exec.Command(program, "--blobHost", "127.0.0.1", "--blobPort", "0", "--inMemoryPersistence", "--disableTelemetry", "--silent")
	cmd.Env = append(os.Environ(), "AZURITE_ACCOUNTS="+Account+":"+s.Key)
	cmd.Dir = t.TempDir()
	output, err := cmd.StdoutPipe()
	if err == nil {
		cmd.Stderr = cmd.Stdout
		err = cmd.Start()
	}
	if err != nil {
		t.Fatalf("starting Azurite: %v", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	timeout := time.AfterFunc(startTimeout, func() { _ = cmd.Process.Kill() })
	defer timeout.Stop()
	address, err := awaitAddress(output)
	if err != nil {
		t.Fatal(err)
	}
	s.Endpoint = address + "/" + Account
	return s
}

var listening = regexp.MustCompile(`listens on (http://127\.0\.0\.1:\d+)`)

func awaitAddress(output io.Reader) (string, error) {
	var seen strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, output) //nolint:errcheck // only keeps the pipe from filling
			return match[1], nil
		}
		fmt.Fprintln(&seen, lines.Text())
	}
	return "", fmt.Errorf("the emulator ended, or was not listening after %v:\n%s", startTimeout, &seen)
}

// ConnectionString returns the account's connection string, with its key.
func (s *Server) ConnectionString() string {
	return "DefaultEndpointsProtocol=http;AccountName=" + Account + ";AccountKey=" + s.Key + ";BlobEndpoint=" + s.Endpoint + ";"
}

// Container creates an empty container and returns its name.
func (s *Server) Container(t testing.TB) string {
	t.Helper()
	name := strings.ToLower(rand.Text())
	if _, err := s.Client(t, name).Create(t.Context(), nil); err != nil {
		t.Fatalf("creating a container: %v", err)
	}
	return name
}

// URL creates an empty container and returns a store URL in it, with a SAS that
// allows everything. It needs no environment.
func (s *Server) URL(t testing.TB) string {
	t.Helper()
	name := s.Container(t)
	return s.Endpoint + "/" + name + "/run?" + s.SAS(t, name, "racwdlt")
}

// SAS returns a token for a container, with permissions in Azure's letters.
func (s *Server) SAS(t testing.TB, name, permissions string) string {
	t.Helper()
	query, err := sas.BlobSignatureValues{
		Version:       apiVersion,
		ContainerName: name,
		Permissions:   permissions,
		ExpiryTime:    time.Now().UTC().Add(24 * time.Hour),
	}.SignWithSharedKey(s.credential(t))
	if err != nil {
		t.Fatal(err)
	}
	return query.Encode()
}

// Client returns an SDK client for a container, signing with the account's key.
func (s *Server) Client(t testing.TB, name string) *container.Client {
	t.Helper()
	var opts container.ClientOptions
	opts.PerCallPolicies = []policy.Policy{pinVersion{}}
	opts.Transport = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	client, err := container.NewClientWithSharedKeyCredential(s.Endpoint+"/"+name, s.credential(t), &opts)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func (s *Server) credential(t testing.TB) *container.SharedKeyCredential {
	t.Helper()
	key, err := container.NewSharedKeyCredential(Account, s.Key)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

type pinVersion struct{}

func (pinVersion) Do(req *policy.Request) (*http.Response, error) {
	req.Raw().Header["x-ms-version"] = []string{apiVersion}
	return req.Next()
}
