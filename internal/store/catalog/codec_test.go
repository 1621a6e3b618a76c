package catalog

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
)

func sealed(body string) []byte {
	return fmt.Appendf(nil, `{"checksum":"%x","body":%s}`, format.Checksum([]byte(body)), body)
}

func sampleBody(tb testing.TB) string {
	var c Catalog
	c.Begin(ToolLaunch(""))
	first := format.ID{Generation: 1, Seq: 1}
	err := errors.Join(c.Commit(c.Term(), Row{ID: first, World: 2}, nil), c.Commit(c.Term(), Row{
		ID: format.ID{Generation: 1, Seq: 2}, World: 2, Metrics: map[string]Metric{"a": Metric(math.NaN()), "b": Metric(math.Inf(-1)), "c": 0.1},
		Borrows: []Borrow{{Save: first, Ranks: format.RanksOf([]int{0, 1}), Bytes: 9}},
	}, []format.ID{first}))
	data, encodeErr := c.encode()
	if err := errors.Join(err, encodeErr); err != nil {
		tb.Fatal(err)
	}
	_, body, _ := strings.Cut(string(data), `"body":`)
	return strings.TrimSuffix(body, "}\n")
}

func TestMetricsNeedNotBeFinite(t *testing.T) {
	c, err := decode(sealed(sampleBody(t)))
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(c.Rows[1].Metrics); got != "map[a:NaN b:-Inf c:0.1]" {
		t.Error(got)
	}
}

func TestCatalogsThatAreRefused(t *testing.T) {
	body := sampleBody(t)
	for changed, want := range map[string]error{
		strings.Replace(body, `"format":1`, `"format":2`, 1):         fault.ErrNewerFormat,
		`{"floor":"another spelling","format":2}`:                    fault.ErrNewerFormat,
		strings.Replace(body, `"floor":"1-2"`, `"floor":"1-1"`, 1):   fault.ErrLostCatalog,
		strings.Replace(body, `"id":"1-1"`, `"id":"1-2"`, 1):         fault.ErrLostCatalog,
		strings.Replace(body, `"save":"1-1"`, `"save":"../1-1"`, 1):  fault.ErrLostCatalog,
		strings.Replace(body, `"world":1`, `"world":99999999999`, 1): fault.ErrLostCatalog,
		strings.Replace(body, `"ranks":"0-1",`, ``, 1):               fault.ErrLostCatalog,
		`{}`: fault.ErrLostCatalog,
	} {
		if _, err := decode(sealed(changed)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", changed, err, want)
		}
	}
}

func FuzzCatalog(f *testing.F) {
	f.Add(sampleBody(f))
	f.Add(laterBody)
	f.Fuzz(func(t *testing.T, body string) {
		c, err := decode(sealed(body))
		if err != nil {
			return
		}
		if row := c.Latest(); row != nil && !c.Needs()[row.ID].Listed {
			t.Fatal("the latest checkpoint is garbage")
		}
		if data, err := c.encode(); err == nil {
			if _, err := decode(data); err != nil {
				t.Fatalf("it does not survive encoding: %v", err)
			}
		}
	})
}
