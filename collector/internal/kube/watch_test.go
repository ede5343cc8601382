package kube

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/core/manifest"
)

// choppyReader returns a random share of what is asked for.
type choppyReader struct {
	io.Reader
	random *rand.Rand
}

func (r choppyReader) Read(p []byte) (int, error) {
	if r.random.IntN(2) == 0 {
		p = p[:1+r.random.IntN(len(p))]
	}
	return r.Reader.Read(p)
}

func TestFramesSurviveAnyChunking(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var want, got []string
		for i := range random.IntN(20) {
			want = append(want, strings.Repeat(string(rune('a'+i)), 1+random.IntN(1<<random.IntN(18))))
		}
		text, wantErr := strings.Join(want, "\n")+"\n\n", error(nil)
		if seed%2 == 1 {
			text, wantErr = text+"cut off", io.ErrUnexpectedEOF
		}
		err := readFrames(choppyReader{strings.NewReader(text), random}, func(frame []byte) error {
			got = append(got, string(frame))
			return nil
		})
		if !errors.Is(err, wantErr) || !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %d frames of %d, and %v", seed, len(got), len(want), err)
		}
	}
}

func TestAnEndlessFrameIsRefused(t *testing.T) {
	err := readFrames(strings.NewReader(strings.Repeat("x", manifest.MaxSize+1)), func([]byte) error { return nil })
	if !errors.Is(err, manifest.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
