package azure

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/driver/remote"
)

// The errors in this file quote no part of their input that could be a secret
// pasted in the wrong place.

const (
	publicSuffix = "core.windows.net"
	chinaSuffix  = "core.chinacloudapi.cn"
	usGovSuffix  = "core.usgovcloudapi.net"
	zonedSuffix  = "storage.azure.net" // the public cloud's DNS-zone endpoints
)

var (
	accountName   = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	containerName = regexp.MustCompile(`^[a-z0-9](-?[a-z0-9])+$`)
	hostName      = regexp.MustCompile(`^([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?$`)
)

// endpoint is the Blob service of one account.
type endpoint struct {
	scheme, host string
	account      string
	pathStyle    bool // the account is in the path, as on an emulator
}

func (e endpoint) String() string {
	if e.pathStyle {
		return e.scheme + "://" + e.host + "/" + e.account
	}
	return e.scheme + "://" + e.host
}

func (e endpoint) hostname() string { return (&url.URL{Host: e.host}).Hostname() }

func (e endpoint) loopback() bool {
	ip, err := netip.ParseAddr(e.hostname())
	return e.hostname() == "localhost" || err == nil && ip.IsLoopback()
}

// cloud is the DNS suffix of the Azure cloud that e is in, or empty.
func (e endpoint) cloud() string {
	if strings.HasSuffix(e.hostname(), ".blob."+zonedSuffix) {
		return publicSuffix
	}
	for _, suffix := range []string{publicSuffix, chinaSuffix, usGovSuffix} {
		if strings.HasSuffix(e.hostname(), ".blob."+suffix) {
			return suffix
		}
	}
	return ""
}

// same reports whether e and o are one account, reached by the same scheme.
func (e endpoint) same(o endpoint) bool {
	port := func(e endpoint) string { return (&url.URL{Host: e.host}).Port() }
	return e.account == o.account && e.scheme == o.scheme && (e.host == o.host ||
		e.cloud() != "" && e.cloud() == o.cloud() ||
		e.loopback() && o.loopback() && port(e) == port(o))
}

// splitEndpoint separates an account's endpoint from the path below it.
func splitEndpoint(scheme, host, path string) (endpoint, string, error) {
	e := endpoint{scheme: scheme, host: strings.ToLower(host)}
	if scheme != "http" && scheme != "https" || !hostName.MatchString(e.host) {
		return e, "", errors.New("want an address like https://ACCOUNT.blob." + publicSuffix)
	}
	path = strings.TrimPrefix(path, "/")
	_, notIP := netip.ParseAddr(e.hostname())
	if notIP == nil || !strings.Contains(e.host, ".") || e.hostname() == "host.docker.internal" {
		e.pathStyle = true
		e.account, path, _ = strings.Cut(path, "/")
		if !accountName.MatchString(e.account) {
			return e, "", errors.New("on this host the path must start with the account: 3 to 24 lowercase letters and digits")
		}
		return e, path, nil
	}
	e.host = strings.Replace(e.host, ".dfs.", ".blob.", 1)
	e.account, _, _ = strings.Cut(e.host, ".")
	if e.cloud() != "" {
		// ACCOUNT-secondary and ACCOUNT-microsoftrouting are other ways to ACCOUNT, whose name has no dash.
		e.account, _, _ = strings.Cut(e.account, "-")
	}
	return e, path, nil
}

// location is a parsed store URL.
type location struct {
	endpoint  endpoint // zero if the environment must name the account
	container string
	prefix    string
	sas       string
}

func parseLocation(raw string) (loc location, err error) {
	raw, query, _ := strings.Cut(remote.Unquote(raw), "?")
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" || strings.Contains(raw, "#") {
		return loc, errors.New("malformed URL: want https://ACCOUNT.blob." + publicSuffix + "/CONTAINER/PREFIX or az://CONTAINER/PREFIX")
	}
	_, hasPassword := u.User.Password()
	path := u.Path
	switch web := u.Scheme == "http" || u.Scheme == "https"; {
	case !web && !slices.Contains([]string{"az", "abfs", "abfss", "wasb", "wasbs"}, u.Scheme):
		return loc, fmt.Errorf("unknown URL scheme %.12q: want https, az or abfss", u.Scheme)
	case hasPassword, web && u.User != nil:
		return loc, errors.New("the URL must not hold a user or a password: put a key in AZURE_STORAGE_KEY")
	case web:
		loc.endpoint, path, err = splitEndpoint(u.Scheme, u.Host, path)
		loc.container, path, _ = strings.Cut(path, "/")
	case u.User != nil:
		loc.container = u.User.Username()
		loc.endpoint, path, err = splitEndpoint("https", u.Host, path)
	default:
		loc.container = u.Host
	}
	if err != nil {
		return loc, err
	}
	if n := len(loc.container); n < 3 || n > 63 || !containerName.MatchString(loc.container) {
		return loc, errors.New("the URL must name a container: 3 to 63 lowercase letters, digits and single inner dashes")
	}
	loc.prefix, err = cleanPrefix(path)
	if err != nil {
		return loc, err
	}
	loc.sas, err = parseSAS(query)
	if err != nil {
		return loc, fmt.Errorf("the URL's query: %w", err)
	}
	return loc, nil
}

// explainHost adds to the error about a URL what may be wrong with its host.
func explainHost(err error, raw string) error {
	raw, _, _ = strings.Cut(remote.Unquote(raw), "?")
	switch u, malformed := url.Parse(raw); {
	case malformed != nil:
	case strings.HasSuffix(strings.ToLower(u.Host), ".fabric.microsoft.com"):
		return fmt.Errorf("%w. OneLake is not supported: use a storage account", err)
	case u.User != nil && accountName.MatchString(u.Host):
		return fmt.Errorf("%w. After the @ comes the account's whole host name, as in ACCOUNT.dfs.%s", err, publicSuffix)
	}
	return err
}

// cleanPrefix returns prefix with one trailing slash, or empty.
func cleanPrefix(prefix string) (string, error) {
	if secretField.MatchString(prefix) {
		return "", errors.New("the prefix holds a credential: a SAS goes after a question mark")
	}
	return remote.CleanPrefix(prefix)
}
