package doctor

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/cairnckpt/cairn/tier"
)

// fixes is how to mend a failed request, in the words of one kind of store.
type fixes struct {
	container    string // what that kind calls the thing that --create makes
	denied       func(permissions string) string
	createDenied string
	unusable     string
	other        string
}

func fixesFor(store tier.Store) fixes {
	switch where := store.String(); {
	case filepath.IsAbs(where):
		const mount = "check that the path is a directory on a mounted file system with hard links; for BlobFuse or Blob NFS, use the container's URL, and for Azure Files an NFS share"
		return fixes{
			container: "directory", unusable: mount, other: mount,
			denied: func(string) string {
				return "let this user read and write the directory; if several users share it, all must use --shared and a umask that admits the others"
			},
		}
	case strings.HasPrefix(where, "s3://"):
		return fixes{
			container: "bucket",
			denied: func(permissions string) string {
				return "use unexpired credentials for this server that may " + permissions + " (a job needs s3:GetObject, s3:PutObject, s3:DeleteObject and s3:ListBucket)"
			},
			createDenied: "use credentials for this server that have s3:CreateBucket, or create the bucket yourself",
			unusable:     "check the URL and the endpoint, add --create if the bucket is missing, and use a server that honours conditional writes",
			other:        "check the endpoint and the region, and that this machine can reach the server: DNS, proxy and firewall",
		}
	}
	return fixes{
		container: "container",
		denied: func(permissions string) string {
			return "use an unexpired SAS with permission to " + permissions + " (a job needs sp=rcwdl), or an identity with the role Storage Blob Data Contributor"
		},
		createDenied: "use the account's key, an account SAS, or an identity that is Storage Blob Data Contributor on the account; a container's SAS cannot create it",
		unusable:     "check the URL, and add --create if the container is missing",
		other:        "check the account's name, and that this machine can reach it: DNS, proxy, firewall and private endpoint",
	}
}

// storeFailed turns a failed request into a check that says how to fix it.
// Permissions names what a credential must allow for that request.
func (e *exam) storeFailed(err error, permissions string) Check {
	switch fix := fixesFor(e.Store); {
	case errors.Is(err, tier.ErrNoSpace):
		return failed(err, "free some space or raise the quota; `cairn du STORE` shows what the checkpoints take")
	case errors.Is(err, tier.ErrProtected):
		return failed(err, "use a container without an immutability policy or a legal hold: Cairn replaces its catalog and deletes old checkpoints")
	case errors.Is(err, tier.ErrDenied):
		return failed(err, fix.denied(permissions))
	case errors.Is(err, tier.ErrUnusable):
		return failed(err, fix.unusable)
	default:
		return failed(err, fix.other)
	}
}
