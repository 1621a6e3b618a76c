package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// TestProtocol plays the scripts in testdata. A blank line starts a new script, on an empty
// catalog. Each line makes one change, and may then say after "=>" what must hold: the code
// of the error that the change gives, or else some of the words of [script.describe].
//
// Every change is made twice, and the second time must alter nothing. No change may lower
// the floor, make a save pending again, or leave a catalog that the decoder refuses.
func TestProtocol(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			s := newScript(t)
			for i, line := range strings.Split(string(text), "\n") {
				if line == "" {
					s = newScript(t)
				} else if line[0] != '#' {
					s.where = fmt.Sprintf("%s:%d", file, i+1)
					s.play(line)
				}
			}
		})
	}
}

// script is a catalog, with the launches that its lines have named.
type script struct {
	*testing.T
	where    string
	cat      *Catalog
	now      time.Time
	launches map[string]Launch
	terms    map[string]Term
	noted    *Catalog // as of the last "note"
	memo     memo
}

func newScript(t *testing.T) *script {
	return &script{T: t, cat: &Catalog{}, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), launches: map[string]Launch{}, terms: map[string]Term{}}
}

func (s *script) play(line string) {
	command, wanted, _ := strings.Cut(line, "=>")
	words, want := strings.Fields(command), strings.Fields(wanted)
	if s.setUp(words) {
		return
	}
	before, after := s.cat, s.clone(s.cat)
	if err := s.changeBesideMemo(after, words); err != nil {
		if code := string(fault.ToRemote(err).Codes[0]); !slices.Equal(want, []string{code}) {
			s.Errorf("%s: got %s (%v), want %s", s.where, code, err, want)
		}
		return
	}
	s.cat = s.clone(after)
	for name, launch := range s.launches {
		if launch.Token == after.Launch.Token {
			s.terms[name] = after.Term()
		}
	}

	if err := s.change(after, words); err != nil || !bytes.Equal(s.encode(after), s.encode(s.cat)) {
		s.Errorf("%s: made again, the change gives %v and\n%s\nin place of\n%s", s.where, err, s.encode(after), s.encode(s.cat))
	}
	if !s.cat.Settled(before.Floor) {
		s.Errorf("%s: the floor fell from %s to %s", s.where, before.Floor, s.cat.Floor)
	}
	for _, id := range pending(s.cat, s.cat.SalvageFloor().Generation) {
		if !before.Pending(id) {
			s.Errorf("%s: %s is pending again", s.where, id)
		}
	}
	got := s.describe()
	for _, word := range want {
		if !slices.Contains(got, word) {
			s.Errorf("%s: want %s, got %s", s.where, word, got)
		}
	}
}

// changeBesideMemo makes a change to rows that a memo shares, as an [Editor] does. The memo must
// then encode the catalog, and decode it again, as if it remembered nothing.
func (s *script) changeBesideMemo(c *Catalog, words []string) error {
	s.memo.remember(0, c.Rows)
	if err := s.change(c, words); err != nil {
		return err
	}
	data, err := c.encodeWith(&s.memo)
	s.must(err)
	again, err := s.memo.decode(data)
	s.must(err)
	if want := s.encode(c); !bytes.Equal(data, want) || !bytes.Equal(s.encode(again), want) {
		s.Errorf("%s: with a memo the catalog is\n%s\nand then\n%s\nin place of\n%s", s.where, data, s.encode(again), want)
	}
	return nil
}

// setUp carries out the commands that do not change the catalog, and reports whether the
// words were one of them.
func (s *script) setUp(words []string) bool {
	switch words[0] {
	case "wait":
		s.now = s.now.Add(s.duration(words[1]))
	case "note":
		s.noted = s.cat
	case "forge": // a term that is like another but for its run or its token
		term := s.terms[words[2]]
		if words[3] == "run" {
			term.Run = uuid.New()
		} else {
			term.Token = uuid.New()
		}
		s.terms[words[1]] = term
	default:
		return false
	}
	return true
}

// arguments are the words of a command. Those like "key=value" are options.
type arguments []string

func (a arguments) option(key string) string {
	for _, word := range a {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return value
		}
	}
	return ""
}

