package catalog

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/retention"
)

// laterBody has an unknown field, named "x-" and its place, at every level.
const laterBody = `{"format":1,"x-top":{"n":12345678901234567890123},"run":"11111111-1111-4111-8111-111111111111","generation":1,
"launch":{"token":"21111111-1111-4111-8111-111111111111","world":1,"x-launch":1},"phase":"running","floor":"1-2",
"refusal":{"id":"1-1","reason":"gap","x-refusal":1},
"policy":{"last":1,"x-policy":1,"best":[{"metric":"loss","n":1,"x-best":1}],"moves":[{"to":"cool","after_ns":1,"x-move":1}]},
"rows":[{"id":"1-1","world":1,"x-first":1},
{"id":"1-2","world":1,"Damage":"rot","x-second":1,"borrows":[{"save":"1-1","ranks":"0","x-borrow":1}],
"pins":[{"name":"a"},{"name":"b","x-pin":1}],"tags":[{"name":"b","x-tag":1}]}]}`

func TestUnknownFieldsLastAsLongAsTheirObjects(t *testing.T) {
	first, second := format.ID{Generation: 1, Seq: 1}, format.ID{Generation: 1, Seq: 2}
	all := strings.Fields("top launch refusal policy best move first second borrow pin tag")
	for name, test := range map[string]struct {
		change func(*Catalog)
		gone   string
	}{
		"nothing": {change: func(*Catalog) {}},
		"every object is edited": {change: func(c *Catalog) {
			c.Phase, c.Launch.World, c.Refusal.Reason, c.Rows[0].Step = Closed, 2, "overlap", 7
			row := c.Row(second)
			row.Damage, row.Borrows[0].Bytes, row.Tags[0].Expires = "", 9, time.Now().UTC()
			row.Pins = Marks{{Name: "b", Expires: time.Now().UTC()}, {Name: "c"}}
			slices.Reverse(c.Rows)
		}},
		"a new launch": {func(c *Catalog) { c.Begin(ToolLaunch("")) }, "launch refusal"},
		"a prune":      {func(c *Catalog) { c.unlist(map[format.ID]bool{first: true}) }, "first"},
		"an unpin":     {func(c *Catalog) { c.Rows[1].Pins = c.Rows[1].Pins.Without("b") }, "pin"},
		"a new policy": {func(c *Catalog) { c.SetPolicy(retention.Policy{Last: 1}) }, "policy best move"},
		"no policy":    {func(c *Catalog) { c.SetPolicy(retention.Policy{}) }, "policy best move"},
	} {
		t.Run(name, func(t *testing.T) {
			c, err := decode(sealed(laterBody))
			if err != nil {
				t.Fatal(err)
			}
			test.change(c)
			data, err := c.encode()
			if err != nil {
				t.Fatal(err)
			}
			for _, field := range all {
				want := 1
				if slices.Contains(strings.Fields(test.gone), field) {
					want = 0
				}
				if got := bytes.Count(data, []byte(`"x-`+field+`"`)); got != want {
					t.Errorf("x-%s occurs %d times, want %d: %s", field, got, want, data)
				}
			}
			if !bytes.Contains(data, []byte("12345678901234567890123")) {
				t.Errorf("a number was rounded: %s", data)
			}
			again, err := decode(data)
			if err != nil {
				t.Fatal(err)
			}
			want, _ := c.marshal()
			if got, _ := again.marshal(); !bytes.Equal(got, want) {
				t.Errorf("the known fields are\n%s\nwant\n%s", got, want)
			}
			if same, _ := again.encode(); !bytes.Equal(same, data) {
				t.Errorf("encoding with no change gives\n%s\nwant\n%s", same, data)
			}
		})
	}
}

func TestKnownCatalogsNeedNoMerge(t *testing.T) {
	c, err := decode(sealed(sampleBody(t)))
	if err != nil || c.storedBody != nil {
		t.Fatal(c, err)
	}
}

func BenchmarkRewrite(b *testing.B) {
	var c Catalog
	c.Begin(ToolLaunch(""))
	for seq := range int64(10_000) {
		c.Floor = format.ID{Generation: 1, Seq: seq + 1}
		c.Rows = append(c.Rows, Row{ID: c.Floor, Step: seq, World: 8, Committed: time.Now(), Metrics: map[string]Metric{"loss": 0.5}})
	}
	known, _ := c.marshal()
	for name, body := range map[string]string{"known": string(known), "unknown": `{"x":1,` + string(known[1:])} {
		b.Run(name, func(b *testing.B) {
			data := sealed(body)
			for b.Loop() {
				c, err := decode(data)
				if err != nil {
					b.Fatal(err)
				}
				c.Rows[0].Step++
				if _, err := c.encode(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
