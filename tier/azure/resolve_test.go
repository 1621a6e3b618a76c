package azure

import (
	"context"
	"net/url"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/tier"
)

// These tests only parse: they build no client, and so reach no host.

const (
	testKey  = "U0VDUkVUS0VZU0VDUkVUS0VZ"
	testSAS  = "sv=2025-11-05&sig=SECRETSIG%2B%3D"
	testConn = "DefaultEndpointsProtocol=https;AccountName=acct;AccountKey=" + testKey + ";EndpointSuffix=core.windows.net"
	acct     = "https://acct.blob.core.windows.net"
	local    = "http://127.0.0.1:9/acct"
)

var resolveTests = []struct {
	url   string
	env   env
	where string // the store, or "error"
	says  string // part of the credential's source, or of the error
}{
	{acct + "/ckpt/a/b/", nil, acct + "/ckpt/a/b", "default Entra ID chain"},
	{" '" + acct + "/ckpt/?" + testSAS + "'\n", env{"CONNECTION_STRING": "junk"}, acct + "/ckpt", "SAS in the URL"},
	{"HTTPS://ACCT.dfs.core.windows.net/ckpt/a%20b", nil, acct + "/ckpt/a b", "default"},
	{"abfss://ckpt@acct.dfs.core.windows.net/run", env{"KEY": testKey}, acct + "/ckpt/run", "key in AZURE_STORAGE_KEY"},
	{"az://ckpt/run", env{"ACCOUNT": "acct"}, acct + "/ckpt/run", "default"},
	{"az://ckpt?" + testSAS, env{"ACCOUNT": "acct"}, acct + "/ckpt", "SAS in the URL"},
	{"az://ckpt", env{"ACCOUNT_NAME": "acct\n", "ACCOUNT_KEY": `"` + testKey + `"`}, acct + "/ckpt", "AZURE_STORAGE_ACCOUNT_KEY"},
	{"az://ckpt", env{"ACCOUNT": "acct", "SAS_TOKEN": "?" + testSAS}, acct + "/ckpt", "AZURE_STORAGE_SAS_TOKEN"},
	{"az://ckpt", env{"CONNECTION_STRING": `"` + testConn + ";\"\r\n"}, acct + "/ckpt", "key in AZURE_STORAGE_CONNECTION_STRING"},
	{"az://ckpt", env{"CONNECTION_STRING": "BlobEndpoint=" + acct + "/;SharedAccessSignature=" + testSAS}, acct + "/ckpt", "SAS in AZURE_STORAGE_CONNECTION_STRING"},
	{"az://ckpt", env{"CONNECTION_STRING": "UseDevelopmentStorage=true", "ACCOUNT": "devstoreaccount1"}, "http://127.0.0.1:10000/devstoreaccount1/ckpt", "key"},
	{"az://ckpt", env{"CONNECTION_STRING": strings.Replace(testConn, publicSuffix, chinaSuffix, 1)}, "https://acct.blob.core.chinacloudapi.cn/ckpt", "key"},
	{"az://ckpt", env{"ENDPOINT": "http://azurite:10000", "ACCOUNT": "acct", "KEY": testKey}, "http://azurite:10000/acct/ckpt", "key"},
	{"https://acct.privatelink.blob.core.windows.net/ckpt", env{"CONNECTION_STRING": testConn}, "https://acct.privatelink.blob.core.windows.net/ckpt", "key"},
	{"https://acct.blob.core.usgovcloudapi.net/ckpt", env{"ACCOUNT": "acct", "KEY": testKey}, "https://acct.blob.core.usgovcloudapi.net/ckpt", "key"},
	{"https://data.example.com/ckpt", env{"ENDPOINT": "https://data.example.com", "ACCOUNT": "acct", "KEY": testKey}, "https://data.example.com/ckpt", "key"},
	{"http://localhost:9/acct/ckpt/run", env{"ENDPOINT": local, "KEY": testKey}, "http://localhost:9/acct/ckpt/run", "key"},
	{"http://[::1]:9/acct/ckpt?" + testSAS, nil, "http://[::1]:9/acct/ckpt", "SAS"},

	{"wasbs://ckpt@acct.blob.core.windows.net/run", nil, acct + "/ckpt/run", "default"},
	{"https://acct-secondary.blob.core.windows.net/ckpt", env{"CONNECTION_STRING": testConn}, "https://acct-secondary.blob.core.windows.net/ckpt", "the account key"},
	{"https://acct-microsoftrouting.blob.core.windows.net/ckpt", env{"ACCOUNT": "acct", "KEY": testKey}, "https://acct-microsoftrouting.blob.core.windows.net/ckpt", "the account key"},
	{"az://ckpt", env{"CONNECTION_STRING": testConn + ";BlobEndpoint=https://acct-secondary.blob.core.windows.net"}, "https://acct-secondary.blob.core.windows.net/ckpt", "the account key"},
	{acct + "/ckpt", env{"KEY": testKey, "AUTH_MODE": "login"}, acct + "/ckpt", "despite AZURE_STORAGE_AUTH_MODE"},

	// One account's secret never goes to another.
	{"https://other.blob.core.windows.net/ckpt", env{"CONNECTION_STRING": testConn}, "https://other.blob.core.windows.net/ckpt", "default"},
	{"https://other.blob.core.windows.net/ckpt", env{"ACCOUNT": "acct", "SAS_TOKEN": testSAS}, "https://other.blob.core.windows.net/ckpt", "SAS_TOKEN is not for this account"},
	{"https://other.blob.core.windows.net/ckpt", env{"CONNECTION_STRING": testConn, "SAS_TOKEN": testSAS}, "https://other.blob.core.windows.net/ckpt", "default"},
	{"https://acct.blob.core.chinacloudapi.cn/ckpt", env{"CONNECTION_STRING": testConn}, "https://acct.blob.core.chinacloudapi.cn/ckpt", "default"},
	{"https://acct.blob.example.com/ckpt", env{"ACCOUNT": "acct", "SAS_TOKEN": testSAS}, "error", "no credential"},
	{"https://example.com/ckpt", env{"SAS_TOKEN": testSAS}, "error", "no credential"},
	{local + "/ckpt", env{"CONNECTION_STRING": testConn}, "error", "not for this account"},
	{local + "/ckpt", nil, "error", "no credential"},
	{"http://acct.blob.core.windows.net/ckpt", env{"CONNECTION_STRING": testConn}, "error", "plain http"},
	{"http://acct.blob.core.windows.net/ckpt?" + testSAS, nil, "error", "plain http"},

	{"", nil, "error", "malformed URL"},
	{testConn, nil, "error", "malformed URL"},
	{"s3://bucket/run", nil, "error", "unknown URL scheme"},
	{acct + "/?" + testSAS, nil, "error", "must name a container"},
	{acct + "/Ckpt", nil, "error", "must name a container"},
	{acct + "/ckpt/../other", nil, "error", "prefix"},
	{acct + "/ckpt/run#1", nil, "error", "malformed URL"},
	{acct + "/ckpt/run&" + testSAS, nil, "error", "question mark"},
	{acct + "/ckpt?" + testSAS + "&snapshot=1", nil, "error", `unknown parameter "snapshot"`},
	{acct + "/ckpt?" + testSAS + "&sig=again", nil, "error", "twice"},
	{acct + "/ckpt?sv=2025-11-05", nil, "error", "no sig"},
	{"https://acct:" + testKey + "@acct.blob.core.windows.net/ckpt", nil, "error", "password"},
	{"az://ckpt", nil, "error", "names no account"},
	{"az://ckpt", env{"CONNECTION_STRING": testConn, "ACCOUNT": "other"}, "error", "names two"},
	{"az://ckpt", env{"CONNECTION_STRING": "DefaultEndpointsProtocol=https"}, "error", "quote it"},
	{"az://ckpt", env{"CONNECTION_STRING": testKey}, "error", "Name=value"},
	{"az://ckpt", env{"ACCOUNT": "acct", "KEY": testKey + "!"}, "error", "not base64"},
	{"az://ckpt", env{"ACCOUNT": "acct", "SAS_TOKEN": testKey}, "error", "malformed SAS"},
	{"az://ckpt", env{"ENDPOINT": acct + "?" + testSAS}, "error", "without a query"},
	{"az://ckpt", env{"ENDPOINT": acct + "/ckpt"}, "error", "without a container"},
	{"az://ckpt", env{"ENDPOINT": acct, "ACCOUNT": "other"}, "error", "not other"},
}

