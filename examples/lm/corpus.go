package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

const alphabet = "_ .abcdefghijklmnopqrstuvwxyz"

// blank is in no text. It stands for a character that dropout has hidden.
const blank = 0

// sample is a character and those before it, as places in the alphabet.
type sample struct {
	before [window]int
	next   int
}

// corpus makes up a text from a small grammar, and cuts n samples from it. Another seed
// gives other sentences of the same language, which is what the evaluator holds out.
func corpus(seed uint64, n int) []sample {
	rng := rand.New(rand.NewPCG(seed, 0))
	oneOf := func(words ...string) string { return words[rng.IntN(len(words))] }
	var text string
	for len(text) < n+window {
		text += fmt.Sprintf("%s %s %s %s the %s. ",
			oneOf("a", "the", "every"),
			oneOf("walker", "shepherd", "raven", "fox", "guide"),
			oneOf("waits", "sleeps", "stacks stones", "loses the path", "looks back"),
			oneOf("beside", "above", "behind", "far from"),
			oneOf("cairn", "ridge", "frozen lake", "old bridge", "summit"))
	}
	samples := make([]sample, n)
	for i := range samples {
		for j := range window {
			samples[i].before[j] = strings.IndexByte(alphabet, text[i+j])
		}
		samples[i].next = strings.IndexByte(alphabet, text[i+window])
	}
	return samples
}
