package ui

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/audit/index"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func TestTimelineGivesStoredThenLiveRecordsAndResumes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	web := thing{namespace: "shop", kind: "apps/Deployment", name: "web"}
	pod := thing{namespace: "shop", kind: "Pod", name: "web-1", owner: &web}
	f.start("shop")
	f.write(record.Created, web, "")
	f.write(record.Created, thing{namespace: "bank", kind: "Pod", name: "vault"}, "")
	f.write(record.Created, pod, "")
	f.gap(pod.address().Kind, time.Minute)
	f.stored()

	first := f.follow("shop", "")
	if want := []string{"1 shop", "2 web", "4 web-1"}; !slices.Equal(first.story(), want) {
		t.Fatalf("stored records are %q, want %q", first.story(), want)
	}
	if len(first.Owners) != 1 || first.Owners[0].Object != 2 ||
		*first.Owners[0].Owner != (object{Group: "apps", Kind: "Deployment", Name: "web"}) {
		t.Errorf("owners are %+v", first.Owners)
	}
	if len(first.Gaps) != 1 || first.Gaps[0].Resource != "pods" || first.Gaps[0].To-first.Gaps[0].From != 60_000 {
		t.Errorf("gaps are %+v", first.Gaps)
	}

	pod.owner = nil
	f.write(record.Updated, pod, "")
	f.gap(web.address().Kind, time.Second)
	first.until(func() bool { return len(first.story()) == 4 && len(first.Gaps) == 2 })
	if orphaned := first.Owners[len(first.Owners)-1]; orphaned.Object != 2 || orphaned.Owner != nil {
		t.Errorf("the orphan's owner is %+v", orphaned)
	}
	first.body.Close()

	f.write(record.Stopped, thing{namespace: "shop", kind: "Namespace", name: "shop"}, "")
	f.stored()
	second := f.follow("shop", first.Resume)
	// A record whose author was not settled yet may come again.
	if story := strings.TrimPrefix(strings.Join(second.story(), ","), "6 web-1,"); story != "8 shop" || len(second.Gaps) != 0 || second.Reset {
		t.Errorf("resuming gave %q and gaps %+v", story, second.Gaps)
	}
	if len(second.Switches) != 1 || second.Switches[0].On {
		t.Errorf("switches are %+v", second.Switches)
	}
	second.body.Close()
	f.awaitConsumers(0)
}

func (f *fixture) awaitConsumers(want int) {
	f.t.Helper()
	testenv.Eventually(f.t, func() error {
		stream, err := f.js.Stream(f.t.Context(), testLog.Stream())
		if err == nil && stream.CachedInfo().State.Consumers != want {
			return fmt.Errorf("the log has %d consumers, want %d", stream.CachedInfo().State.Consumers, want)
		}
		return err
	})
}

func TestTimelineShowsAChangeBeforeItsUserIsKnown(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.at = time.Now()
	settings := thing{namespace: "shop", kind: "ConfigMap", name: "settings"}
	f.announceAudit()
	f.start("shop")
	f.stored()
	feed := f.follow("shop", "")
	change := fmt.Sprint(f.write(record.Created, settings, ""), " settings")
	feed.until(func() bool { return slices.Contains(feed.story(), change) })
	f.credit(settings, record.Created, "alice")
	feed.until(func() bool { return slices.Contains(feed.story(), change+" alice") })
}

func TestTimelineSaysWhenNATSIsLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	feed := f.follow("shop", "")
	// A request that is cut off would take its whole time-out.
	f.awaitConsumers(4)
	f.nats.Kill()
	feed.until(func() bool { return feed.Error != "" })
	if _, err := testenv.Get(f.url + "readyz"); err == nil {
		t.Error("the page is ready without NATS")
	}
	_, err := testenv.Get(f.url + "healthz")
	testenv.Must(t, err)
}

