package index_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// readShop reads all of shop, and calls interrupt after the first record.
func (f *fixture) readShop(source history.Source, interrupt func()) (sequences []uint64, err error) {
	for message, err := range source.Scan(f.t.Context(), history.Scan{Filter: f.Log.Namespace("shop")}) {
		if err != nil {
			return sequences, err
		}
		if sequences = append(sequences, message.Sequence); len(sequences) == 1 {
			interrupt()
		}
	}
	return sequences, nil
}

func TestAnAnswerOutlastsTheIndex(t *testing.T) {
	f := newFixture(t)
	want := f.fill(200)
	f.start()
	f.await()
	got, err := f.readShop(f.source("admin"), f.index.Kill)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestARestoreHalfwayThroughAnAnswerEndsIt(t *testing.T) {
	for name, path := range map[string]string{"records in their place": "shop/pods/new", "only others": "bank/pods/new"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Put(record.Created, "bank/pods/first", "")
			restore := f.backUp()
			f.fill(100)
			f.start()
			f.await()
			_, err := f.readShop(f.source("admin"), func() {
				restore()
				for range 120 {
					f.Put(record.Updated, path, "")
				}
				f.await()
			})
			if !errors.Is(err, history.ErrRolledBack) {
				t.Errorf("the read ended with %v", err)
			}
			if lines := f.index.Stderr(); strings.Count(lines, "building the index again") != 1 {
				t.Errorf("the index logged %s", lines)
			}
		})
	}
}

