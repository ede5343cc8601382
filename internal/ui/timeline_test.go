package ui

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/testenv"
	"github.com/decklog/decklog/record"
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
	if len(first.Owners) != 1 || first.Owners[0].Object != 2 || *first.Owners[0].Owner != (object{Group: "apps", Kind: "Deployment", Name: "web"}) {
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
	if story := strings.TrimPrefix(strings.Join(second.story(), ","), "6 web-1,"); story != "8 shop" || len(second.Gaps) != 0 {
		t.Errorf("resuming gave %q and gaps %+v", story, second.Gaps)
	}
	if len(second.Switches) != 1 || second.Switches[0].On {
		t.Errorf("switches are %+v", second.Switches)
	}
	second.body.Close()
	testenv.Eventually(t, func() error {
		stream, err := f.js.Stream(t.Context(), testLog.Stream())
		if err == nil && consumers(stream) > 0 {
			return fmt.Errorf("closed timelines left %d consumers", consumers(stream))
		}
		return err
	})
}

func consumers(stream jetstream.Stream) int { return stream.CachedInfo().State.Consumers }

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
		if got := fmt.Sprint(ownerOf([]byte(`{"metadata":{"ownerReferences":` + references + `}}`))); got != want {
			t.Errorf("the owner among %s is %s, want %s", references, got, want)
		}
	}
}

// BenchmarkTimeline reads a namespace of 2,000 objects and 100,000 records, and
// compares that with a bare JetStream consumer of the same messages.
func BenchmarkTimeline(b *testing.B) {
	f := newFixture(b)
	objects, records := f.fillLarge("shop")
	var bare time.Duration
	for b.Loop() {
		feed := f.follow("shop", "")
		feed.body.Close()
		if len(feed.Objects) != objects || len(feed.Changes) != 6*records {
			b.Fatalf("got %d objects and %d records", len(feed.Objects), len(feed.Changes)/6)
		}
		b.StopTimer()
		bare += f.timeBareRead("shop", records)
		b.StartTimer()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(bare), "times-bare-read")
}

func (f *fixture) timeBareRead(namespace string, records int) time.Duration {
	start := time.Now()
	consumer, err := f.js.OrderedConsumer(f.t.Context(), testLog.Stream(), jetstream.OrderedConsumerConfig{FilterSubjects: []string{testLog.Namespace(namespace)}})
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
