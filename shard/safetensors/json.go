package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/cairnckpt/cairn/internal/base/limit"
)

const whitespace = " \t\r\n"

// parser reads JSON strictly. Left to itself, encoding/json keeps the last of
// two equal keys, mends broken Unicode and reads null as zero: each would lose
// or change a tensor without an error.
type parser struct{ dec *json.Decoder }

// parseObject reads a text that is one object, and calls member to read the
// value of each key.
func parseObject(text []byte, member func(p parser, key string) error) error {
	if err := checkUnicode(text); err != nil {
		return err
	}
	p := parser{json.NewDecoder(bytes.NewReader(text))}
	err := p.object(func(key string) error { return member(p, key) })
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON after byte %d: %w", p.dec.InputOffset(), err)
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON is truncated")
	case err == nil && len(bytes.TrimLeft(text[p.dec.InputOffset():], whitespace)) > 0:
		return fmt.Errorf("the JSON ends at byte %d, and more text follows", p.dec.InputOffset())
	}
	return err
}

// object reads an object, or a null that stands for an empty one.
func (p parser) object(member func(key string) error) error {
	switch token, err := p.dec.Token(); {
	case err != nil || token == nil:
		return err
	case token != json.Delim('{'):
		return errors.New("it is not a JSON object")
	}
	seen := map[string]bool{}
	for p.dec.More() {
		key, err := p.text()
		switch {
		case err != nil:
			return err
		case seen[key]:
			return fmt.Errorf("duplicate name %.200q", key)
		case len(seen) == limit.Entries:
			return fmt.Errorf("it is over the limit of %d names", limit.Entries)
		}
		seen[key] = true
		if err := member(key); err != nil {
			return fmt.Errorf("%.200q: %w", key, err)
		}
	}
	_, err := p.dec.Token()
	return err
}

func (p parser) text() (string, error) {
	token, err := p.dec.Token()
	s, ok := token.(string)
	if err == nil && !ok {
		err = errors.New("it is not a string")
	}
	return s, err
}

// textMap reads an object of strings.
func (p parser) textMap() (map[string]string, error) {
	m := map[string]string{}
	return m, p.object(func(key string) (err error) {
		m[key], err = p.text()
		return err
	})
}

// counts reads a short array of whole numbers that are not negative. Without an
// error, the result is not nil.
func (p parser) counts(most int) ([]int, error) {
	raw, err := p.raw()
	if err != nil {
		return nil, err
	}
	list, ok := bytes.CutPrefix(raw, []byte("["))
	if !ok {
		return nil, errors.New("it is not an array")
	}
	counts := []int{}
	for field := range bytes.FieldsFuncSeq(list[:len(list)-1], func(r rune) bool { return r == ',' || r <= ' ' }) {
		n, err := strconv.ParseUint(string(field), 10, 63)
		if err != nil {
			return nil, fmt.Errorf("%.40s is not a whole number from 0 to 2^63-1", field)
		}
		if len(counts) == most {
			return nil, fmt.Errorf("it has more than %d numbers", most)
		}
		counts = append(counts, int(n))
	}
	return counts, nil
}

func (p parser) raw() (json.RawMessage, error) {
	var raw json.RawMessage
	err := p.dec.Decode(&raw)
	return raw, err
}

func checkUnicode(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("the text is not valid UTF-8")
	}
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		if r := escapedRune(text[i:]); utf16.IsSurrogate(r) {
			if utf16.DecodeRune(r, escapedRune(text[i+6:])) == unicode.ReplacementChar {
				return fmt.Errorf("%s at byte %d is half of a Unicode character", text[i:i+6], i)
			}
			i += 6
		}
		i++
	}
	return nil
}

// escapedRune decodes the \uXXXX that text starts with, or returns 0.
func escapedRune(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	n, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(n)
}

// appendString appends s, which is valid UTF-8, as a JSON string.
func appendString(dst []byte, s string) []byte {
	buf := bytes.NewBuffer(dst)
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // a string always encodes, and a Buffer takes everything
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}
