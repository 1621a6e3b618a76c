package format

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// ID identifies a save within its run: the generation that made it, and its number in that
// generation.
type ID struct{ Generation, Seq int64 }

func (id ID) String() string { return fmt.Sprintf("%d-%d", id.Generation, id.Seq) }

// Compare orders ids. Saves can commit only in this order.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Generation, other.Generation), cmp.Compare(id.Seq, other.Seq))
}

// After reports whether id comes later than other.
func (id ID) After(other ID) bool { return id.Compare(other) > 0 }

// ParseID reads what String writes, and no other spelling.
func ParseID(s string) (ID, bool) {
	generation, seq, ok := ParsePair(s)
	return ID{generation, seq}, ok
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	parsed, ok := ParseID(string(text))
	if !ok {
		return fmt.Errorf("%.40q is not a checkpoint id, such as 3-17", text)
	}
	*id = parsed
	return nil
}

// ParseNumber reads a count in its one canonical spelling.
func ParseNumber(s string) (int64, bool) {
	n, err := strconv.ParseInt(s, 10, 63) // 63 bits, so that adding to it cannot overflow
	return n, err == nil && n >= 0 && strconv.FormatInt(n, 10) == s
}

// ParsePair reads two counts joined by a dash.
func ParsePair(s string) (a, b int64, ok bool) {
	first, second, _ := strings.Cut(s, "-")
	a, okA := ParseNumber(first)
	b, okB := ParseNumber(second)
	return a, b, okA && okB
}

// Names in a store.
const (
	CatalogName  = "catalog"
	CatalogDir   = "catalog.record" // where a directory keeps the catalog
	SavesDir     = "saves"
	GroupsDir    = "group"
	ManifestFile = "manifest"
	RejectedFile = "rejected" // tells a repair that the save was rolled back
)

// RunDir is the directory of a run's saves.
func RunDir(run uuid.UUID) string { return SavesDir + "/" + run.String() }

// GroupDir is the directory of the messages of a run's generations.
func GroupDir(run uuid.UUID) string { return GroupsDir + "/" + run.String() }

// Location says where in a store the objects of a save are.
type Location struct {
	Run uuid.UUID
	ID  ID
}

// Dir is the directory of the save's objects.
func (l Location) Dir() string { return RunDir(l.Run) + "/" + l.ID.String() }

// Path names one of the save's objects.
func (l Location) Path(file string) string { return l.Dir() + "/" + file }

// Shard names one rank's shard.
func (l Location) Shard(rank int) string { return l.Path(ShardFile(rank)) }

// ShardFile is the last element of a shard's name.
func ShardFile(rank int) string { return "rank-" + strconv.Itoa(rank) + ".shard" }

// ParseShardFile is the inverse of ShardFile.
func ParseShardFile(file string) (rank int, ok bool) {
	n, ok := ParseNumber(strings.TrimSuffix(strings.TrimPrefix(file, "rank-"), ".shard"))
	return int(n), ok && ShardFile(int(n)) == file
}

// DraftDir is the directory, among a launch's messages, that describes a save which has not
// committed, so that ranks can load it from their spools.
type DraftDir string

// Manifest names the manifest that the save is to have. For a shard that is not stored yet, it
// gives the size of the excerpt.
func (d DraftDir) Manifest() string { return string(d) + "/" + ManifestFile }

// Excerpt names the excerpt of one rank's shard.
func (d DraftDir) Excerpt(rank int) string {
	return string(d) + "/rank-" + strconv.Itoa(rank) + ".excerpt"
}
