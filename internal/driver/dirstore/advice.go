package dirstore

import (
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/advice"
)

// Advice implements [advice.Giver]. Ranks see each other's files on NFS because opening a
// directory makes the client ask the server again, which it does not do with nocto.
func (s *Store) Advice() []advice.Note {
	switch mount := s.mount(); {
	case !strings.HasPrefix(mount.Type, "nfs"):
		return nil
	case slices.Contains(mount.Options, "nocto"):
		return []advice.Note{{
			Topic:  "nfs_mount",
			Detail: "the store is on NFS that is mounted with nocto, so this node may see other nodes' writes minutes late, and a job may time out",
			Fix:    "mount " + mount.Point + " without nocto",
		}}
	}
	return []advice.Note{{Topic: "nfs_mount", Detail: "it is mounted so as to see other nodes' writes at once"}}
}
