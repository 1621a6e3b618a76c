package ledger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// TestTables runs the scenarios in testdata, whose README describes their language.
func TestTables(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no tables")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			s := &scenario{t: t}
			for n, line := range strings.Split(string(text), "\n") {
				line, _, _ = strings.Cut(line, "#")
				command, want, _ := strings.Cut(line, "=>")
				if s.words = strings.Fields(command); len(s.words) == 0 {
					continue
				}
				s.place = fmt.Sprintf("%s:%d: %s", file, n+1, strings.Join(s.words, " "))
				if got := s.run(); got != strings.TrimSpace(want) {
					t.Errorf("%s: got %q, want %q", s.place, got, strings.TrimSpace(want))
				}
				s.checkDeadline()
			}
		})
	}
}

// scenario is one rank's ledger, with the catalog and the notes that the store would have.
type scenario struct {
	t          *testing.T
	l          *Ledger
	cat        catalog.Catalog
	notes      map[string]Note
	departures map[string]Departure

	words []string // of the current line
	place string
}

func (s *scenario) has(word string) bool { return slices.Contains(s.words, word) }

// after returns the word that follows another, or the fallback.
func (s *scenario) after(word, fallback string) string {
	if i := slices.Index(s.words, word); i >= 0 && i+1 < len(s.words) {
		return s.words[i+1]
	}
	return fallback
}

func (s *scenario) number(after string, fallback int64) int64 {
	n, err := strconv.ParseInt(s.after(after, fmt.Sprint(fallback)), 10, 64)
	s.must(err)
	return n
}

func (s *scenario) duration(after, fallback string) time.Duration {
	d, err := time.ParseDuration(s.after(after, fallback))
	s.must(err)
	return d
}

// id returns the save whose number is the command's first argument.
func (s *scenario) id() format.ID { return s.l.id(s.number(s.words[0], 0)) }

func (s *scenario) must(err error) {
	if err != nil {
		s.t.Fatalf("%s: %v", s.place, err)
	}
}

// failure returns the error that a line names, or nil.
func (s *scenario) failure() error {
	if !s.has("fails") {
		return nil
	}
	if err := map[string]error{"denied": tier.ErrDenied, "corrupt": fault.ErrCorrupt}[s.after("fails", "")]; err != nil {
		return err
	}
	return errors.New("a passing error")
}

func (s *scenario) run() string {
	for _, try := range []func() (string, bool){s.act, s.changeCatalog, s.ask} {
		if answer, known := try(); known {
			return answer
		}
	}
	s.t.Fatalf("%s: there is no such command", s.place)
	return ""
}