func TestResolve(t *testing.T) {
	for _, test := range resolveTests {
		loc, auth, err := resolve(test.url, Options{Getenv: test.env.get})
		where, says := strings.TrimSuffix(loc.endpoint.String()+"/"+loc.container+"/"+loc.prefix, "/"), auth.source
		if err != nil {
			where, says = "error", err.Error()
		}
		if where != test.where || !strings.Contains(says, test.says) {
			t.Errorf("%q with %v\n got %s: %s\nwant %s: %s", test.url, test.env, where, says, test.where, test.says)
		}
		if strings.Contains(says, testKey) || strings.Contains(says, "SECRETSIG") {
			t.Errorf("%q: a secret shows in %q", test.url, says)
		}
	}
}

func TestCredentialOptionBeatsTheEnvironment(t *testing.T) {
	opts := Options{Credential: fixedToken("t"), Getenv: env{"CONNECTION_STRING": testConn}.get}
	for _, address := range []string{acct + "/ckpt", "az://ckpt"} {
		if _, auth, err := resolve(address, opts); err != nil || auth.tokens == nil || auth.key != nil {
			t.Errorf("%s: chose %s, %v", address, auth.source, err)
		}
	}
	_, _, err := resolve(local+"/ckpt", opts)
	wantErr(t, err, nil, "needs an https URL")
}

