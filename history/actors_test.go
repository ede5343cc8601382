package history_test

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// actorLog writes changes and actors of ConfigMaps, whose uids are their names.
type actorLog struct {
	*history.Log
	t  testing.TB
	js jetstream.JetStream
	// bulk waits only for every thousandth acknowledgement.
	bulk    bool
	written int
}

const actorCluster subjects.Log = "who"

func newActorLog(t testing.TB) *actorLog {
	js := testenv.NewNATS(t).Connect(t)
	_, err := streams.OpenLog(t.Context(), js, actorCluster)
	testenv.Must(t, err)
	return &actorLog{Log: &history.Log{Source: history.Stream{JetStream: js, Cluster: string(actorCluster)}}, t: t, js: js}
}

func actorObject(name string) subjects.Object {
	return subjects.Object{Namespace: "shop", Kind: subjects.Kind{Resource: "configmaps"}, Name: name}
}

func (l *actorLog) put(subject string, kind record.Type, at time.Time, body any, edit func(*record.Record)) {
	r, err := record.NewNote(subject, kind, at, body)
	testenv.Must(l.t, err)
	if edit != nil {
		edit(&r)
	}
	msg := &nats.Msg{Subject: subject, Header: r.Header(), Data: r.Data}
	if l.written++; l.bulk && l.written%1000 != 0 {
		err = l.js.Conn().PublishMsg(msg)
	} else {
		_, err = l.js.PublishMsg(l.t.Context(), msg)
	}
	testenv.Must(l.t, err)
}

func (l *actorLog) change(name string, kind record.Type, version int, at time.Time) {
	l.put(actorCluster.Object(actorObject(name)), kind, at, struct{}{}, func(r *record.Record) {
		r.UID, r.ResourceVersion, r.Manager = name, strconv.Itoa(version), "kubectl"
	})
}

func (l *actorLog) actor(name string, at time.Time, actor record.Actor) {
	actor.Source, actor.Began, actor.Ended = record.FromAudit, at, at
	l.put(actorCluster.Actor(actorObject(name)), record.ActorNote, at, actor, nil)
}

func (l *actorLog) authors(q history.Query) string {
	entries, err := history.Collect(l.Replay(l.t.Context(), q))
	testenv.Must(l.t, err)
	var text string
	for _, e := range entries {
		text += fmt.Sprintf("[%s %s]", e.User, e.Attribution)
	}
	return text
}

func TestActorsJoinWhicheverCameFirst(t *testing.T) {
	t.Parallel()
	l, then := newActorLog(t), time.Now().Add(-time.Hour)
	l.actor("a", then, record.Actor{User: "alice", Impersonator: "root", Effect: record.Created, UID: "a", Version: "1"})
	l.change("a", record.Created, 1, then)
	l.change("b", record.Created, 2, then)
	l.change("a", record.Updated, 3, then.Add(time.Minute))
	l.change("b", record.Deleted, 4, then.Add(time.Minute))
	l.actor(subjects.Unnamed, then, record.Actor{User: "bob", Effect: record.Created})
	for _, test := range []struct {
		query history.Query
		want  string
	}{
		{history.Query{}, "[alice exact][bob matched][ manager][ ]"},
		{history.Query{Name: "b"}, "[bob matched][ ]"},
		{history.Query{User: "alice"}, "[alice exact]"},
		{history.Query{User: "root"}, "[alice exact]"},
	} {
		if got := l.authors(test.query); got != test.want {
			t.Errorf("%+v: got %s, want %s", test.query, got, test.want)
		}
	}
}

func TestADeleteIsCreditedFromBeforeTheWindow(t *testing.T) {
	t.Parallel()
	// The changes' times lie ahead, so that the actors were stored long before them.
	l, now := newActorLog(t), time.Now()
	var want string
	for i := range 40 {
		name := strconv.Itoa(i)
		l.actor(name, now, record.Actor{User: name, Effect: record.Deleted})
		l.change(name, record.Updated, 1, now)
		l.change(name, record.Deleted, 2, now.Add(24*time.Hour))
		want += "[" + name + " matched]"
	}
	if got := l.authors(history.Query{Types: []record.Type{record.Deleted}}); got != want {
		t.Errorf("got %s", got)
	}
}

// manifestScans counts how often a source is asked for manifests.
type manifestScans struct {
	history.Source
	count int
}

