package evidence

import (
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// smallExport returns an export, unzipped, of one seal over manifests, a gap and an actor.
func smallExport(t testing.TB, manifests int) (string, Trust) {
	key := keys.Generate()
	now, log := time.Now().UTC(), subjects.Log("prod")
	var tally proof.Tally
	var messages []line
	add := func(subject string, kind record.Type) {
		note, err := record.NewNote(subject, kind, now, map[string]int{"n": len(messages)})
		testenv.Must(t, err)
		l := line{Kind: messageLine, Sequence: uint64(len(messages) + 1), Subject: rawText(subject), Headers: note.Header()}
		l.setBody(note.Data)
		tally.Add(l.leaf())
		messages = append(messages, l)
	}
	object := subjects.Object{Namespace: "shop", Kind: subjects.Kind{Resource: "pods"}}
	for i := range manifests {
		object.Name = fmt.Sprint("web", i%7)
		if add(log.Object(object), record.Updated); i == 1 {
			add(log.Gap(object.Kind), record.Gap)
			add(log.Actor(object), record.ActorNote)
		}
	}
	seal, err := proof.Seal{
		Log: log, Number: 1, Time: now, Oldest: now,
		From: 1, To: tally.Count, Count: tally.Count, Parts: tally.Parts(), Key: key.Public(),
	}.Sign(key.Sign)
	testenv.Must(t, err)

	var text bytes.Buffer
	w := exportWriter{out: &text}
	testenv.Must(t, w.put(header{Format: 1, Cluster: log, Scope: Scope{Namespace: "shop"}, Created: now, Ends: now, First: 1}))
	for _, l := range append([]line{{Kind: sealLine, Sequence: tally.Count + 1, Body: seal.Data}}, messages...) {
		testenv.Must(t, w.put(l))
	}
	testenv.Must(t, w.put(line{Kind: endLine, Lines: w.lines}))
	return text.String(), Trust{Keys: []ed25519.PublicKey{key.Public()}}
}

func zip(text string) string {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(w, text) // A buffer takes everything.
	_ = w.Close()
	return zipped.String()
}

func messagesOf(t *testing.T, file string, scan history.Scan) ([]history.Message, error) {
	archive, err := OpenArchive(t.Context(), strings.NewReader(file), false)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	return history.Collect(archive.Scan(t.Context(), scan))
}

func TestExportsAsPeopleHandThemOver(t *testing.T) {
	text, trust := smallExport(t, 3)
	for name, file := range map[string]string{
		"zipped": zip(text), "unzipped": text, "Windows line ends": strings.ReplaceAll(text, "\n", "\r\n"),
		"byte order mark": "\xef\xbb\xbf" + text, "no last newline": strings.TrimSpace(text), "blank lines after": text + "\n\n",
	} {
		if report, err := VerifyExport(t.Context(), strings.NewReader(file), trust); err != nil || !report.Intact || report.Verified != 5 {
			t.Errorf("%s: %+v, %v", name, report, err)
		}
	}
}

func TestDamagedExportsGetAClearError(t *testing.T) {
	text, trust := smallExport(t, 3)
	zipped, lines := zip(text), strings.SplitAfter(text, "\n")
	edit := func(old, new string) string { return strings.Replace(text, old, new, 1) }
	for name, c := range map[string]struct{ file, want string }{
		"empty":              {"", "not a decklog export"},
		"a manifest":         {"apiVersion: v1\nkind: Pod\n", "not a decklog export"},
		"other JSON, zipped": {zip(`{"kind":"List"}`), "not a decklog export"},
		"UTF-16":             {"\xff\xfe{\x00", "UTF-16"},
		"newer":              {`{"decklogExport":2,"cluster":[]}`, "upgrade decklog"},
		"cut in its zip":     {zipped[:len(zipped)/2], "cut short"},
		"cut checksum":       {zipped[:len(zipped)-4], "cut short"},
		"wrong checksum":     {zipped[:len(zipped)-8] + "12345678", "checksum"},
		"cut at a line":      {strings.Join(lines[:4], ""), "line 5: the file is cut short"},
		"two in one":         {zipped + zipped, "more after"},
		"unknown line":       {edit(`"line":"message"`, `"line":"\u001b[2J"`), "line 3"},
		"escape in header":   {edit(`"shop"`, `"\u001b[2J"`), "not a valid header"},
		"wildcard cluster":   {edit(`"prod"`, `">"`), "not a valid header"},
		"two bodies":         {edit(`"body":{"n":0}`, `"body":{"n":0},"bodyBase64":"AA=="`), "line 3"},
		"huge number":        {edit(`"sequence":1,`, `"sequence":1e400,`), "line 3"},
		"deep nesting":       {edit(`{"n":0}`, strings.Repeat("[", 1<<20)), "line 3"},
		"huge headers":       {edit(`"headers":{`, `"headers":{`+strings.Repeat(`"a":[],`, 100_000)), "line 3"},
		"wrong count":        {edit(`"lines":7`, `"lines":8`), "removed or inserted"},
	} {
		_, verifyErr := VerifyExport(t.Context(), strings.NewReader(c.file), trust)
		_, readErr := messagesOf(t, c.file, history.Scan{})
		for _, err := range []error{verifyErr, readErr} {
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\x1b") {
				t.Errorf("%s: want %q, got %q", name, c.want, err)
			}
		}
	}
}