// act carries out the commands that stand for what this rank does or hears.
func (s *scenario) act() (answer string, known bool) {
	l := s.l
	switch s.words[0] {
	case "job":
		s.cat, s.notes, s.departures = catalog.Catalog{}, map[string]Note{}, map[string]Departure{}
		cfg := Config{Rank: int(s.number("rank", 0)), World: int(s.number("world", 2)), NoSpool: s.has("no-spool"), CommitTimeout: s.duration("timeout", "30m")}
		s.cat.Begin(catalog.NewLaunch("", cfg.World))
		s.must(s.cat.Start(s.cat.Term()))
		s.l = New(cfg, new(s.cat))
		s.l.SetTime(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	case "save":
		return s.save(), true
	case "upload":
		u, ok := l.BeginUpload()
		answer = describeUpload(u, ok)
		if ok && l.EndUpload(u, UploadResult{Bytes: 100, Err: s.failure(), Unreadable: s.has("unreadable")}) {
			answer += ", to be retried"
		}
	case "drop":
		l.Drop(s.id())
	case "end":
		l.EndSeries()
	case "begin-wait":
		l.BeginWait(s.id())
	case "take-error":
		answer = codes(l.TakeError(), "none")
	case "stop":
		l.Stop(s.duration("stop", ""))
	case "agree":
		l.AgreeStop(s.id(), l.now.Add(s.duration("for", "1m")))
	case "after":
		l.SetTime(l.now.Add(s.duration("after", "")))
	case "hear":
		s.hear()
	default:
		return "", false
	}
	return answer, true
}

func (s *scenario) save() string {
	c := Call{Step: s.number("step", 0), LocalOnly: s.has("local"), MustCommit: s.has("pinned")}
	if c.MustCommit {
		c.Pin = "pin"
	}
	c.Repeat = map[string]Repeat{"same": SameAgain, "unknown": MaybeRepeat}[s.after("repeats", "")]
	ticket := s.l.Begin(c)
	s.l.Finish(ticket, 100, s.failure())
	if ticket.Written {
		return fmt.Sprint(ticket.ID.Seq, ", written already")
	}
	return fmt.Sprint(ticket.ID.Seq)
}

func (s *scenario) hear() {
	if s.has("departure") {
		s.departures[s.place] = Departure{Rank: 1, Stored: s.number("stored", 0), Held: s.number("held", 0)}
	}
	c := count{seriesKey: seriesKey{Step: s.number("step", 0)}, First: s.number("first", 0), Saves: s.number("saves", 0)}
	s.notes[s.place] = Note{Count: c, Leader: s.l.cfg.Rank != 0, Awaited: s.number("awaited", 0), Asked: s.number("asked", 0)}
	s.l.Hear(s.notes, s.departures)
}

// changeCatalog carries out the commands that stand for a swap, and has the ledger observe it.
func (s *scenario) changeCatalog() (answer string, known bool) {
	term := s.l.term
	switch s.words[0] {
	case "commit":
		row := catalog.Row{ID: s.id()}
		if e := s.l.find(row.ID); e != nil && e.series != nil {
			row.Step = e.series.Step
		}
		s.must(s.cat.Commit(term, row, nil))
	case "abandon":
		s.must(s.cat.SkipSaves(term, s.l.SkipFor(Loss{From: s.id().Seq, Through: s.number("to", s.id().Seq), Why: fault.ToRemote(errDropped)})))
	case "refuse":
		s.must(s.cat.Refuse(term, catalog.Skip{Through: s.id(), Why: fault.ToRemote(fault.ErrRefused)}))
	case "fence":
		s.cat.Begin(catalog.NewLaunch("", 1))
		if s.has("started") {
			s.must(s.cat.Start(s.cat.Term()))
		}
	default:
		return "", false
	}
	s.l.Observe(new(s.cat))
	return "", true
}

// ask answers the questions, which end in a question mark.
func (s *scenario) ask() (answer string, known bool) {
	l := s.l
	switch s.words[0] {
	case "upload?":
		return describeUpload(l.NextUpload()), true
	case "wait?":
		return describeOutcome(l.ForWait(s.id())), true
	case "close?":
		return describeOutcome(l.ForClose()), true
	case "restore?":
		return describeOutcome(l.ForRestore()), true
	case "ranks?":
		return codes(l.CheckRanksMayAnswer(), "may answer"), true
	case "borrow?":
		return fmt.Sprint(l.Base(s.id()) != nil), true
	case "loss?":
		loss, found := l.NextLoss()
		return orNone(found, "%d to %d", loss.From, loss.Through), true
	case "victim?":
		file, found := l.Victim(s.has("latest"))
		return strings.Replace(orNone(found, "file %d", file.Seq), "file 0", "latest", 1), true
	case "confirm?":
		c, found := l.Confirm()
		return orNone(found, "%d %t", c.Seq, c.IsLast), true
	case "notes?":
		return describeNotes(l.Agenda(l.cat).Notes), true
	case "departure?":
		return fmt.Sprintf("stored %d held %d", l.Departure().Stored, l.Departure().Held), true
	case "stats?":
		st := l.Stats()
		return fmt.Sprintf("saves %d commits %d skipped %d backlog %d lag %s", st.Saves, st.Commits, st.Skipped, st.Backlog, st.Lag), true
	case "why?":
		return l.Stats().LastLoss, true
	case "deadline?":
		return orNone(!l.Deadline().IsZero(), "in %s", l.Deadline().Sub(l.now)), true
	}
	return "", false
}

// checkDeadline holds Deadline to its promise: until then, time alone changes nothing that a
// loop or a caller may be waiting for.
func (s *scenario) checkDeadline() {
	l := s.l
	answers := func() string {
		head, _ := l.Head()
		victim, _ := l.Victim(false)
		all := []any{describeUpload(l.NextUpload()), head.ID, victim, l.CheckRanksMayAnswer(), describeOutcome(l.ForClose()), describeOutcome(l.ForRestore())}
		for seq := range l.lastSeq() {
			all = append(all, describeOutcome(l.ForWait(l.id(seq+1))))
		}
		return fmt.Sprintln(all...)
	}
	start := l.now
	defer l.SetTime(start)
	for deadline := start; !deadline.IsZero(); l.SetTime(deadline) {
		before, until := answers(), l.now.Add(1000*time.Hour)
		deadline = l.Deadline()
		if !deadline.IsZero() {
			until = deadline.Add(-time.Nanosecond)
		}
		l.SetTime(until)
		if after := answers(); after != before {
			s.t.Errorf("%s: with no deadline in between, the answers went from\n%sto\n%s", s.place, before, after)
		}
	}
}

func orNone(found bool, format string, args ...any) string {
	if !found {
		return "none"
	}
	return fmt.Sprintf(format, args...)
}

func describeUpload(u Upload, found bool) string {
	if u.File != u.ID {
		return fmt.Sprintf("%d from file %d", u.ID.Seq, u.File.Seq)
	}
	return orNone(found, "%d", u.ID.Seq)
}

func describeOutcome(o Outcome, over bool) string {
	if !over {
		return "waiting"
	}
	return codes(o.Err, "ok")
}

// codes names the kinds of an error.
func codes(err error, ifNil string) string {
	if err == nil {
		return ifNil
	}
	return strings.TrimSpace("error " + strings.Trim(fmt.Sprint(fault.ToRemote(err).Codes), "[]"))
}

func describeNotes(notes []Note) string {
	var texts []string
	for _, n := range notes {
		switch c := n.Count; {
		case n.Awaited > 0:
			texts = append(texts, fmt.Sprint("awaited ", n.Awaited))
		case n.Asked > 0:
			texts = append(texts, fmt.Sprint("asked ", n.Asked))
		default:
			texts = append(texts, fmt.Sprintf("step %d first %d saves %d", c.Step, c.First, c.Saves))
		}
	}
	return orNone(texts != nil, "%s", strings.Join(texts, "; "))
}
