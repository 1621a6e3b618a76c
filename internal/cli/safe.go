package cli

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// secret matches a SAS signature, a key in a connection string, an AWS key, token or
// signature that has its name, a password in a URL, and a bare account key. The groups are the parts that may be shown.
var secret = regexp.MustCompile(`(?i)((?:\b|%26|%3F)(?:sig|AccountKey|X-Amz-Signature|X-Amz-Security-Token|aws_secret_access_key|aws_session_token)(?:=|%3D))[^&;\s"']+` +
	`|(:/+[^/:@\s]+:)(?:[^/@\s]+|[a-z0-9+/]{40})(@)` +
	`|[a-z0-9+/]{80,86}==`)

// redact hides credentials. The stores never show theirs, but one that is typed
// in the wrong place comes back in errors about flags and files.
func redact(s string) string { return secret.ReplaceAllString(s, "${1}${2}REDACTED${3}") }

// redactor hides credentials in what cobra prints by itself.
type redactor struct{ w io.Writer }

func (r redactor) Write(p []byte) (int, error) {
	if _, err := io.WriteString(r.w, redact(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// safe makes text fit for one line of a terminal. It hides credentials, and escapes
// as Go does any character that could move the cursor, reorder text or be invisible.
func safe(s string) string {
	var b strings.Builder
	for s = redact(s); s != ""; {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// safeLines is safe for a message of several lines. Those after the first are
// indented, so that none can pass for a message of its own.
func safeLines(s string) string {
	lines := strings.Split(strings.TrimRight(s, "\n"), "\n")
	for i, line := range lines {
		lines[i] = safe(strings.TrimLeft(line, "\t"))
	}
	return strings.Join(lines, "\n  ")
}

// safeJSON escapes the unprintable characters that encoding/json lets through,
// such as the 8-bit controls. The document's value is unchanged.
func safeJSON(doc string) string {
	var b strings.Builder
	for _, r := range doc {
		if r == '\n' || strconv.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