// endless repeats what next returns, and counts what it has given.
type endless struct {
	next    func() string
	pending string
	given   int
}

func (e *endless) Read(into []byte) (int, error) {
	if e.given > 4*maxLine {
		return 0, io.EOF
	}
	if e.pending == "" {
		e.pending = e.next()
	}
	n := copy(into, e.pending)
	e.pending, e.given = e.pending[n:], e.given+n
	return n, nil
}

func TestEndlessExportsAreRefusedEarly(t *testing.T) {
	text, trust := smallExport(t, 3)
	lines := strings.SplitAfter(text, "\n")
	repeat := func(text string) func() string { return func() string { return text } }
	for name, c := range map[string]struct {
		start string
		next  func() string
	}{
		"first line":    {"", repeat(strings.Repeat("a", 1<<16))},
		"later line":    {lines[0], repeat(strings.Repeat(" ", 1<<16))},
		"blank lines":   {lines[0], repeat("\n")},
		"after the end": {text, repeat("\n")},
		"one message":   {lines[0] + lines[1], repeat(lines[2])},
		"one seal":      {lines[0], repeat(lines[1])},
		"false seals":   {lines[0], repeat(`{"line":"seal","sequence":9,"body":{}}` + "\n")},
	} {
		rest := &endless{next: c.next}
		report, err := VerifyExport(t.Context(), io.MultiReader(strings.NewReader(c.start), rest), trust)
		if err == nil && report.Intact || rest.given > 2*maxLine {
			t.Errorf("%s: read %d bytes, and said %+v, %v", name, rest.given, report, err)
		}
	}
}

func TestNoChangedByteChangesAVerifiedMessage(t *testing.T) {
	text, trust := smallExport(t, 3)
	everything := history.Scan{Filter: subjects.Log("prod").All()}
	honest, err := messagesOf(t, text, everything)
	testenv.Must(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		file := []byte([]string{text, zip(text)}[random.IntN(2)])
		at := random.IntN(len(file))
		file[at] ^= 1 << random.IntN(8)
		if report, err := VerifyExport(t.Context(), bytes.NewReader(file), trust); err == nil && report.Intact {
			if got, err := messagesOf(t, string(file), everything); err != nil || !reflect.DeepEqual(got, honest) {
				t.Fatalf("byte %d changed the messages, and the file verifies: %v\n%q", at, err, file)
			}
		}
	}
}

func TestAnArchiveScansLikeAStream(t *testing.T) {
	// Enough for a scan to start in the middle of a spool.
	text, _ := smallExport(t, 1000)
	archive, err := OpenArchive(t.Context(), strings.NewReader(text), false)
	testenv.Must(t, err)
	defer archive.Close()
	for want, scan := range map[string]history.Scan{
		"[2 3 4 5]":                        {Filter: "decklog.log.prod.>", From: 2, To: 5},
		"[1 2 5]":                          {Filter: "decklog.log.prod.*.*.*.*", To: 5},
		"[4]":                              {Filter: "decklog.log.prod._actor.shop.>"},
		"[990 997]":                        {Filter: "decklog.log.prod.shop.core.pods.web0", From: 984},
		"[996 997 998 999 1000 1001 1002]": {Filter: "decklog.log.prod.shop.>", Latest: true},
		"[]":                               {Filter: "decklog.log.prod.shop.core.pods"},
	} {
		var got []uint64
		for message, err := range archive.Scan(t.Context(), scan) {
			testenv.Must(t, err)
			got = append(got, message.Sequence)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%+v: got %v, want %s", scan, got, want)
		}
	}
}
