package sealer_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// threeRanges writes three times four records and a seal. The seals are at 5,
// 10 and 15, and cover 1 to 4, 5 to 9 and 10 to 14.
func threeRanges(t *testing.T, js jetstream.JetStream) *ship {
	s := newShip(t, js)
	for round := range 3 {
		for i := range 4 {
			s.write(record.Updated, []string{"shop", "bank"}[i%2], fmt.Sprint("cm", i), fmt.Sprint("true-", round))
		}
		s.seal()
	}
	return s
}

func TestEachKindOfTamperingIsNamed(t *testing.T) {
	t.Parallel()
	js := testenv.NewNATS(t).Connect(t)
	at := func(sequence int, edit func(*jetstream.RawStreamMsg)) func(messages) messages {
		return func(m messages) messages { edit(m[sequence-1]); return m }
	}
	replace := func(old, new string) func(*jetstream.RawStreamMsg) {
		return func(m *jetstream.RawStreamMsg) { m.Data = bytes.Replace(m.Data, []byte(old), []byte(new), 1) }
	}
	deleteInPlace := func(from, to int) func(messages) messages {
		return func(m messages) messages { clear(m[from-1 : to]); return m }
	}
	for name, c := range map[string]struct {
		edit     func(messages) messages
		kind     evidence.FaultKind
		from, to uint64
	}{
		"body":           {at(7, replace("true", "fake")), evidence.Altered, 5, 9},
		"last of range":  {at(9, replace("true", "fake")), evidence.Altered, 5, 9},
		"time":           {at(2, func(m *jetstream.RawStreamMsg) { m.Header.Set("ce-time", "2020-01-01T00:00:00Z") }), evidence.Altered, 1, 4},
		"added header":   {at(12, func(m *jetstream.RawStreamMsg) { m.Header.Set("ce-manager", "kubectl") }), evidence.Altered, 10, 14},
		"no headers":     {at(12, func(m *jetstream.RawStreamMsg) { m.Header = nil }), evidence.Altered, 10, 14},
		"subject":        {at(6, func(m *jetstream.RawStreamMsg) { m.Subject = strings.Replace(m.Subject, "shop", "attic", 1) }), evidence.Altered, 5, 9},
		"seal":           {at(10, replace(`"count":5`, `"count":4`)), evidence.Altered, 5, 9},
		"newest seal":    {at(15, replace(`"count":5`, `"count":4`)), evidence.Altered, 10, 15},
		"deleted":        {deleteInPlace(7, 8), evidence.Removed, 7, 8},
		"deleted head":   {deleteInPlace(1, 2), evidence.Removed, 1, 2},
		"deleted range":  {deleteInPlace(1, 5), evidence.Removed, 1, 5},
		"deleted seal":   {deleteInPlace(10, 10), evidence.Removed, 5, 9},
		"deleted tail":   {deleteInPlace(13, 15), evidence.Removed, 13, 15},
		"left out":       {func(m messages) messages { return slices.Delete(m, 6, 7) }, evidence.Removed, 5, 9},
		"last left out":  {func(m messages) messages { return slices.Delete(m, 13, 14) }, evidence.Removed, 10, 14},
		"range left out": {func(m messages) messages { return m[5:] }, evidence.Removed, 1, 4},
		"inserted":       {func(m messages) messages { return slices.Insert(m, 6, m[0]) }, evidence.Inserted, 5, 9},
		"inserted late":  {func(m messages) messages { return slices.Insert(m, 12, m[0]) }, evidence.Inserted, 10, 14},
		"repeated seal":  {func(m messages) messages { return append(m, m[4]) }, evidence.Inserted, 16, 16},
		"swapped":        {func(m messages) messages { return swap(m, 5, 6) }, evidence.Reordered, 5, 9},
		"swapped afar":   {func(m messages) messages { return swap(m, 1, 11) }, evidence.Reordered, 1, 4},
		"all seals": {func(m messages) messages {
			return slices.DeleteFunc(m, func(m *jetstream.RawStreamMsg) bool { return strings.Contains(m.Subject, "_seal") })
		}, evidence.Unproven, 1, 12},
	} {
		t.Run(name, func(t *testing.T) {
			s := threeRanges(t, js)
			s.rewrite(c.edit)
			wantFault(t, s.verify(s.trust()), c.kind, c.from, c.to)
		})
	}
	t.Run("a faithful copy is no tampering", func(t *testing.T) {
		s := threeRanges(t, js)
		s.rewrite(func(m messages) messages { return m })
		if report := s.mustVerify(); report.Verified != 14 || report.Seals != 3 || report.Unsealed != 0 {
			t.Fatalf("%+v", report)
		}
	})
	t.Run("sealed anew with another key", func(t *testing.T) {
		s := threeRanges(t, js)
		honest := s.trust()
		s.rewrite(func(m messages) messages { return at(7, replace("true", "fake"))(m[:9]) })
		s.key = keys.Generate()
		s.seal()
		wantFault(t, s.verify(honest), evidence.Unproven, 5, 9)
	})
	t.Run("deleted before it was sealed", func(t *testing.T) {
		s := threeRanges(t, js)
		s.rewrite(func(m messages) messages { return deleteInPlace(12, 12)(m[:14]) })
		s.seal()
		wantFault(t, s.verify(s.trust()), evidence.Removed, 10, 14)
	})
}