func TestOwnerIsTheController(t *testing.T) {
	t.Parallel()
	for references, want := range map[string]string{
		`[{"apiVersion":"v1","kind":"A","name":"a"},{"apiVersion":"x.io/v2","kind":"B","name":"b","controller":true}]`: "&{x.io B b }",
		`[{"apiVersion":"v1","kind":"A","name":"a"},{"apiVersion":"v1","kind":"B","name":"b"}]`:                        "&{ A a }",
		`[]`: "<nil>", `"text"`: "<nil>", `[{`: "<nil>",
	} {
		if got := fmt.Sprint(ownerOf([]byte(references))); got != want {
			t.Errorf("the owner among %s is %s, want %s", references, got, want)
		}
	}
}

func TestEachOpeningShowsTheLogAsItIs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var place string
	expect := func(when string, want ...string) {
		t.Helper()
		f.stored()
		feed := f.follow("shop", "")
		feed.body.Close()
		if place = feed.Resume; !slices.Equal(feed.story(), want) {
			t.Fatalf("%s the timeline is %q, want %q", when, feed.story(), want)
		}
	}
	old, young := thing{namespace: "shop", kind: "Pod", name: "old"}, thing{namespace: "shop", kind: "Pod", name: "young"}
	f.start("shop")
	f.write(record.Created, old, "")
	created := f.at
	expect("at first", "1 shop", "2 old")

	f.at = time.Now()
	f.write(record.Created, young, "")
	expect("after a new record", "1 shop", "2 old", "3 young")

	f.at = created
	f.credit(old, record.Created, "alice")
	expect("after an old audit log is imported", "1 shop", "2 old alice", "3 young")

	f.credit(old, record.Created, "bob")
	expect("after a second user claims the change", "1 shop", "2 old", "3 young")

	stream, err := f.js.Stream(t.Context(), testLog.Stream())
	testenv.Must(t, err)
	config := stream.CachedInfo().Config
	config.MaxMsgs, config.Discard = 4, jetstream.DiscardOld
	_, err = f.js.UpdateStream(t.Context(), config)
	testenv.Must(t, err)
	expect("after a record has gone", "2 old", "3 young")

	testenv.Must(t, f.js.DeleteStream(t.Context(), testLog.Stream()))
	_, err = streams.OpenLog(t.Context(), f.js, testLog)
	testenv.Must(t, err)
	for range 5 {
		f.write(record.Updated, young, "")
	}
	earlier := place
	expect("in a new log", "1 young", "2 young", "3 young", "4 young", "5 young")
	if resumed := f.follow("shop", earlier); !resumed.Reset || len(resumed.story()) != 5 {
		t.Errorf("a page that was open on the old log gets %q, with reset %v", resumed.story(), resumed.Reset)
	}
}

func TestAnOversizedObjectKeepsItsOwner(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	log := testlog.New(t, f.js, string(testLog))
	big := thing{namespace: "shop", kind: "ConfigMap", name: "big", owner: &thing{kind: "Pod", name: "web"}}
	log.StoreInPieces(f.record(record.Created, big, ""), 100)
	feed := f.follow("shop", "")
	log.StoreInPieces(f.record(record.Updated, big, `"data":{}`), 100)
	feed.until(func() bool { return len(feed.story()) == 2 })
	if len(feed.Owners) != 1 || feed.Owners[0].Owner == nil {
		t.Errorf("owners are %+v", feed.Owners)
	}
}

func TestAResumedTimelineGetsTheUsersThatCameMeanwhile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.at = time.Now()
	settings := thing{namespace: "shop", kind: "ConfigMap", name: "settings"}
	f.announceAudit()
	sequence := f.write(record.Created, settings, "")
	f.stored()
	first := f.follow("shop", "")
	first.body.Close()
	f.credit(settings, record.Created, "alice")
	f.stored()
	if story := f.follow("shop", first.Resume).story(); !slices.Equal(story, []string{fmt.Sprint(sequence, " settings alice")}) {
		t.Errorf("resuming gave %q", story)
	}
}

