package blame_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/blame"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func TestWhatTheLogDidNotSeeIsUncertain(t *testing.T) {
	js := testenv.NewNATS(t).Connect(t)
	w, log := testlog.New(t, js, "default"), &history.Log{Source: history.Stream{JetStream: js, Cluster: "default"}}
	w.Namespace(record.Started, "shop")
	w.Put(record.Snapshot, "shop/configmaps/old", `"data":{"a":"1","b":"1","c":"1","d":"1"}`)
	w.By("alice", w.Put(record.Updated, "shop/configmaps/old", `"data":{"a":"1","b":"2","c":"1","d":"1"}`))
	w.Outage(record.Gap, time.Hour, "configmaps")
	found := w.Record(record.Updated, "shop/configmaps/old", `"data":{"a":"1","b":"2","c":"2","d":"1"}`)
	found.Inferred = true
	w.By("bob", w.Store(found))
	w.Now = w.Now.Add(time.Hour)
	late := w.By("bob", w.Put(record.Updated, "shop/configmaps/old", `"data":{"a":"1","b":"2","c":"2","d":"2"}`))
	w.By("alice", w.Put(record.Created, "shop/configmaps/new", `"data":{"a":"1"}`))
	w.Put(record.Snapshot, "shop/configmaps/new", `"data":{"a":"1"}`)
	w.By("alice", w.Put(record.Created, "shop/secrets/new", `"data":{"a":"hmac-sha256:01:aa","b":"hmac-sha256:01:aa"}`))
	w.By("bob", w.Put(record.Updated, "shop/secrets/new", `"data":{"a":"hmac-sha256:02:bb","b":"hmac-sha256:02:bb"}`))
	w.By("carol", w.Put(record.Updated, "shop/secrets/new", `"data":{"a":"hmac-sha256:02:bb","b":"hmac-sha256:02:cc"}`))
	w.Alive("one")

	for object, want := range map[string]string{
		"configmaps/old": "a: already set when the log begins; b: alice later changes may be missing; " +
			"c: set unseen, at or before this time; d: bob; [gap not-recorded gap]",
		"configmaps/new": "a: alice; []",
		"secrets/new":    "a: alice its digests cannot be compared since; b: carol; [omitted]",
	} {
		kind, name, _ := strings.Cut(object, "/")
		q := history.Query{Namespace: "shop", Kinds: []subjects.Kind{testlog.Kind(kind)}, Name: name}
		report, err := blame.Object(t.Context(), log, q, history.Moment{})
		testenv.Must(t, err)
		var got string
		for _, f := range report.Fields {
			if key, inData := strings.CutPrefix(f.Path, "data."); inData {
				got += key + ": " + strings.TrimSpace(f.Set.User+" "+f.Uncertain) + "; "
			}
		}
		var causes []history.Cause
		for _, warning := range report.Warnings {
			causes = append(causes, warning.Cause)
		}
		if got += fmt.Sprint(causes); got != want {
			t.Errorf("%s:\n got %s\nwant %s", object, got, want)
		}
	}
	if _, err := blame.Object(t.Context(), log, history.Query{Name: "new"}, history.Moment{}); !errors.Is(err, blame.ErrAmbiguous) {
		t.Errorf("two objects of one name: %v", err)
	}

	for _, c := range []struct {
		where string
		since uint64
		want  string
	}{
		{`object.data.a == "1"`, 0, "unseen"},
		{`object.data.b == "2"`, 0, "alice"},
		{`object.data.b == "2"`, late.Sequence, "alice unseen"},
		{`object.data.c == "2"`, 0, "unseen"},
		{`object.data.c == "1"`, 0, "unseen, ended unseen"},
		{`object.data.d == "2"`, late.Sequence + 1, "bob"},
	} {
		where, err := history.ParseExpression(c.where)
		testenv.Must(t, err)
		matches, err := log.Find(t.Context(), history.Query{Name: "old", Where: where, Since: history.Moment{Sequence: c.since}})
		if err != nil || len(matches) != 1 {
			t.Fatalf("%s: %v, %v", c.where, matches, err)
		}
		got := matches[0].Began.User
		if matches[0].BeganUnseen {
			got += " unseen"
		}
		if matches[0].EndedUnseen {
			got += ", ended unseen" + matches[0].Ended.User
		}
		if strings.TrimSpace(got) != c.want {
			t.Errorf("%s since seq:%d: got %q, want %q", c.where, c.since, got, c.want)
		}
	}
}
