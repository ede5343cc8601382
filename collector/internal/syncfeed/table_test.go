package syncfeed

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

const (
	testFeed       = subjects.Sync("test")
	presentVersion = "5000"
)

func openStream(t *testing.T) *streams.Stream {
	stream, err := streams.OpenSync(t.Context(), testenv.NewNATS(t).Connect(t), testFeed)
	testenv.Must(t, err)
	return stream
}

func loadTable(t *testing.T, stream *streams.Stream) *table {
	entries := newTable(stream, testFeed, feed.Secrets, func(context.Context) (string, error) { return presentVersion, nil })
	testenv.Must(t, entries.load(t.Context()))
	return entries
}

func secretAt(name string, version int) *feed.Entry {
	return &feed.Entry{Kind: feed.Secrets, Namespace: "shop", Name: name, ResourceVersion: strconv.Itoa(version)}
}

func copyAt(name string, version int, source string) *feed.Entry {
	entry := secretAt(name, version)
	entry.Annotations, entry.Digests = map[string]string{feed.SourceAnnotation: source}, feed.Digests{KeyID: "key"}
	return entry
}

func goneAt(name string, version int) *feed.Entry {
	entry := secretAt(name, version)
	entry.Gone = true
	return entry
}

// stored returns nil for an empty subject.
func stored(t *testing.T, stream *streams.Stream, name string) *feed.Entry {
	t.Helper()
	subject := testFeed.Object(secretAt(name, 0).Object())
	msg, err := stream.Last(t.Context(), subject)
	testenv.Must(t, err)
	if msg == nil {
		return nil
	}
	entry, err := feed.Decode(testFeed, subject, msg.Data)
	testenv.Must(t, err)
	return entry
}

func TestTwoWritersNeverTakeAnEntryBack(t *testing.T) {
	t.Parallel()
	stream, dice := openStream(t), rand.New(rand.NewPCG(3, 4))
	var events []*feed.Entry
	final := map[string]*feed.Entry{}
	for version := 1; version <= 400; version++ {
		name := fmt.Sprint("s", dice.IntN(8))
		event := secretAt(name, version)
		event.Gone = final[name] != nil && !final[name].Gone && dice.IntN(3) == 0
		events, final[name] = append(events, event), event
	}
	writers := []*table{loadTable(t, stream), loadTable(t, stream)}
	reached, latest := make([]int, len(writers)), map[string]int{}
	for reached[0] < 300 || reached[1] < 300 {
		writer := dice.IntN(2)
		for range min(dice.IntN(40), 300-reached[writer]) {
			event := events[reached[writer]]
			reached[writer]++
			testenv.Must(t, writers[writer].put(t.Context(), event))
			latest[event.Name] = max(latest[event.Name], reached[writer])
			if got := stored(t, stream, event.Name); got.ResourceVersion != strconv.Itoa(latest[event.Name]) {
				t.Fatalf("after version %s the feed has %s, want version %d", event.ResourceVersion, got.Encode(), latest[event.Name])
			}
		}
	}
	var racing errgroup.Group
	for _, writer := range writers {
		racing.Go(func() error {
			for _, event := range events[300:] {
				if err := writer.put(t.Context(), event); err != nil {
					return err
				}
			}
			return nil
		})
	}
	testenv.Must(t, racing.Wait())
	for name, want := range final {
		if got := stored(t, stream, name); got.ResourceVersion != want.ResourceVersion || got.Gone != want.Gone {
			t.Errorf("the feed has %s, want %s", got.Encode(), want.Encode())
		}
	}
}

func TestARebuildWritesOnlyTheDifferences(t *testing.T) {
	t.Parallel()
	stream := openStream(t)
	const count = 522
	first := loadTable(t, stream)
	for i := range count {
		testenv.Must(t, first.put(t.Context(), copyAt(fmt.Sprint("s", i), 100, "home/s")))
	}
	second := loadTable(t, stream)
	// The first was deleted, and the second has a lower version after a restore of etcd.
	testenv.Must(t, second.put(t.Context(), copyAt("s1", 7, "home/s")))
	for i := 2; i < count; i++ {
		testenv.Must(t, second.put(t.Context(), copyAt(fmt.Sprint("s", i), 100, "home/s")))
	}
	testenv.Must(t, second.put(t.Context(), goneAt("unrelated", 100)))
	testenv.Must(t, second.markUnseenGone(t.Context(), "200"))

	if last, err := stream.Last(t.Context(), testFeed.Objects()); err != nil || last.Sequence != count+2 {
		t.Errorf("the last message is %+v, %v; want sequence %d", last, err, count+2)
	}
	if got := stored(t, stream, "s0"); !got.Gone || got.Annotations[feed.SourceAnnotation] != "home/s" || got.Digests.KeyID != "" {
		t.Errorf("the tombstone is %s", got.Encode())
	}
	if got := stored(t, stream, "s1"); got.ResourceVersion != "7" {
		t.Errorf("the restored object is %s", got.Encode())
	}
}

