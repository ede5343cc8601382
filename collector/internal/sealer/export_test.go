package sealer_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// export returns an export's lines, unzipped.
func (s *ship) export(exporter evidence.Exporter) (evidence.Exported, []string) {
	s.t.Helper()
	exporter.JetStream, exporter.Log = s.js, s.log
	file, err := os.CreateTemp(s.t.TempDir(), "export")
	testenv.Must(s.t, err)
	defer file.Close()
	exported, err := exporter.Export(s.t.Context(), file)
	testenv.Must(s.t, err)
	zipped, err := os.ReadFile(file.Name())
	testenv.Must(s.t, err)
	return exported, strings.Split(strings.TrimSpace(string(unzip(s.t, zipped))), "\n")
}

func unzip(t testing.TB, zipped []byte) []byte {
	unzipped, err := gzip.NewReader(bytes.NewReader(zipped))
	testenv.Must(t, err)
	text, err := io.ReadAll(unzipped)
	testenv.Must(t, err)
	return text
}

// verifyLines takes the care that a forger would, and corrects the count of lines.
func (s *ship) verifyLines(lines []string, trust evidence.Trust) *evidence.Report {
	s.t.Helper()
	lines = lines[:len(lines)-1]
	text := fmt.Sprintf("%s\n{\"line\":\"end\",\"lines\":%d}\n", strings.Join(lines, "\n"), len(lines))
	report, err := evidence.VerifyExport(s.t.Context(), strings.NewReader(text), trust)
	testenv.Must(s.t, err)
	return report
}

func lineOf(t *testing.T, lines []string, sequence uint64) int {
	t.Helper()
	at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, fmt.Sprintf(`"sequence":%d,`, sequence)) })
	if at < 0 {
		t.Fatalf("no line for sequence %d", sequence)
	}
	return at
}

// voyage is a log of two namespaces with changes before, in and after a window.
type voyage struct {
	*ship
	byTime, bySequence                  evidence.Scope
	state, pieces, inside, actor, later uint64
}

func newVoyage(t *testing.T) voyage {
	v := voyage{ship: newShip(t, testenv.NewNATS(t).Connect(t))}
	for _, namespace := range []string{"shop", "bank"} {
		v.publish(v.manifest(record.Started, subjects.NamespaceObject(namespace), ""))
		v.note(v.log.Recording(namespace), record.RecordingNote, record.Recording{Namespace: namespace})
		v.note(v.log.Cursor(configMap("", "").Kind, namespace), record.CursorNote, record.Cursor{Namespace: namespace})
		kind := record.Coverage{Kind: configMap("", "").Kind, Namespace: namespace, KindName: "ConfigMap", ShortNames: []string{"cm"}, State: record.Covered}
		v.note(v.log.Coverage(kind.Kind, namespace), record.CoverageNote, kind)
	}
	v.note(v.log.Identity(), record.IdentityNote, map[string]string{"bank": "uid"})
	v.write(record.Created, "shop", "a", "superseded")
	v.write(record.Created, "shop", "gone", "superseded")
	v.write(record.Created, "bank", "vault", "gold")
	v.writeInPieces(record.Created, "shop", "big", "superseded")
	v.seal()
	v.state = v.write(record.Updated, "shop", "a", "at-start")
	v.write(record.Deleted, "shop", "gone", "superseded")
	v.pieces = v.writeInPieces(record.Updated, "shop", "big", "at-start") - 1
	v.seal()

	since := time.Now()
	v.inside = v.write(record.Updated, "shop", "a", "inside <&> \u2028 é")
	v.raw(&nats.Msg{Subject: v.log.Object(configMap("shop", "a")), Header: nats.Header{"ce-type": {"\xff\"odd\\"}}, Data: []byte("\x00foreign")})
	odd := v.manifest(record.Created, configMap("shop", "odd"), "")
	header := odd.Header()
	header["x-note"] = []string{"\xff\"one\\", "two"}
	last := v.raw(&nats.Msg{Subject: odd.Subject, Header: header, Data: []byte("{ \"spaced\":\n\"\xff\" }")})
	v.byTime = evidence.Scope{Namespace: "shop", Since: evidence.Bound{Time: since}, Until: evidence.Bound{Time: time.Now()}}
	v.bySequence = evidence.Scope{Namespace: "shop", Since: evidence.Bound{Sequence: v.inside}, Until: evidence.Bound{Sequence: last}}
	v.writeInPieces(record.Updated, "bank", "vault", "gold")
	v.seal()
	v.actor = v.note(v.log.Actor(configMap("shop", "a")), record.ActorNote, record.Actor{User: "alice"})
	v.note(v.log.Actor(configMap("bank", "vault")), record.ActorNote, record.Actor{User: "mallory"})
	v.write(record.Updated, "shop", "a", "afterwards")
	v.later = v.gap(since)
	v.seal()
	return v
}

