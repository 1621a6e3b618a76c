package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/data/measure"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

type valueJSON struct {
	Name   string          `json:"name"`
	Rank   *int            `json:"rank"`
	Kind   shard.Kind      `json:"kind"`
	Value  json.RawMessage `json:"value"`  // null unless it is a JSON value or a number
	Base64 []byte          `json:"base64"` // null if it is
}

func (a *app) cat() *cobra.Command {
	var which selection
	var rank *int
	cmd := a.command(&cobra.Command{
		Use:   "cat STORE NAME",
		Short: "Print a JSON or binary value, a number, or a side file",
		Long: `Print one value of a checkpoint, by default the latest. NAME is as cairn inspect
lists it, or is the path of a side file. A pipe or a file gets the exact bytes,
verified. A terminal gets them escaped. A tensor with no dimensions, such as a
cursor, is printed as a number.`,
		Example: `  cairn cat az://ckpt/llama config | jq .lr
  cairn cat az://ckpt/llama loader --rank 3 --step 1000 >loader.bin
  cairn cat az://ckpt/base config.json`,
		ValidArgsFunction: a.completeSecond(offerValues),
	}, func(ctx context.Context, args []string) error {
		s, err := a.openSnapshot(ctx, args[0], which.Selector, checkpoint.RunOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		defer a.closeSnapshot(s)
		e, err := findValue(s, args[1], rank)
		if err != nil {
			return err
		}
		if e.Kind == shard.KindTensor {
			return a.printNumber(ctx, s, e)
		}
		v := shard.Stream(nil, func(r io.Reader) error { return a.printValue(e, r) })
		v.Owner = e.Owner
		return s.Load(ctx, shard.State{e.Name: v})
	})
	which.addFlags(a, cmd)
	cmd.Flags().Var(once(&rank, "N", optional(parseNumber[int])), "rank", "whose value, if each rank has its own")
	return cmd
}

// findValue returns the entry that a name and a rank mean. A value that all ranks share is any rank's.
func findValue(s *checkpoint.Snapshot, name string, rank *int) (shard.Entry, error) {
	found := entriesWhere(s, func(e shard.Entry) bool { return e.Name == name })
	if len(found) == 0 {
		found = entriesWhere(s, func(e shard.Entry) bool { return format.IsSideFile(&e) && e.Attrs[format.SideFileAttr] == name })
	}
	switch {
	case len(found) == 0:
		return shard.Entry{}, fmt.Errorf("%w %q in %s; `cairn inspect STORE` lists the names", errNoValue, name, named(s.Checkpoint()))
	case found[0].Kind == shard.KindTensor && len(found[0].Shape) > 0:
		return shard.Entry{}, fmt.Errorf("%q is a tensor; `cairn inspect --stats` shows its range, and `cairn export` writes it to a file", name)
	case rank == nil && len(found) > 1:
		return shard.Entry{}, usagef("%s have their own %q; choose one with --rank", count(len(found), "rank"), name)
	}
	for _, e := range found {
		if owner, own := e.Owner.Rank(); rank == nil || !own || owner == *rank {
			return e, nil
		}
	}
	return shard.Entry{}, fmt.Errorf("%w %q of rank %d in %s", errNoValue, name, *rank, named(s.Checkpoint()))
}

func entriesWhere(s *checkpoint.Snapshot, match func(shard.Entry) bool) []shard.Entry {
	return slices.DeleteFunc(slices.Clone(s.Entries()), func(e shard.Entry) bool { return !match(e) })
}

func (a *app) printValue(e shard.Entry, r io.Reader) error {
	switch {
	case a.json:
		data, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		doc := valueJSON{Name: e.Name, Rank: rankOrNull(e.Owner), Kind: e.Kind, Base64: data}
		if e.Kind == shard.KindJSON {
			doc.Value, doc.Base64 = data, nil
		}
		return report(a, doc, nil)
	case terminalWidth(a.stdout) > 0:
		return printEscaped(a.stdout, r)
	}
	_, err := io.Copy(a.stdout, r)
	return err
}

// printNumber prints the one element of a tensor, with every digit that it has.
func (a *app) printNumber(ctx context.Context, s *checkpoint.Snapshot, e shard.Entry) error {
	var bits [8]byte // An element is little-endian, so a narrow one is at the start.
	if !measure.HasNumbers(&e) {
		return fmt.Errorf("%q is of the type %s, which cannot be printed; `cairn export` writes it to a file", e.Name, e.DType)
	}
	v := shard.Replicated(shard.Mem(bits[:e.Size]).As(e.DType))
	v.Owner = e.Owner
	if err := s.Load(ctx, shard.State{e.Name: v}); err != nil {
		return err
	}
	var number any = metricJSON(measure.Number(e.DType, bits[:]))
	switch whole := binary.LittleEndian.Uint64(bits[:]); e.DType { // A float64 cannot hold each of these.
	case shard.I64:
		number = int64(whole)
	case shard.U64:
		number = whole
	}
	text, err := json.Marshal(number)
	if err != nil {
		return err
	}
	return report(a, valueJSON{Name: e.Name, Rank: rankOrNull(e.Owner), Kind: e.Kind, Value: text}, func(p *page) { p.line("%s", bytes.Trim(text, `"`)) })
}

// printEscaped copies text to a terminal, with its lines and tabs but no other control character.
func printEscaped(w io.Writer, r io.Reader) error {
	for lines := bufio.NewReader(r); ; {
		line, err := lines.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if line == "" {
			return nil
		}
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if _, err := fmt.Fprintln(w, strings.Join(convertAll(fields, safe), "\t")); err != nil {
			return err
		}
	}
}