func (s *script) change(c *Catalog, a arguments) error {
	switch force := (Takeover{Force: slices.Contains(a, "force"), Dead: s.terms[a.option("dead")]}); a[0] {
	case "resume":
		return c.Resume(s.terms[a[1]], s.ids(a[2]))
	case "begin":
		c.Begin(s.launch(a[1], NewLaunch("", 1)))
	case "start":
		return c.Start(s.terms[a[1]])
	case "launch":
		c.Begin(s.launch(a[1], NewLaunch("", 1)))
		return c.Start(c.Term())
	case "close":
		return c.Close(s.terms[a[1]])
	case "tool":
		return c.BeginTool(s.launch(a[1], ToolLaunch(a.option("id"))), force)
	case "commit":
		return c.Commit(s.terms[a[1]], s.row(a[2], a), s.ids(a.option("borrows")))
	case "abandon":
		return c.Abandon(s.terms[a[1]], s.id(a[2]))
	case "skip":
		return c.SkipSaves(s.terms[a[1]], Skip{Through: s.id(a[2]), Spared: s.ids(a.option("spare"))})
	case "refuse":
		return c.Refuse(s.terms[a[1]], Skip{Through: s.id(a[2]), Why: fault.ToRemote(fault.ErrRefused)})
	case "discard":
		return c.Discard(s.launch(a[1], ToolLaunch("")), force)
	case "rollback":
		return c.Rollback(s.launch(a[1], ToolLaunch("")), s.id(a[2]))
	case "rollback-job":
		return c.RollbackJob(s.terms[a[1]], s.id(a[2]), ToolLaunch(""), s.launch(a[3], NewLaunch("", 1)))
	case "name":
		return c.SetName(a.option("as"))
	case "repair":
		*c = *c.BeginRepair()
		for _, id := range s.ids(a.option("unread")) {
			row := Row{ID: id, World: 1, Damage: "unread"}
			c.Relist(row, s.now)
			c.Relist(row, s.now)
		}
		return c.FinishRepair(s.launch(a[1], ToolLaunch("")), int64(s.number(a.option("newest"))))
	case "offer":
		c.OfferPolicy(retention.Policy{Last: s.number(a.option("last"))})
	case "policy":
		c.SetPolicy(retention.Policy{Last: s.number(a.option("last"))})
	case "prune":
		remove := map[format.ID]bool{}
		for _, id := range s.ids(a[1]) {
			remove[id] = true
		}
		c.Prune(remove, nil, s.now)
	default:
		return s.changeRow(c, s.id(a[1]), a)
	}
	return nil
}

func (s *script) changeRow(c *Catalog, id format.ID, a arguments) error {
	switch a[0] {
	case "inherit": // from a run in which the original has the given marks
		original := Row{ID: id, Pins: Marks{{Name: a.option("pin")}, {Name: ReaderPin + "1"}}, Tags: Marks{{Name: a.option("tag")}}}
		c.Inherit(id, Source{Catalog: &Catalog{Run: otherRun(), Rows: []Row{original}}}, &original, s.now)
	case "unloaded":
		c.PinUnloaded(id, s.now.Add(time.Hour), s.now)
	case "damage":
		c.MarkDamaged(id, s.id(cmp.Or(a.option("in"), a[1])), "rot")
	case "clear":
		c.ClearDamage(id)
	case "identify":
		c.Identify(id, s.row(a[1], a))
	case "pin":
		return c.Pin(id, s.mark(a), s.now)
	case "read":
		return c.PinForReader(id, s.mark(a), s.now)
	case "unpin":
		c.Unpin(id, a[2])
	case "tag":
		return c.Tag(id, s.mark(a), s.now)
	case "untag":
		c.Untag(id, a[2])
	case "metric":
		return c.SetMetrics(id, map[string]float64{a[2]: float64(s.number(a[3]))})
	case "remove":
		return c.Remove(c.Locate(id), s.now)
	case "move":
		c.Prune(nil, map[format.ID]tier.Class{id: tier.Class(a[2])}, s.now)
	case "rehydrate":
		c.BeginRehydration(id, s.now)
	case "hot":
		c.MarkHot(id, s.now)
	case "moved": // by a mover that went by the noted catalog
		c.FinishMoves(s.noted, map[format.ID]MoveResult{id: {Done: a[2] == "done", Refused: a[2] == "refused"}})
	default:
		s.Fatalf("%s: unknown command", s.where)
	}
	return nil
}

