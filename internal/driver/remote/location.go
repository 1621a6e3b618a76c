package remote

import (
	"fmt"
	"strings"

	"github.com/cairnckpt/cairn/tier"
)

// CleanPrefix returns prefix with one trailing slash, or empty. Its error does not quote it.
func CleanPrefix(prefix string) (string, error) {
	prefix = strings.Trim(prefix, "/")
	switch {
	case prefix == "":
		return "", nil
	case tier.CheckName(prefix) != nil:
		return "", fmt.Errorf("%w: the prefix is too long, or has a colon, a backslash, or an element that is empty or starts or ends with a dot", tier.ErrBadName)
	}
	return prefix + "/", nil
}

// Unquote drops the white space, the quotes and the byte order mark that come with a pasted or a saved value.
func Unquote(s string) string {
	s = strings.TrimSpace(strings.TrimPrefix(s, "\ufeff"))
	if n := len(s); n >= 2 && s[0] == s[n-1] && (s[0] == '"' || s[0] == '\'') {
		s = strings.TrimSpace(s[1 : n-1])
	}
	return s
}
