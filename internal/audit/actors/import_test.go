package actors

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/auditlog"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

type imported struct {
	Tally
	skipped []int
	gained  int
	err     error
}

func (b *bench) importLog(cluster, text string) (result imported) {
	ctx := b.t.Context()
	importer, err := NewImporter(ctx, b.js, testLog, ImportOptions{FromCluster: cluster})
	testenv.Must(b.t, err)
	defer importer.Close()
	readErr := importer.Import(ctx, strings.NewReader(text), func(at auditlog.Place, _ error) { result.skipped = append(result.skipped, at.Line) })
	_, finishErr := importer.Finish(ctx)
	result.gained, _, err = importer.Gained(ctx)
	testenv.Must(b.t, err)
	result.Tally, result.err = importer.Tally, errors.Join(readErr, finishErr)
	return result
}

func TestImportKeepsWhatItCanAndAddsNothingTwice(t *testing.T) {
	t.Parallel()
	b, now := newBench(t), time.Now()
	text := strings.Join([]string{
		event("shop", "a", now), `{"auditID":"cut off`, event("other", "x", now), `{"level":"info"}`, event("shop", "a", now), event("shop", "b", now),
	}, "\n")
	got, want := b.importLog("", text), Tally{Events: 4, Added: 2, Known: 1, Unrecorded: 1, Unreadable: 2}
	if got.err != nil || got.Tally != want || !slices.Equal(got.skipped, []int{2, 4}) {
		t.Fatalf("got %+v", got)
	}
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	fmt.Fprintln(writer, text+"\n"+event("shop", "c", now))
	writer.Close()
	if got = b.importLog("", zipped.String()[:zipped.Len()-4]); got.err == nil || got.Added != 1 || got.Known != 3 || b.stored() != "a b c" {
		t.Errorf("from a gzip file that is cut short: %+v, stored %q", got, b.stored())
	}
}

func TestImportTakesOneCluster(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	id := func(group, cluster string) string {
		return "/SUBSCRIPTIONS/1/RESOURCEGROUPS/" + group + "/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/" + cluster
	}
	var text string
	for name, cluster := range map[string]string{"a": id("EU", "PROD"), "b": id("US", "PROD"), "c": id("EU", "PREPROD")} {
		text += fmt.Sprintf(`{"category":"kube-audit","resourceId":%q,"properties":{"log":%q}}`+"\n", cluster, event("shop", name, time.Now()))
	}
	for wanted, choices := range map[string]string{"": "1/eu/preprod, 1/eu/prod, 1/us/prod", "prod": "of 1/eu/prod, 1/us/prod", "dev": "1/us/prod"} {
		if got := b.importLog(wanted, text); got.err == nil || !strings.Contains(got.err.Error(), choices) || b.stored() != "" {
			t.Errorf("for %q: %+v, stored %q", wanted, got, b.stored())
		}
	}
	got := b.importLog("eu/Prod", text+event("shop", "nameless", time.Now()))
	if got.err != nil || got.Tally != (Tally{Events: 1, Added: 1, OtherClusters: 2, Unreadable: 1}) || b.stored() != "a" {
		t.Errorf("got %+v, stored %q", got, b.stored())
	}
	if got := b.importLog(id("us", "prod"), text); got.err != nil || b.stored() != "a b" {
		t.Errorf("got %+v, stored %q", got, b.stored())
	}
}

func TestImportNamesThePeopleBehindARoleAndCountsTheGain(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	writer := testlog.New(t, b.js, string(testLog))
	b.recording("bank", record.RecordingOn, time.Time{})
	write := func(name, user, session string) string {
		change := writer.Put(record.Updated, "bank/configmaps/"+name, "")
		login := fmt.Sprintf(`"username":%q,"extra":{"sessionName":[%q]}`, user, session)
		return strings.Replace(event("bank", name, change.Time), `"username":"alice"`, login, 1) + "\n"
	}
	first := write("a", "admins", "alice@example.com") + write("b", "admins", "bob")
	second := write("c", "admins/carol-example.com", "carol@example.com") + write("d", "system:node:one", "i-123")
	unmatched := event("bank", "never-changed", time.Now())
	for i, text := range []string{first + unmatched, first + second} {
		if got := b.importLog("", text); got.err != nil || got.gained != 2 {
			t.Errorf("import %d: %+v", i, got)
		}
	}
	log := history.Log{Source: history.Stream{JetStream: b.js, Cluster: string(testLog)}}
	for user, want := range map[string]string{
		"!bob,!system:*":    "admins:alice@example.com admins/carol-example.com",
		"*":                 "admins:alice@example.com admins:bob admins/carol-example.com system:node:one",
		"bob":               "admins:bob",
		"admins":            "admins:alice@example.com admins:bob",
		"carol@example.com": "admins/carol-example.com",
	} {
		patterns, err := history.ParsePatterns(user)
		testenv.Must(t, err)
		var users []string
		for entry, err := range log.Replay(t.Context(), history.Query{Namespace: "bank", Users: patterns}) {
			testenv.Must(t, err)
			users = append(users, entry.User)
		}
		if strings.Join(users, " ") != want {
			t.Errorf("--user %q finds %q", user, users)
		}
	}
}