// describe returns the catalog as words. A row is its id, followed by what is special about it.
func (s *script) describe() []string {
	c := s.cat
	var rows []string
	words := []string{
		fmt.Sprint("generation=", c.Generation), fmt.Sprint(c.Phase), fmt.Sprint("floor=", c.Floor),
		"pending=" + join(pending(c, c.Floor.Generation)[:min(3, len(pending(c, c.Floor.Generation)))]),
		"owed=" + join(slices.DeleteFunc(pending(c, c.Owed.After.Generation), func(id format.ID) bool { return id.After(c.Floor) || id.Seq > 4 })),
		fmt.Sprint("salvaging=", c.Salvaging()), fmt.Sprint("launches=", len(c.PendingLaunches())), "tainted=" + join(c.Tainted),
		fmt.Sprint("refusal=", c.Refusal.ID), fmt.Sprint("last=", c.Policy.Last), fmt.Sprint("lineage=", len(c.Lineage())),
	}
	for _, row := range c.Rows {
		rows = append(rows, row.ID.String())
		traits := row.Protectors(s.now)
		for trait, has := range map[string]bool{
			"damaged": row.Damage != "", "rejected": row.Rejected, "unread": row.Unread(), "moving": row.Moving, "rehydrating": row.Rehydrating,
			string(row.Class): Coldness(row.Class) > 0,
		} {
			if has {
				traits = append(traits, trait)
			}
		}
		for name, x := range row.Metrics {
			traits = append(traits, fmt.Sprint(name, "=", x))
		}
		slices.Sort(traits)
		words = append(words, fmt.Sprintf("%s(%s)", row.ID, strings.Join(traits, ",")))
	}
	return append(words, "rows="+strings.Join(rows, ","))
}

// pending returns those of a generation's first saves that may yet commit.
func pending(c *Catalog, generation int64) []format.ID {
	var ids []format.ID
	for seq := range int64(20) {
		if id := (format.ID{Generation: generation, Seq: seq + 1}); c.Pending(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func join(ids []format.ID) string {
	var words []string
	for _, id := range ids {
		words = append(words, id.String())
	}
	return strings.Join(words, ",")
}

func otherRun() uuid.UUID { return uuid.UUID{1} }

// launch returns the launch of a name, which is fresh the first time.
func (s *script) launch(name string, fresh Launch) Launch {
	s.launches[name] = cmp.Or(s.launches[name], fresh)
	return s.launches[name]
}

func (s *script) row(id string, a arguments) Row {
	row := Row{ID: s.id(id), World: 1, Committed: s.now}
	for _, lender := range s.ids(a.option("borrows")) {
		row.Borrows = append(row.Borrows, Borrow{Save: lender, Ranks: format.RanksOf([]int{0})})
	}
	if original := a.option("copy"); original != "" {
		row.Origin = otherRun().String() + "/" + original
	}
	return row
}

func (s *script) mark(a arguments) Mark {
	if life := a.option("for"); life != "" {
		return Mark{Name: a[2], Expires: s.now.Add(s.duration(life))}
	}
	return Mark{Name: a[2]}
}

func (s *script) ids(list string) []format.ID {
	var ids []format.ID
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		ids = append(ids, s.id(word))
	}
	return ids
}

func (s *script) id(word string) (id format.ID) {
	s.must(id.UnmarshalText([]byte(word)))
	return id
}

func (s *script) number(word string) int {
	n, err := strconv.Atoi(word)
	s.must(err)
	return n
}

func (s *script) duration(word string) time.Duration {
	d, err := time.ParseDuration(word)
	s.must(err)
	return d
}

func (s *script) encode(c *Catalog) []byte {
	data, err := c.encode()
	s.must(err)
	return data
}

func (s *script) clone(c *Catalog) *Catalog {
	if c.Generation == 0 {
		return &Catalog{}
	}
	clone, err := decode(s.encode(c))
	s.must(err)
	return clone
}

func (s *script) must(err error) {
	if err != nil {
		s.Fatalf("%s: %v", s.where, err)
	}
}