func TestASecondaryEndpointSignsAsItsAccount(t *testing.T) {
	_, auth, err := resolve("https://acct-secondary.blob.core.windows.net/ckpt", Options{Getenv: env{"KEY": testKey}.get})
	must(t, err)
	if got := auth.key.AccountName(); got != "acct" {
		t.Errorf("it signs as %s", got)
	}
}

func TestAHostThatCannotWorkIsExplained(t *testing.T) {
	for address, says := range map[string]string{
		"abfs://ckpt@acct/runs/1":                               "whole host name",
		"abfs://ckpt@acct/r":                                    "whole host name",
		"abfss://Work@onelake.dfs.fabric.microsoft.com/a/Files": "OneLake",
	} {
		_, err := Open(t.Context(), address, Options{Getenv: env{}.get})
		wantErr(t, err, nil, says)
	}
}

func TestSASKeepsItsPlusSigns(t *testing.T) {
	if got, err := parseSAS("?sig=a+b/c=&sv=1"); err != nil || got != "sig=a%2Bb%2Fc%3D&sv=1" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadArguments(t *testing.T) {
	_, err := Open(t.Context(), local+"/ckpt?"+testSAS, Options{RetryFor: -1})
	wantErr(t, err, nil, "negative")
	renew := func(context.Context) (string, error) { return testSAS, nil }
	_, err = Open(t.Context(), local+"/ckpt", Options{Credential: fixedToken("t"), RenewSAS: renew})
	wantErr(t, err, nil, "not both")
	_, err = New(nil, "", Options{})
	wantErr(t, err, nil, "nil")
}

func FuzzParseLocation(f *testing.F) {
	for _, test := range resolveTests {
		f.Add(test.url)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		loc, err := parseLocation(raw)
		if err != nil {
			return
		}
		if loc.prefix != "" && tier.CheckName(strings.TrimSuffix(loc.prefix, "/")) != nil {
			t.Fatalf("prefix %q is no name", loc.prefix)
		}
		base := "az:/"
		if loc.endpoint != (endpoint{}) {
			base = loc.endpoint.String()
		}
		canonical := base + "/" + loc.container + "/" + url.PathEscape(loc.prefix) + "?" + loc.sas
		if again, err := parseLocation(canonical); err != nil || again != loc {
			t.Fatalf("%+v, written as %q, reads back as %+v, %v", loc, canonical, again, err)
		}
	})
}

func FuzzParseConnectionString(f *testing.F) {
	for _, test := range resolveTests {
		f.Add(test.env["CONNECTION_STRING"])
	}
	f.Fuzz(func(t *testing.T, s string) {
		p, err := parseConnectionString(s + ";AccountKey=" + testKey)
		switch {
		case err != nil && strings.Contains(err.Error(), testKey):
			t.Fatalf("the key shows in %v", err)
		case err == nil && (p.endpoint.host == "" || !p.covers(p.defaultEndpoint()) || p.key != testKey && p.key != emulatorKey):
			t.Fatalf("parsed as %+v", p)
		}
	})
}