func TestAnExportHoldsItsWindowAndNothingElse(t *testing.T) {
	t.Parallel()
	v := newVoyage(t)
	for _, scope := range []evidence.Scope{v.byTime, v.bySequence} {
		exported, lines := v.export(evidence.Exporter{Scope: scope})
		if report := v.verifyLines(lines, v.trust()); !report.Intact || exported.Records != 5 {
			t.Fatalf("%d records, %+v", exported.Records, report)
		}
		var held []byte
		for _, line := range lines {
			var decoded struct{ BodyBase64 []byte }
			testenv.Must(t, json.Unmarshal([]byte(line), &decoded))
			held = append(append(held, line...), decoded.BodyBase64...)
		}
		for text, want := range map[string]int{
			"at-start": 2, "inside <&>": 1, "alice": 1, "the watch expired": 1,
			"superseded": 0, "afterwards": 0, ".bank": 0, `"bank"`: 0, "vault": 0, "gold": 0, "mallory": 0,
		} {
			if got := bytes.Count(held, []byte(text)); got != want {
				t.Errorf("%s: %q is there %d times, want %d", scope, text, got, want)
			}
		}
	}
	_, lines := v.export(evidence.Exporter{})
	if report := v.verifyLines(lines, v.trust()); !report.Intact || !strings.Contains(strings.Join(lines, ""), "mallory") {
		t.Fatalf("all namespaces: %+v", report)
	}
}

func TestTamperingWithAnExportIsCaught(t *testing.T) {
	t.Parallel()
	v := newVoyage(t)
	_, honest := v.export(evidence.Exporter{Scope: v.byTime})
	_, everything := v.export(evidence.Exporter{})
	replace := func(old, new string) func([]string) []string {
		return func(lines []string) []string {
			return strings.Split(strings.Replace(strings.Join(lines, "\n"), old, new, 1), "\n")
		}
	}
	// withhold swaps a message for its true leaf, so that every digest still matches.
	withhold := func(sequence uint64) func([]string) []string {
		return func(lines []string) []string {
			msg, err := v.stream.GetMsg(t.Context(), sequence)
			testenv.Must(t, err)
			leaf := proof.NewLeaf(msg.Subject, sequence, msg.Header, msg.Data)
			lines[lineOf(t, lines, sequence)] = fmt.Sprintf(`{"line":"withheld","sequence":%d,"subject":%q,"type":%q,"time":%q,"content":%q}`,
				sequence, leaf.Subject, leaf.Type, leaf.Time, leaf.Content)
			return lines
		}
	}
	inside := lineOf(t, honest, v.inside)
	secondSeal := 2 + slices.IndexFunc(honest[2:], func(line string) bool { return strings.HasPrefix(line, `{"line":"seal"`) })
	forged := strings.Replace(honest[inside], fmt.Sprintf(`"sequence":%d,`, v.inside), `"sequence":999,`, 1)
	for name, c := range map[string]struct {
		edit func([]string) []string
		kind evidence.FaultKind
	}{
		"a manifest":          {replace("inside", "forged"), evidence.Altered},
		"a user":              {replace("alice", "bob"), evidence.Altered},
		"a seal":              {replace(`"number":2`, `"number":3`), evidence.Altered},
		"the namespace":       {replace(`"namespace":"shop"`, `"namespace":"bank"`), evidence.Inserted},
		"the cluster":         {replace(string(v.log), "other"), evidence.Altered},
		"a wider window":      {replace(`"since":{"time":"20`, `"since":{"time":"19`), evidence.Removed},
		"a line left out":     {func(l []string) []string { return slices.Delete(l, inside, inside+1) }, evidence.Altered},
		"a line twice":        {func(l []string) []string { return slices.Insert(l, inside, l[inside]) }, evidence.Inserted},
		"lines swapped":       {func(l []string) []string { return swap(l, inside, inside+1) }, evidence.Reordered},
		"a line appended":     {func(l []string) []string { return slices.Insert(l, len(l)-1, forged) }, evidence.Unproven},
		"another's line":      {func(l []string) []string { return slices.Insert(l, 5, everything[lineOf(t, everything, 5)]) }, evidence.Inserted},
		"the head left out":   {func(l []string) []string { return slices.Delete(l, 1, secondSeal) }, evidence.Removed},
		"a change withheld":   {withhold(v.inside), evidence.Removed},
		"the state withheld":  {withhold(v.state), evidence.Removed},
		"a piece withheld":    {withhold(v.pieces), evidence.Removed},
		"an actor withheld":   {withhold(v.actor), evidence.Removed},
		"a late gap withheld": {withhold(v.later), evidence.Removed},
		"the head called expired": {func(l []string) []string {
			return replace(`"first":1`, `"first":2`)(slices.Delete(l, 2, secondSeal))
		}, evidence.Removed},
	} {
		if report := v.verifyLines(c.edit(slices.Clone(honest)), v.trust()); report.Intact || report.Faults[0].Kind != c.kind {
			t.Errorf("%s: want %s, got %v", name, c.kind, report.Faults)
		}
	}

	trust := v.trust()
	trust.Anchor = v.mustVerify().Newest
	cut := honest[:lineOf(t, honest, v.actor)]
	if whole, short := v.verifyLines(honest, trust), v.verifyLines(cut, trust); !whole.Intact || short.Intact {
		t.Errorf("with the newest seal kept: the whole file has %v, and one cut at a seal %v", whole.Faults, short.Faults)
	}
	v.key = keys.Generate()
	if report := v.verifyLines(honest, v.trust()); report.Intact || report.Faults[0].Kind != evidence.Unproven {
		t.Errorf("another key: %v", report.Faults)
	}
}

