package history_test

import (
	"slices"
	"testing"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func where(t testing.TB, text string) *history.Expression {
	t.Helper()
	expression, err := history.ParseExpression(text)
	testenv.Must(t, err)
	return expression
}

func TestPatterns(t *testing.T) {
	names := []string{"alice", "bob", "system:node/a", "CN=eve,O=ops", `CORP\dan`, "ci[bot]"}
	for text, want := range map[string][]string{
		"":                   names,
		" alice , bob,":      {"alice", "bob"},
		"system:*":           {"system:node/a"},
		"!system:*,!C*":      {"alice", "bob", "ci[bot]"},
		"[ab]*,!?ob":         {"alice"},
		"CN=eve,O=ops":       {"CN=eve,O=ops"},
		`bob,CN=eve\,O=*`:    {"bob", "CN=eve,O=ops"},
		`CORP\dan,ci[bot],x`: {`CORP\dan`, "ci[bot]"},
	} {
		patterns, err := history.ParsePatterns(text)
		got := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !patterns.Match(name) })
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"web-[", ",", "!"} {
		if _, err := history.ParsePatterns(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestSelectionOfChanges(t *testing.T) {
	f := newFixture(t)
	const a, b, newB = `{"name":"a","image":"a:1"}`, `{"name":"b","image":"b:1"}`, `{"name":"b","image":"b:2"}`
	put := func(change record.Type, containers, more string) record.Record {
		return f.Put(change, "shop/pods/web", `"spec":{"containers":[`+containers+`]},`+more)
	}
	created := put(record.Created, a+","+b, `"status":{"phase":"Running"}`)
	reordered := put(record.Updated, b+","+a, `"status":{"phase":"Running"}`)
	upgraded := put(record.Updated, newB+","+a, `"status":{"phase":"Running"}`)
	failed := put(record.Updated, newB+","+a, `"status":{"phase":"Failed"}`)
	labelled := put(record.Updated, newB+","+a, `"status":{"phase":"Failed"},"metadata":{"labels":{"a.b/c":"d"}}`)
	deleted := put(record.Deleted, newB+","+a, `"status":{"phase":"Failed"}`)
	// Without a key, equal digests may hide a change.
	secret := f.Put(record.Created, "shop/secrets/db", `"data":{"password":"redacted:"}`)
	rotated := f.Put(record.Updated, "shop/secrets/db", `"data":{"password":"redacted:"}`)

	for path, want := range map[string][]record.Record{
		"spec":                       {created, reordered, upgraded, deleted},
		"spec.containers[*].image":   {created, upgraded, deleted},
		"{.spec.containers.image}":   {created, upgraded, deleted},
		"spec.containers[a].image":   {created, deleted},
		"metadata":                   {created, labelled, deleted, secret},
		"metadata.labels.a.b/c":      {labelled, deleted},
		`metadata.labels["a.b/c"]`:   {labelled, deleted},
		"data.password":              {secret, rotated},
		"spec.containers[b].imagine": nil,
		"subjects[system:masters]":   nil,
	} {
		field, err := history.ParseFieldPath(path)
		testenv.Must(t, err)
		q := history.Query{Fields: []history.FieldPath{field}}
		wantRecords(t, path, f.replay(t, q), want...)
		if missing := q.MissingFields(); (len(missing) > 0) != (want == nil) {
			t.Errorf("%s: missing fields %q", path, missing)
		}
	}
	wantRecords(t, "not status", f.replay(t, history.Query{IgnoreStatus: true}),
		created, reordered, upgraded, labelled, deleted, secret, rotated)

	running := history.Query{Where: where(t, `object.status.phase == "Running"`), IgnoreStatus: true, WithLeaving: true}
	got := f.replay(t, running)
	wantRecords(t, "leaving", got, created, reordered, upgraded, failed)
	if left := slices.IndexFunc(got, func(e history.Entry) bool { return e.Left }); left != 3 {
		t.Errorf("entry %d is the first that left", left)
	}
}
