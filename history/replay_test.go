package history_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func TestReplaySelects(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	started := f.Namespace(record.Started, "shop")
	created := f.Put(record.Created, "shop/configmaps/a", `"metadata":{"labels":{"app":"web"}}`)
	deployment := f.Put(record.Created, "shop/deployments.apps/a", "")
	other := f.Put(record.Created, "bank/configmaps/a", "")
	f.Outage(record.Gap, time.Minute, "secrets")
	unlabelled := f.Put(record.Updated, "shop/configmaps/a", "")
	deleted := f.Put(record.Deleted, "shop/configmaps/a", "")
	// Stored last, but seen early.
	f.Now = created.Time
	late := f.Put(record.Created, "shop/secrets/late", "")
	web := func(labels map[string]string) bool { return labels["app"] == "web" }

	for name, c := range map[string]struct {
		query history.Query
		want  []record.Record
	}{
		"everything":      {history.Query{}, []record.Record{started, created, deployment, other, unlabelled, deleted, late}},
		"namespace":       {history.Query{Namespace: "bank"}, []record.Record{other}},
		"two kinds":       {history.Query{Kinds: kinds("secrets", "deployments.apps")}, []record.Record{deployment, late}},
		"name":            {history.Query{Namespace: "shop", Kinds: kinds("configmaps"), Name: "a"}, []record.Record{created, unlabelled, deleted}},
		"type":            {history.Query{Types: []record.Type{record.Deleted}}, []record.Record{deleted}},
		"sequences":       {history.Query{Since: seq(deployment), Until: seq(unlabelled)}, []record.Record{deployment, other, unlabelled}},
		"times":           {history.Query{Since: history.Moment{Time: created.Time}, Until: history.Moment{Time: deployment.Time}}, []record.Record{created, deployment, late}},
		"future":          {history.Query{Since: history.Moment{Time: time.Now().Add(48 * time.Hour)}}, nil},
		"labels":          {history.Query{Labels: web}, []record.Record{created}},
		"leaving a label": {history.Query{Labels: web, WithBefore: true}, []record.Record{created, unlabelled}},
		"user":            {history.Query{User: "nobody"}, nil},
	} {
		wantRecords(t, name, f.replay(t, c.query), c.want...)
	}
	for range f.log.Replay(t.Context(), history.Query{}) {
		break
	}
	f.wantNoConsumers(t)
}

func TestBeforeComesFromOutsideTheWindowButNotFromAnotherObject(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first := f.Put(record.Created, "shop/configmaps/a", `"data":{"v":"1"}`)
	second := f.Put(record.Updated, "shop/configmaps/a", `"data":{"v":"2"}`)
	third := f.Put(record.Deleted, "shop/configmaps/a", `"data":{"v":"2"}`)
	reborn := f.Record(record.Snapshot, "shop/configmaps/a", "")
	reborn.UID = "another"
	f.Store(reborn)
	entries := f.replay(t, history.Query{Since: seq(second), WithBefore: true})
	for i, want := range [][]byte{first.Data, second.Data, nil} {
		if !bytes.Equal(entries[i].Before, want) {
			t.Errorf("record %d of %d has before %s, want %s", entries[i].Sequence, third.Sequence+1, entries[i].Before, want)
		}
	}
}

func TestOddNamesHaveTheirOwnHistories(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	written := map[string]record.Record{}
	for _, name := range []string{"a.b", "a_b", "a:b", "a..b", "*", ">", "a b", "ü", strings.Repeat("x", 5000), strings.Repeat("x", 9000)} {
		written[name] = f.Put(record.Created, "shop/roles.rbac.authorization.k8s.io/"+name, "")
	}
	for name, r := range written {
		wantRecords(t, "history", f.replay(t, history.Query{Name: name}), r)
		wantRecords(t, "state", f.state(t, history.Query{Name: name}, history.Moment{}), r)
	}
}

