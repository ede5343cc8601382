package record_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func awkwardText(rng *rand.Rand) string {
	pieces := []string{"a", "/", "%", "%20", "+", " ", `"`, "\r\nce-type: x", "ü", "\x00", strings.Repeat("long", 300)}
	var text string
	for range 1 + rng.IntN(4) {
		text += pieces[rng.IntN(len(pieces))]
	}
	return text
}

func randomRecord(rng *rand.Rand) record.Record {
	log := subjects.Log("prod")
	object := subjects.Object{Namespace: "shop", Kind: subjects.Kind{Group: "a.b", Resource: "things"}, Name: awkwardText(rng)}
	r := record.Record{
		Subject: log.Object(object), Address: subjects.Address{Log: log, Object: object}, Sequence: rng.Uint64(),
		Type: record.Updated, Time: time.Unix(rng.Int64N(4e9), rng.Int64N(1e9)).UTC(),
		APIVersion: "a.b/v1", Kind: "Thing", UID: awkwardText(rng), ResourceVersion: awkwardText(rng), Manager: awkwardText(rng),
		Position: record.Position{Epoch: rng.Uint64N(3), Version: awkwardText(rng), Rank: rng.Uint64N(9)},
		Previous: rng.Uint64N(3), Inferred: rng.IntN(2) == 0, Data: []byte(`{}`),
	}
	r.ID = record.NewID(r.Subject, r.Position.String())
	if rng.IntN(2) == 0 {
		r.ManifestRef = &record.ManifestRef{ID: r.ID, Pieces: 2, Size: 1 << 21, SHA256: r.ID + r.ID}
	}
	return r
}

func TestRecordsSurviveTheirHeaders(t *testing.T) {
	printable := regexp.MustCompile(`^[!#-~]+$`)
	rng := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		want := randomRecord(rng)
		header := want.Header()
		for name, values := range header {
			if !printable.MatchString(values[0]) {
				t.Fatalf("%s holds %q", name, values[0])
			}
		}
		got, err := record.Decode(want.Subject, want.Sequence, header, want.Data)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
		}
	}
}

func TestDecodeTellsForeignFromNewer(t *testing.T) {
	for _, c := range []struct {
		header, value string
		want          error
	}{
		{"ce-type", "", record.ErrForeign},
		{"ce-type", "com.example.order", record.ErrForeign},
		{"ce-type", "io.decklog.v2.created", record.ErrNewerFormat},
		{"ce-time", "yesterday", record.ErrForeign},
		{"ce-position", "7", record.ErrForeign},
		{"ce-manifestref", "id=1;pieces=-1", record.ErrForeign},
	} {
		r := randomRecord(rand.New(rand.NewPCG(5, 6)))
		header := r.Header()
		header[c.header] = []string{c.value}
		if _, err := record.Decode(r.Subject, 1, header, nil); !errors.Is(err, c.want) {
			t.Errorf("%s: %s gave %v, want %v", c.header, c.value, err, c.want)
		}
	}
}

func TestStreamMetadata(t *testing.T) {
	want := record.StreamMetadata{Format: record.Format, Retention: 48 * time.Hour}
	if got, err := record.DecodeStreamMetadata(want.Encode()); err != nil || got != want || got.MaxAge() != 72*time.Hour {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := record.DecodeStreamMetadata(record.StreamMetadata{Format: record.Format + 1}.Encode()); !errors.Is(err, record.ErrNewerFormat) {
		t.Errorf("a later format gave %v", err)
	}
	if _, err := record.DecodeStreamMetadata(nil); err == nil {
		t.Error("a stream without metadata passed as decklog's")
	}
}
