package cli

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestSafe(t *testing.T) {
	accountKey := strings.Repeat("Ab+/9", 17) + "Q=="
	for text, want := range map[string]string{
		`größe.层 "a\b" �`:                      `größe.层 "a\b" �`,
		"\x1b]0;title\a\r\n\t\x7f":             `\x1b]0;title\a\r\n\t\x7f`,
		"\u009b\u202e\u200b\xff":               `\u009b\u202e\u200b\xff`,
		"https://h/c?sv=1&SIG=a%2Bb%3D&sp=r":   "https://h/c?sv=1&SIG=REDACTED&sp=r",
		"https://h/c%3Fsv%3D1%26sig%3Dabc":     "https://h/c%3Fsv%3D1%26sig%3DREDACTED",
		`"AccountName=a;AccountKey=k+/==;"`:    `"AccountName=a;AccountKey=REDACTED;"`,
		"https://me:password@h/c":              "https://me:REDACTED@h/c",
		`unknown command "` + accountKey + `"`: `unknown command "REDACTED"`,
		"abfss://ckpt@account.example/run":     "abfss://ckpt@account.example/run",
		"http://127.0.0.1:1/a/c/run@2":         "http://127.0.0.1:1/a/c/run@2",
	} {
		if got := safe(text); got != want {
			t.Errorf("safe(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestSafeJSONKeepsTheValue(t *testing.T) {
	const want = "层\x7f\u009b\u202e\U000e0001"
	doc, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	escaped, got := safeJSON(string(doc)), ""
	if err := json.Unmarshal([]byte(escaped), &got); err != nil || got != want || safe(escaped) != escaped {
		t.Errorf("%q reads back as %q, %v", escaped, got, err)
	}
}