func TestFalseMessagesAreReplaced(t *testing.T) {
	t.Parallel()
	stream := openStream(t)
	entries := loadTable(t, stream)
	for i, body := range [][]byte{[]byte("not JSON"), nil, secretAt("s", 999999).Encode(), secretAt("other", 10).Encode()} {
		entry := secretAt("s", i+1)
		_, err := stream.Publish(t.Context(), &nats.Msg{Subject: testFeed.Object(entry.Object()), Data: body})
		testenv.Must(t, err)
		testenv.Must(t, entries.put(t.Context(), entry))
		if got := stored(t, stream, "s"); got.ResourceVersion != entry.ResourceVersion {
			t.Errorf("after %q the feed has %s", body, got.Encode())
		}
	}
}

func TestAnOversizedEntryIsCutDownAndStored(t *testing.T) {
	t.Parallel()
	stream := openStream(t)
	entry := copyAt("s", 1, "home/s")
	entry.Manager = feed.ManagerPrefix + "home/s"
	entry.Annotations["decklog.io/replicate-to"] = strings.Repeat("<", 250<<10)
	testenv.Must(t, loadTable(t, stream).put(t.Context(), entry))
	if got := stored(t, stream, "s"); !got.Partial || got.Manager != entry.Manager || got.Digests.KeyID != "" ||
		got.Annotations[feed.SourceAnnotation] != "home/s" {
		t.Errorf("got %.300s", got.Encode())
	}

	source := secretAt("many-keys", 2)
	source.Annotations, source.Digests.Data = map[string]string{"decklog.io/replicate-to": "*"}, map[string]string{}
	for i := range 30_000 {
		source.Digests.Data[strconv.Itoa(i)] = strings.Repeat("0", 32)
	}
	testenv.Must(t, loadTable(t, stream).put(t.Context(), source))
	if got := stored(t, stream, source.Name); !got.Partial || got.Annotations["decklog.io/replicate-to"] != "*" {
		t.Errorf("got %.300s", got.Encode())
	}
}

func TestOnlyOldTombstonesAreRemoved(t *testing.T) {
	t.Parallel()
	stream := openStream(t)
	entries := loadTable(t, stream)
	for _, entry := range []*feed.Entry{secretAt("live", 1), secretAt("dead", 2), goneAt("dead", 3), secretAt("reborn", 4),
		goneAt("reborn", 5)} {
		testenv.Must(t, entries.put(t.Context(), entry))
	}
	rival := loadTable(t, stream)
	testenv.Must(t, rival.put(t.Context(), secretAt("reborn", 6)))

	testenv.Must(t, entries.removeTombstones(t.Context(), time.Now().Add(-time.Hour)))
	if stored(t, stream, "dead") == nil {
		t.Error("a young tombstone was removed")
	}
	for _, writer := range []*table{entries, rival} {
		testenv.Must(t, writer.removeTombstones(t.Context(), time.Now().Add(time.Hour)))
	}
	var left []string
	testenv.Must(t, stream.Read(t.Context(), streams.Scan{Filters: []string{testFeed.Objects()}}, func(m streams.Message) bool {
		left = append(left, strings.TrimPrefix(m.Subject, "decklog.sync.test.secrets.shop."))
		return true
	}))
	if got := strings.Join(left, " "); got != "live reborn" {
		t.Errorf("the feed holds %s", got)
	}
}

func TestAServerThatStallsDoesNotCutALoadShort(t *testing.T) {
	t.Parallel()
	const count = 600
	js := &stallingJetStream{JetStream: testenv.NewNATS(t).Connect(t)}
	stream, err := streams.OpenSync(t.Context(), js, testFeed)
	testenv.Must(t, err)
	entries := loadTable(t, stream)
	for i := range count {
		testenv.Must(t, entries.put(t.Context(), secretAt(strconv.Itoa(i), 1)))
	}
	js.stall = 1500 * time.Millisecond
	if loaded := loadTable(t, stream).live(); loaded != count || js.stall != 0 {
		t.Errorf("loaded %d of %d entries; stall left: %s", loaded, count, js.stall)
	}
}

// stallingJetStream makes its next consumer deliver nothing at first, though it has messages pending.
type stallingJetStream struct {
	jetstream.JetStream
	stall time.Duration
}

func (s *stallingJetStream) CreateConsumer(ctx context.Context, name string, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	config.PauseUntil, s.stall = new(time.Now().Add(s.stall)), 0
	return s.JetStream.CreateConsumer(ctx, name, config)
}
