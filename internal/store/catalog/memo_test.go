package catalog

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

// remembering returns a memo that has seen a body.
func remembering(t *testing.T, body string) *memo {
	var m memo
	if _, err := m.decode(sealed(body)); err != nil {
		t.Fatal(err)
	}
	return &m
}

func TestAMemoSparesTheRowsThatItKnows(t *testing.T) {
	body := sampleBody(t)
	if _, known := remembering(t, body).decodeRest(append(sealed(body), '\n')); known != 1 {
		t.Errorf("it knew %d rows, want all but the last of 2", known)
	}
}

func TestAMemoDoesNotVouchForAChecksum(t *testing.T) {
	body := sampleBody(t)
	data := bytes.Replace(append(sealed(body), '\n'), []byte(`"bytes":9`), []byte(`"bytes":8`), 1)
	if _, err := remembering(t, body).decode(data); err == nil {
		t.Error("a catalog that fails its checksum was decoded")
	}
}

func FuzzMemo(f *testing.F) {
	body := sampleBody(f)
	_, rows, _ := strings.Cut(body, rowsStart)
	f.Add(body)
	f.Add(laterBody)
	for old, changed := range map[string]string{
		`"id":"1-2"`:    `"id":"1-1"`,
		`"floor":"1-2"`: `"floor":"1-1"`,
		`"step":0`:      `"step":0,"later":1`,
		`"bytes":9`:     `"bytes":9,"later":1`,
		`"format":1`:    `"format":1,"later":{` + rowsStart + rows,
		`"phase"`:       `"policy":{` + rowsStart + rows + `,"phase"`,
	} {
		f.Add(strings.Replace(body, old, changed, 1))
	}
	f.Fuzz(func(t *testing.T, other string) {
		describe := func(m *memo) string {
			c, err := m.decode(append(sealed(other), '\n'))
			if err != nil {
				return err.Error()
			}
			data, err := c.encodeWith(m)
			return fmt.Sprint(string(data), err)
		}
		if got, want := describe(remembering(t, body)), describe(nil); got != want {
			t.Errorf("with a memo:\n%s\nwithout:\n%s", got, want)
		}
	})
}
