package retention_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/retention"
)

func fullPolicy() retention.Policy {
	return parsePolicy(strings.Fields(
		"last=3 every=1000 best-max=acc:2 unscored=5 modified=90min accessed=1s hourly=4 daily=5 weekly=6 max=1.5TiB cool=1h cold-idle=30d"))
}

// Stored policies outlive releases, so this text never changes.
func TestJSON(t *testing.T) {
	for text, want := range map[string]retention.Policy{
		`{}`: {},
		`{"last":3,"every_steps":1000,"best":[{"metric":"acc","n":2,"max":true,"unscored":5}],` +
			`"modified_within_ns":5400000000000,"accessed_within_ns":1000000000,"hourly":4,"daily":5,"weekly":6,` +
			`"max_bytes":1649267441664,"moves":[{"to":"cool","after_ns":3600000000000},{"to":"cold","idle_ns":2592000000000000}]}`: fullPolicy(),
	} {
		if got := string(must(json.Marshal(want))); got != text {
			t.Errorf("encoded as %s\nwant %s", got, text)
		}
		var got retention.Policy
		if err := json.Unmarshal([]byte(text), &got); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s decoded as %v, %v", text, got, err)
		}
	}
}

func TestString(t *testing.T) {
	const want = "keep last 3, every 1000 steps, best 2 by highest acc, modified within 90min, accessed within 1s, " +
		"4 hourly, 5 daily, 6 weekly; at most 1.5 TiB; move to cool after 1h; move to cold when idle for 30d"
	if got := fullPolicy().String(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for n, want := range map[int64]string{0: "", 999: "999 B", 1024: "1 KiB", 500e9: "500 GB", 1100e9: "1100 GB", 1234567: "1234567 B"} {
		got := retention.Policy{MaxBytes: n}.String()
		if got != strings.TrimSuffix("keep everything; at most "+want, "; at most ") {
			t.Errorf("a cap of %d reads %q", n, got)
		}
	}
}

func TestIsZeroAndUsesAccess(t *testing.T) {
	for rule := range strings.FieldsSeq("last=1 every=1 best=a:1 modified=1d accessed=1d hourly=1 daily=1 weekly=1 max=1 cool=1d cool-idle=1d") {
		p := parsePolicy([]string{rule})
		if p.IsZero() || p.UsesAccess() != (rule == "accessed=1d" || rule == "cool-idle=1d") {
			t.Errorf("%s: IsZero %v, UsesAccess %v", rule, p.IsZero(), p.UsesAccess())
		}
	}
	if p := (retention.Policy{Best: []retention.Best{}}); !p.IsZero() || p.UsesAccess() {
		t.Error("a policy without rules is not zero")
	}
}

func TestValidate(t *testing.T) {
	for problem, p := range map[string]retention.Policy{
		"Last is -1":             {Last: -1},
		"EverySteps is -1":       {EverySteps: -1},
		"ModifiedWithin is -1ns": {ModifiedWithin: -1},
		"AccessedWithin is -1ns": {AccessedWithin: -1},
		"Hourly is -1":           {Hourly: -1},
		"Daily is -1":            {Daily: -1},
		"Weekly is -1":           {Weekly: -1},
		"MaxBytes is -1":         {MaxBytes: -1},
		"has no Metric":          {Best: []retention.Best{{N: 1}}},
		"N is 0":                 {Best: []retention.Best{{Metric: "loss"}}},
		`To is "hot"`:            {Moves: []retention.Move{{To: retention.Hot, After: day}}},
		`To is "Cool"`:           {Moves: []retention.Move{{To: "Cool", After: day}}},
		"After is -1ns":          {Moves: []retention.Move{{To: retention.Cool, After: -1}}},
		"Idle is -1ns":           {Moves: []retention.Move{{To: retention.Cool, Idle: -1}}},
		"never due":              {Moves: []retention.Move{{To: retention.Cool}}},
	} {
		if err := p.Validate(); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("got %v, want %q", err, problem)
		}
	}
}
