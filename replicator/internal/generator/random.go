package generator

import (
	"cmp"
	"crypto/rand"
	"math/big"
	"slices"

	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
)

const (
	defaultLength = 32

	digits      = "0123456789"
	lowerCase   = "abcdefghijklmnopqrstuvwxyz"
	upperCase   = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	punctuation = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

// alphabet returns each character once, so that a repeated one is no likelier than the rest.
func alphabet(spec v1alpha1.Random) []rune {
	named := map[v1alpha1.Alphabet]string{
		v1alpha1.Alphanumeric:      digits + lowerCase + upperCase,
		v1alpha1.LowerAlphanumeric: digits + lowerCase,
		v1alpha1.Letters:           lowerCase + upperCase,
		v1alpha1.Digits:            digits,
		v1alpha1.Hex:               digits + "abcdef",
		v1alpha1.URLSafe:           digits + lowerCase + upperCase + "-_",
		v1alpha1.Printable:         digits + lowerCase + upperCase + punctuation,
	}
	characters := []rune(cmp.Or(spec.Characters, named[cmp.Or(spec.Alphabet, v1alpha1.Alphanumeric)]))
	slices.Sort(characters)
	return slices.Compact(characters)
}

func randomValue(spec v1alpha1.Random) []byte {
	characters := alphabet(spec)
	size := big.NewInt(int64(len(characters)))
	value := make([]rune, cmp.Or(spec.Length, defaultLength))
	for i := range value {
		index, _ := rand.Int(rand.Reader, size) // crypto/rand ends the program rather than fail.
		value[i] = characters[index.Int64()]
	}
	return []byte(string(value))
}
