package history_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func TestAnEntryIsAValidCloudEventOnOneSafeLine(t *testing.T) {
	const odd = "a\"b\x1b\u009b\x7f\u202eü"
	text, err := json.Marshal(odd)
	testenv.Must(t, err)
	entry := history.Entry{User: odd, Record: record.Record{
		Address: subjects.Address{Log: "default", Object: subjects.NamespaceObject("shop")}, Sequence: 42, Type: record.Updated, ID: "id", Time: time.Now(),
		Data: []byte("{\n\"n\": 9007199254740993, \"text\": " + string(text) + "}"),
	}}
	line, err := entry.MarshalJSON()
	testenv.Must(t, err)
	if strings.ContainsFunc(string(line), func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
		t.Errorf("raw control characters in %q", line)
	}
	var parsed event.Event
	testenv.Must(t, json.Unmarshal(line, &parsed))
	testenv.Must(t, parsed.Validate())
	var data struct {
		N    int64
		Text string
	}
	testenv.Must(t, parsed.DataAs(&data))
	if extensions := parsed.Extensions(); extensions["sequence"] != "00000000000000000042" || extensions["user"] != odd || data.N != 9007199254740993 || data.Text != odd {
		t.Errorf("got %s", line)
	}
}