func TestAnExportAndUnsealedRecords(t *testing.T) {
	t.Parallel()
	s := newShip(t, testenv.NewNATS(t).Connect(t))
	shop := evidence.Scope{Namespace: "shop"}
	s.write(record.Created, "shop", "a", "")
	if exported, _ := s.export(evidence.Exporter{Scope: shop}); exported.Records != 1 || exported.Report.Intact || !exported.Report.Consistent() {
		t.Fatalf("a log with no seals: %+v, %+v", exported, exported.Report)
	}
	s.seal()
	s.write(record.Updated, "shop", "a", "")
	s.write(record.Updated, "bank", "a", "")
	if exported, _ := s.export(evidence.Exporter{Scope: shop}); exported.Records != 1 || exported.LeftOut != 1 || !exported.Report.Intact {
		t.Fatalf("with no sealer running: %+v, %+v", exported, exported.Report)
	}
	if exported, _ := s.export(evidence.Exporter{Scope: shop, Unsealed: true}); exported.Records != 2 || exported.Report.Intact || !exported.Report.Consistent() {
		t.Fatalf("asked for: %+v, %+v", exported, exported.Report)
	}
	config := s.config()
	config.Interval = 500 * time.Millisecond
	start(t, config)
	s.awaitSealed(s.write(record.Updated, "shop", "a", ""))
	s.write(record.Updated, "shop", "a", "")
	if exported, _ := s.export(evidence.Exporter{Scope: shop, Patience: testenv.Patience}); exported.Records != 4 || !exported.Report.Intact {
		t.Fatalf("with a sealer running: %+v, %+v", exported, exported.Report)
	}
}

func TestAnExportOfSomeKindsCannotPassForOneOfMore(t *testing.T) {
	t.Parallel()
	v := newVoyage(t)
	role := subjects.Object{Namespace: "shop", Kind: subjects.Kind{Group: "rbac.authorization.k8s.io", Resource: "roles"}, Name: "admin"}
	v.publish(v.manifest(record.Created, role, "rules"))
	v.seal()
	exported, lines := v.export(evidence.Exporter{Scope: evidence.Scope{Namespace: "shop", Kinds: []subjects.Kind{role.Kind}}})
	if report := v.verifyLines(lines, v.trust()); !report.Intact || exported.Records != 2 {
		t.Fatalf("%d records, %+v", exported.Records, report)
	}
	for _, text := range []string{"at-start", "alice", "bodyBase64", `"decklogExport":1`} {
		if strings.Contains(strings.Join(lines, ""), text) {
			t.Errorf("the file holds %s", text)
		}
	}
	lines[0] = strings.Replace(lines[0], `"kinds":[`, `"kinds":[{"group":"","resource":"configmaps"},`, 1)
	if report := v.verifyLines(lines, v.trust()); report.Intact {
		t.Error("the file verifies as if there had been no ConfigMaps")
	}
}