func TestOversizedManifestsAreWholeOrReported(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var warnings []history.Warning
	f.log.Warn = func(w history.Warning) { warnings = append(warnings, w) }
	big := func(fill string) string { return `"data":{"v":"` + strings.Repeat(fill, 1_400_000) + `"}` }
	first := f.StoreInPieces(f.Record(record.Created, "shop/configmaps/big", big("a")), 900_000)
	second := f.StoreInPieces(f.Record(record.Updated, "shop/configmaps/big", big("b")), 900_000)
	f.Foreign(f.Log.Blob("shop", second.ID, 0), nil)

	wantRecords(t, "history", f.replay(t, history.Query{}), first, second)
	wantRecords(t, "state", f.state(t, history.Query{}, seq(first)), first)
	if entries := f.replay(t, history.Query{Since: seq(second), WithBefore: true}); !bytes.Equal(entries[0].Before, first.Data) {
		t.Error("the manifest before is not whole")
	}

	f.Note(f.Log.Blob("shop", first.ID, 1), record.Blob, "something else")
	entries := f.replay(t, history.Query{})
	if entries[0].Omitted == "" || len(entries[0].Data) > 200 || !bytes.Equal(entries[1].Data, second.Data) {
		t.Errorf("a wrong piece must cost only its own manifest; omitted: %q", entries[0].Omitted)
	}
	if !strings.Contains(fmt.Sprint(warnings), "SHA-256") {
		t.Errorf("warnings: %v", warnings)
	}
}

func TestForeignMessagesAreSkippedAndNewerFormatsNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var warnings []history.Warning
	f.log.Warn = func(w history.Warning) { warnings = append(warnings, w) }
	real := f.Put(record.Created, "shop/configmaps/a", "")
	f.Foreign(real.Subject, nil)
	wantRecords(t, "history", f.replay(t, history.Query{}), real)
	wantRecords(t, "state", f.state(t, history.Query{}, history.Moment{}), real)
	if len(warnings) != 2 || warnings[0].Cause != history.Skipped {
		t.Errorf("want a report from each read, got %v", warnings)
	}

	f.Foreign(real.Subject, nats.Header{"ce-type": {"io.decklog.v2.updated"}, "ce-id": {"1"}})
	_, replayErr := history.Collect(f.log.Replay(t.Context(), history.Query{}))
	_, stateErr := f.log.State(t.Context(), history.Query{}, history.Moment{})
	if !errors.Is(replayErr, record.ErrNewerFormat) || !errors.Is(stateErr, record.ErrNewerFormat) {
		t.Errorf("got %v and %v", replayErr, stateErr)
	}
}

func TestOpenNamesAMissingLog(t *testing.T) {
	t.Parallel()
	_, err := history.Open(t.Context(), testenv.NewNATS(t).Connect(t), "prod")
	if !errors.Is(err, history.ErrNoLog) || !strings.Contains(err.Error(), "DECKLOG_LOG_prod") {
		t.Errorf("got %v", err)
	}
}

func TestReadsOutlastARestartOfNATS(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// More than one pull holds, so that the restart interrupts the read.
	var want []record.Record
	for i := range 20 {
		want = append(want, f.Put(record.Created, fmt.Sprint("shop/configmaps/c", i), `"data":{"v":"`+strings.Repeat("x", 400_000)+`"}`))
	}
	var got []history.Entry
	for entry, err := range f.log.Replay(t.Context(), history.Query{}) {
		testenv.Must(t, err)
		if got = append(got, entry); len(got) == 1 {
			f.restart(t, f.server.Kill)
		}
	}
	wantRecords(t, "replay", got, want...)

	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	got, want = nil, want[len(want)-1:]
	for entry, err := range f.log.Follow(ctx, history.Query{Since: seq(want[0])}) {
		if errors.Is(err, context.Canceled) {
			break
		}
		testenv.Must(t, err)
		switch got = append(got, entry); len(got) {
		case 1:
			f.restart(t, f.server.Kill)
			fallthrough
		case 2:
			want = append(want, f.Put(record.Updated, "shop/configmaps/c0", ""))
		default:
			cancel()
		}
	}
	wantRecords(t, "follow", got, want...)
	f.wantNoConsumers(t)
}