func TestAKeptSealShowsACutTail(t *testing.T) {
	t.Parallel()
	s := threeRanges(t, testenv.NewNATS(t).Connect(t))
	trust := s.trust()
	testenv.Must(t, trust.Anchor.UnmarshalText([]byte(s.mustVerify().Newest.String())))
	s.write(record.Updated, "shop", "later", "")
	s.seal()
	if report := s.verify(trust); !report.Intact {
		t.Fatalf("a log that has only grown: %v", report.Faults)
	}

	s.rewrite(func(m messages) messages { return m[:12] })
	if report := s.mustVerify(); report.Unsealed != 2 {
		t.Fatalf("want 2 unsealed, got %+v", report)
	}
	wantFault(t, s.verify(trust), evidence.Removed, 10, 12)

	// An honest collector seals whatever it finds, so only the kept seal tells.
	s.seal()
	s.mustVerify()
	wantFault(t, s.verify(trust), evidence.Removed, 13, 13)
}

func TestRemovalCannotPassForExpiry(t *testing.T) {
	t.Parallel()
	js := testenv.NewNATS(t).Connect(t)
	t.Run("younger than the retention", func(t *testing.T) {
		s := threeRanges(t, js)
		s.retain(time.Hour)
		s.seal()
		s.rewrite(func(m messages) messages { clear(m[:7]); return m })
		wantFault(t, s.verify(s.trust()), evidence.Removed, 1, 7)
	})
	t.Run("a limit lowered for a moment", func(t *testing.T) {
		s := threeRanges(t, js)
		usual := s.info().Config
		lowered := usual
		lowered.MaxMsgs, lowered.Discard = 8, jetstream.DiscardOld
		for _, config := range []jetstream.StreamConfig{lowered, usual} {
			_, err := js.UpdateStream(t.Context(), config)
			testenv.Must(t, err)
		}
		wantFault(t, s.verify(s.trust()), evidence.Removed, 1, 7)
	})
	t.Run("a retention that no seal states", func(t *testing.T) {
		s := threeRanges(t, js)
		s.rewrite(func(m messages) messages { clear(m[:7]); return m })
		s.retain(time.Hour)
		wantFault(t, s.verify(s.trust()), evidence.Removed, 1, 7)
	})
	t.Run("a new chain on what is left", func(t *testing.T) {
		s := threeRanges(t, js)
		s.rewrite(func(m messages) messages { clear(m[:10]); return m[:14] })
		s.seal()
		wantFault(t, s.verify(s.trust()), evidence.Removed, 1, 10)
	})
}