func (s *manifestScans) Scan(ctx context.Context, scan history.Scan) iter.Seq2[history.Message, error] {
	if !strings.Contains(scan.Filter, "._") {
		s.count++
	}
	return s.Source.Scan(ctx, scan)
}

func TestALogWithoutActorsIsReadOnce(t *testing.T) {
	t.Parallel()
	l := newActorLog(t)
	scans := &manifestScans{Source: l.Source}
	l.Source = scans
	l.change("a", record.Created, 1, time.Now())
	l.change("a", record.Deleted, 2, time.Now())
	if got := l.authors(history.Query{}); got != "[ manager][ ]" || scans.count != 1 {
		t.Errorf("got %s in %d scans", got, scans.count)
	}
}

func TestAChangeSeenLateIsNotGivenToALaterRequest(t *testing.T) {
	t.Parallel()
	l, seen := newActorLog(t), time.Now().Add(-time.Hour)
	kind := actorObject("").Kind
	l.put(actorCluster.Gap(kind), record.Delayed, seen, record.Interval{Kind: kind, From: seen.Add(-2 * time.Minute), To: seen}, nil)
	l.change("a", record.Updated, 1, seen)
	l.actor("a", seen.Add(-time.Minute), record.Actor{User: "alice", Effect: record.Updated})
	if got := l.authors(history.Query{}); got != "[alice matched]" {
		t.Errorf("with one request during the delay: %s", got)
	}
	l.actor("a", seen.Add(-time.Second), record.Actor{User: "bob", Effect: record.Updated})
	if got := l.authors(history.Query{}); got != "[ manager]" {
		t.Errorf("with two: %s", got)
	}
}

func TestLiveReadsWaitOnlyForAnAuditWebhook(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	l := newActorLog(t)
	first := func(name string, wait time.Duration) (history.Entry, error) {
		next, stop := iter.Pull2(l.Follow(ctx, history.Query{Name: name, Since: history.Moment{Sequence: 1}, ActorWait: wait}))
		defer stop()
		entry, err, _ := next()
		return entry, err
	}
	l.change("a", record.Created, 1, time.Now())
	if e, err := first("a", time.Hour); err != nil || e.Attribution != history.ManagerOnly {
		t.Fatalf("with no source: %+v, %v", e, err)
	}

	l.put(actorCluster.Source("audit"), record.SourceNote, time.Now(), record.SourceState{Source: record.FromAudit, Expires: time.Now().Add(time.Hour)}, nil)
	now := time.Now()
	// The webhook has been heard on another object, which says nothing about b.
	l.actor("a", now, record.Actor{User: "alice", Effect: record.Created, UID: "a", Version: "1"})
	l.change("b", record.Created, 2, now)
	handled := make(chan history.Entry, 1)
	go func() {
		query := history.Query{Since: history.Moment{Sequence: 2}, ActorWait: time.Hour}
		_ = l.Subscribe(ctx, history.Subscription{Name: "sink", Query: query}, func(_ context.Context, e history.Entry) error { handled <- e; return nil })
		close(handled)
	}()
	if e, err := first("b", 500*time.Millisecond); err != nil || e.User != "" {
		t.Fatalf("when the wait is over: %+v, %v", e, err)
	}
	l.actor("b", now, record.Actor{User: "bob", Effect: record.Created, UID: "b", Version: "2"})
	if e := <-handled; e.User != "bob" {
		t.Errorf("the subscriber got %+v", e)
	}
}

// BenchmarkJoin replays 20,000 changes of 400 objects with no actors, exact ones, and ones to match by name and time.
func BenchmarkJoin(b *testing.B) {
	for _, want := range []history.Attribution{history.ManagerOnly, history.Exact, history.Matched} {
		b.Run(string(want), func(b *testing.B) {
			l, start := newActorLog(b), time.Now().Add(-time.Hour)
			l.bulk = true
			for i := range 20_000 {
				name, at, actor := strconv.Itoa(i%400), start.Add(time.Duration(i)*50*time.Millisecond), record.Actor{User: "alice", Effect: record.Updated}
				l.change(name, record.Updated, i+1, at)
				if want == history.Exact {
					actor.UID, actor.Version = name, strconv.Itoa(i+1)
				}
				if want != history.ManagerOnly {
					l.actor(name, at, actor)
				}
			}
			for b.Loop() {
				for e, err := range l.Replay(b.Context(), history.Query{Namespace: "shop"}) {
					if err != nil || e.Attribution != want {
						b.Fatal(e.Attribution, err)
					}
				}
			}
		})
	}
}
