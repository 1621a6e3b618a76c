package azure

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/cairnckpt/cairn/internal/driver/remote"
)

// emulatorKey is the key of every emulator's default account. It is public.
const emulatorKey = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

// profile is what a connection string, or the other variables together, say
// about one account. Any field may be empty.
type profile struct {
	account  string
	endpoint endpoint
	key, sas string
	source   string // the variable that holds key or sas
}

// defaultEndpoint is the endpoint that az:// URLs refer to, or zero.
func (p profile) defaultEndpoint() endpoint {
	if p.endpoint == (endpoint{}) && p.account != "" {
		return endpoint{scheme: "https", host: p.account + ".blob." + publicSuffix, account: p.account}
	}
	return p.endpoint
}

// covers reports whether p's secret may be sent to e.
func (p profile) covers(e endpoint) bool {
	if p.endpoint != (endpoint{}) {
		return p.endpoint.same(e)
	}
	return (p.account == "" || p.account == e.account) && (e.cloud() != "" || e.loopback())
}

// check validates p and puts its SAS and endpoint in canonical form.
func (p *profile) check(address string) (err error) {
	p.account = strings.ToLower(p.account)
	if p.account != "" && !accountName.MatchString(p.account) {
		return errors.New("the account name must be 3 to 24 letters and digits")
	}
	if _, err := base64.StdEncoding.DecodeString(p.key); err != nil {
		return errors.New("the account key is not base64: copy it whole, with the trailing ==")
	}
	p.sas, err = parseSAS(p.sas)
	if err != nil || address == "" {
		return err
	}
	u, err := url.Parse(address)
	if err != nil || u.RawQuery != "" || u.User != nil {
		return errors.New("the endpoint must be a URL without a query, like https://ACCOUNT.blob." + publicSuffix)
	}
	// An emulator's endpoint is often given without the account.
	path := strings.Trim(u.Path, "/")
	var rest string
	p.endpoint, rest, err = splitEndpoint(u.Scheme, u.Host, cmp.Or(path, p.account))
	switch {
	case err != nil:
		return fmt.Errorf("the endpoint: %w", err)
	case path != "" && rest != "":
		return errors.New("the endpoint must end at the account, without a container")
	case p.account != "" && p.account != p.endpoint.account && (p.endpoint.pathStyle || p.endpoint.cloud() != ""):
		return fmt.Errorf("the endpoint is for account %s, not %s", p.endpoint.account, p.account)
	}
	return nil
}

func parseConnectionString(s string) (profile, error) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(remote.Unquote(s), ";") {
		name, value, ok := strings.Cut(field, "=")
		if !ok && strings.TrimSpace(field) != "" {
			return profile{}, errors.New("want Name=value pairs separated by semicolons")
		}
		fields[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	p := profile{account: fields["accountname"], key: fields["accountkey"], sas: fields["sharedaccesssignature"]}
	address := fields["blobendpoint"]
	switch {
	case strings.EqualFold(fields["usedevelopmentstorage"], "true"):
		p.account, p.key, address = "devstoreaccount1", emulatorKey, "http://127.0.0.1:10000"
	case p.account == "" && address == "":
		return profile{}, errors.New("it has no AccountName or BlobEndpoint: quote it, or the shell cuts it at the first semicolon")
	case address == "":
		address = cmp.Or(fields["defaultendpointsprotocol"], "https") + "://" + p.account + ".blob." + cmp.Or(fields["endpointsuffix"], publicSuffix)
	}
	err := p.check(address)
	return p, err
}

// readEnvironment returns the profiles of the connection string and of the
// other variables.
func readEnvironment(getenv func(string) string) (conn, vars profile, err error) {
	first := func(suffixes ...string) (value, name string) {
		for _, suffix := range suffixes {
			if value = remote.Unquote(getenv("AZURE_STORAGE_" + suffix)); value != "" {
				return value, "AZURE_STORAGE_" + suffix
			}
		}
		return "", ""
	}
	if s, name := first("CONNECTION_STRING"); s != "" {
		if conn, err = parseConnectionString(s); err != nil {
			return conn, vars, fmt.Errorf("%s: %w", name, err)
		}
		conn.source = name
	}
	vars.account, _ = first("ACCOUNT", "ACCOUNT_NAME")
	vars.key, vars.source = first("KEY", "ACCOUNT_KEY")
	if vars.key == "" {
		vars.sas, vars.source = first("SAS_TOKEN")
	}
	address, _ := first("ENDPOINT", "BLOB_ENDPOINT", "SERVICE_ENDPOINT")
	if err := vars.check(address); err != nil {
		return conn, vars, fmt.Errorf("the AZURE_STORAGE_* variables: %w", err)
	}
	// A secret with no account of its own belongs to the connection string's.
	if vars.endpoint == (endpoint{}) && (vars.account == "" || vars.account == cmp.Or(conn.account, conn.endpoint.account)) {
		vars.account, vars.endpoint = conn.account, conn.endpoint
	}
	return conn, vars, nil
}