func TestFollowingGoesOnWhereTheIndexEnds(t *testing.T) {
	f := newFixture(t)
	want := f.fill(50)
	f.start()
	f.await()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	log := &history.Log{Source: f.source("admin")}
	var got []uint64
	for entry, err := range log.Follow(ctx, history.Query{Namespace: "shop", Since: history.Moment{Sequence: 1}}) {
		testenv.Must(t, err)
		switch got = append(got, entry.Sequence); len(got) {
		case 50:
			want = append(want, f.fill(3)...)
		case 53:
			f.index.Stop()
			want = append(want, f.fill(2)...)
		}
		if len(got) == 55 {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestALoginForOneNamespaceLearnsNothingOfOthers(t *testing.T) {
	f := newFixture(t)
	want := f.fill(30)
	private := f.Put(record.Created, "bank/configmaps/private", "")
	f.start()
	f.await()
	shop := f.source("shop")
	shop.ConsumerName = "shop"
	log := &history.Log{Source: shop}
	for _, namespace := range []string{"bank", ""} {
		if entries, err := log.State(t.Context(), history.Query{Namespace: namespace}, history.Moment{}); !errors.Is(err, history.ErrDenied) {
			t.Errorf("the namespace %q gave %v, %v", namespace, entries, err)
		}
	}
	// This login cannot make a consumer of shop, so these come from the index, which the refusals have not put it off.
	f.wantShop(shop, want)

	for _, request := range []indexapi.Request{
		{Only: []string{private.Subject}},
		{After: indexapi.Place{Subject: private.Subject, Sequence: private.Sequence}},
	} {
		request.Version, request.Form = indexapi.Version, indexapi.Scan
		if reply, err := testlog.AskIndex(shop.JetStream, f.Log, f.Log.Namespace("shop"), request); reply.Result != indexapi.Invalid {
			t.Errorf("%+v gave %+v, %v", request, reply, err)
		}
	}
}

// The index finds a busy object's last record in another way than a quiet one's, and a long answer has several pages.
func TestAStateHasQuietAndBusyObjects(t *testing.T) {
	f := newFixture(t)
	live := map[string]uint64{}
	put := func(change record.Type, name string) uint64 {
		sequence := f.Put(change, "shop/pods/"+name, "").Sequence
		live[name] = sequence
		if change == record.Deleted {
			delete(live, name)
		}
		return sequence
	}
	states := map[uint64][]uint64{}
	remember := func(sequence uint64) { states[sequence] = slices.Sorted(maps.Values(live)) }
	put(record.Created, "quiet")
	for range 100 {
		put(record.Updated, "busy")
	}
	remember(put(record.Updated, "busy"))
	for i := range 100 {
		put(record.Created, fmt.Sprint("job-", i))
	}
	for i := range 50 {
		sequence := put(record.Deleted, fmt.Sprint("job-", 2*i))
		if i%20 == 0 {
			remember(sequence)
		}
	}
	remember(put(record.Created, "job-0"))
	f.start()
	f.await()
	log := &history.Log{Source: f.source("indexed")}
	for sequence, want := range states {
		entries, err := log.State(t.Context(), history.Query{Namespace: "shop"}, history.Moment{Sequence: sequence})
		testenv.Must(t, err)
		var got []uint64
		for _, entry := range entries {
			got = append(got, entry.Sequence)
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("at %d the state is %v, want %v", sequence, got, want)
		}
	}
}

// A reader can reach a log of the same name as the index's, in another domain or another account.
func TestTheIndexOfAnotherLogIsNotBelieved(t *testing.T) {
	t.Parallel()
	server := testenv.NewNATS(t, "jetstream {domain: hub}", `no_auth_user: a, accounts {
		A {jetstream: enabled, users: [{user: a, password: a}], imports: [{service: {account: B, subject: "$JS.API.>"}, to: "b.>"}]}
		B {jetstream: enabled, users: [{user: b, password: b}], exports: [{service: "$JS.API.>", response_type: stream}]}
	}`)
	f := fixtureOn(t, server)
	js := f.js
	f.fill(3)
	f.start()
	f.await()
	for domain, want := range map[string]indexapi.Result{"hub": indexapi.Answered, "edge": indexapi.Declined} {
		request := indexapi.Request{Version: indexapi.Version, Form: indexapi.Scan, Domain: domain}
		if reply, err := testlog.AskIndex(js, f.Log, f.Log.All(), request); reply.Result != want {
			t.Errorf("a reader of %s got %+v, %v", domain, reply, err)
		}
	}

	theirs := testlog.New(t, f.login("b"), "default").Put(record.Created, "shop/pods/theirs", "")
	imported, err := jetstream.NewWithAPIPrefix(js.Conn(), "b")
	testenv.Must(t, err)
	source := history.Stream{JetStream: imported, Cluster: "default"}
	messages, err := history.Collect(source.Scan(t.Context(), history.Scan{Filter: theirs.Subject}))
	if err != nil || len(messages) != 1 {
		t.Errorf("the other account's log gave %v, %v", messages, err)
	}
}

type notes []string

func (n *notes) Note(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

func TestAReaderIsToldOnceThatALongLogIsSlowWithoutTheIndex(t *testing.T) {
	f := newFixture(t)
	var told notes
	old := f.source("old")
	old.Notes = &told
	f.wantShop(old, f.fill(3))
	if len(told) > 0 {
		t.Errorf("on a short log, the reader was told %q", told)
	}

	// This login is not told where the log starts, so it takes this one for long.
	config := f.Stream.CachedInfo().Config
	config.FirstSeq = 1_000_000
	testenv.Must(t, f.js.DeleteStream(t.Context(), config.Name))
	_, err := f.js.CreateStream(t.Context(), config)
	testenv.Must(t, err)
	want := f.fill(3)
	old.JetStream = f.login("old")
	f.wantShop(old, want)
	f.wantShop(old, want)
	if len(told) != 1 || !strings.Contains(told[0], "may not ask the index") {
		t.Errorf("the reader was told %q", told)
	}

	// A login that may not read a namespace in any way does not lack the index.
	told = nil
	shop := f.source("shop")
	shop.Notes = &told
	_, err = (&history.Log{Source: shop}).State(t.Context(), history.Query{Namespace: "bank"}, history.Moment{})
	if !errors.Is(err, history.ErrDenied) || len(told) > 0 {
		t.Errorf("a forbidden read ended with %v, and the reader was told %q", err, told)
	}
}