func TestATimelineHasOnlyTheGapsOfItsScope(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	nodes := testlog.Kind("nodes")
	f.note(testLog.Gap(nodes), record.Gap, record.Interval{Kind: nodes, From: f.at, To: f.at, ClusterScoped: true})
	f.note(testLog.Coverage(nodes, subjects.ClusterScope), record.CoverageNote,
		record.Coverage{Kind: nodes, Namespace: subjects.ClusterScope, State: record.Covered})
	f.gap(testlog.Kind("pods"), time.Minute)
	f.stored()
	for namespace, want := range map[string]string{"shop": "pods", subjects.ClusterScope: "nodes"} {
		if gaps := f.follow(namespace, "").Gaps; len(gaps) != 1 || gaps[0].Resource != want {
			t.Errorf("%s has the gaps %+v, want one of %s", namespace, gaps, want)
		}
	}
}

func (f *fixture) startIndex() {
	service := index.New(index.Config{JetStream: f.nats.Connect(f.t), Cluster: string(testLog), Folder: f.t.TempDir()})
	done := make(chan error)
	go func() { done <- service.Run(f.t.Context()) }()
	f.t.Cleanup(func() { testenv.Must(f.t, <-done) })
	testlog.AwaitIndex(f.t, f.js, testLog)
}

// expectIndexed fails if read takes records or their actors from the stream, which sends a message for each. The index sends pages.
func (f *fixture) expectIndexed(t testing.TB, records int, read func()) {
	t.Helper()
	before := f.js.Conn().Stats().InMsgs
	read()
	if messages := f.js.Conn().Stats().InMsgs - before; messages > uint64(records/2) {
		t.Errorf("reading %d records took %d messages from NATS", records, messages)
	}
}

func (f *feed) expectAll(objects, records int) {
	f.t.Helper()
	anonymous := slices.ContainsFunc(f.Authors, func(a author) bool { return a.User == "" })
	if len(f.Objects) != objects || len(f.Changes) != 6*records || anonymous {
		f.t.Errorf("got %d objects and %d records, by %+v", len(f.Objects), len(f.Changes)/6, f.Authors)
	}
}

func TestAFirstOpeningTakesRecordsUsersAndTraitsFromTheIndex(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	objects, records := f.fill("shop", 2)
	f.startIndex()
	f.expectIndexed(t, records, func() {
		feed := f.follow("shop", "")
		feed.expectAll(objects, records)
		feed.until(func() bool { return len(feed.Traits) == 3*records })
	})
}

// benchmarkOpening times open on a namespace of 2,000 objects, 100,000 records and as many
// actors, without and with an index, against a bare JetStream consumer of the records.
// The server keeps nothing between openings, so each is a first one. leave ends the one before.
func benchmarkOpening(b *testing.B, f *fixture, leave func(), open func(objects, records int)) {
	objects, records := f.fill("shop", 100)
	bare := f.timeBareRead("shop", records)
	timeOpening := func(b *testing.B, once func()) {
		for b.Loop() {
			once()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(bare), "times-bare-read")
	}
	once := func() { open(objects, records) }
	b.Run("stream", func(b *testing.B) { timeOpening(b, once) })
	leave()
	f.startIndex()
	b.Run("index", func(b *testing.B) { timeOpening(b, func() { f.expectIndexed(b, records, once) }) })
}

func BenchmarkTimeline(b *testing.B) {
	f := newFixture(b)
	benchmarkOpening(b, f, func() {}, func(objects, records int) {
		feed := f.follow("shop", "")
		feed.body.Close()
		feed.expectAll(objects, records)
	})
}

func (f *fixture) timeBareRead(namespace string, records int) time.Duration {
	start := time.Now()
	consumer, err := f.js.OrderedConsumer(f.t.Context(), testLog.Stream(),
		jetstream.OrderedConsumerConfig{FilterSubjects: []string{testLog.Namespace(namespace)}})
	testenv.Must(f.t, err)
	messages, err := consumer.Messages(jetstream.PullMaxMessages(2000))
	testenv.Must(f.t, err)
	defer messages.Stop()
	for range records {
		_, err := messages.Next()
		testenv.Must(f.t, err)
	}
	return time.Since(start)
}
