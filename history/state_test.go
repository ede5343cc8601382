package history_test

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func TestStateEqualsAModelAtEveryRecord(t *testing.T) {
	t.Parallel()
	// Records are stored now, so these are a collector whose clock is behind, and one whose clock is ahead.
	for seed, clock := range []time.Duration{-time.Hour, time.Hour} {
		t.Run(clock.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.Now = time.Now().Add(clock)
			random := rand.New(rand.NewPCG(4, uint64(seed)))
			last := map[string]record.Record{}
			var written []record.Record
			var states [][]record.Record
			for step := range 70 {
				path := fmt.Sprintf("%s/%s/o%02d", []string{"bank", "shop"}[random.IntN(2)], []string{"configmaps", "secrets"}[random.IntN(2)], random.IntN(12))
				changes := []record.Type{record.Updated, record.Snapshot, record.Deleted}
				if r, known := last[path]; !known || r.Type == record.Deleted {
					changes = []record.Type{record.Created, record.Snapshot}
				}
				last[path] = f.Put(changes[random.IntN(len(changes))], path, fmt.Sprintf(`"step":%d`, step))
				if random.IntN(25) == 0 {
					f.Foreign(last[path].Subject, nil)
				}
				written = append(written, last[path])
				states = append(states, slices.SortedFunc(maps.Values(last), func(a, b record.Record) int { return strings.Compare(a.Subject, b.Subject) }))
			}
			for i, want := range states {
				at, q := seq(written[i]), history.Query{Deleted: i%3 == 0}
				if i%2 == 0 {
					at = history.Moment{Time: written[i].Time}
				}
				if i == len(states)-1 {
					at = history.Moment{}
				}
				want = slices.DeleteFunc(want, func(r record.Record) bool { return r.Type == record.Deleted && !q.Deleted })
				wantRecords(t, at.String(), f.state(t, q, at), want...)
			}
			f.wantNoConsumers(t)
		})
	}
}

// countingSource counts the messages that are read.
type countingSource struct {
	history.Source
	read int
}

func (c *countingSource) Scan(ctx context.Context, scan history.Scan) iter.Seq2[history.Message, error] {
	return func(yield func(history.Message, error) bool) {
		for message, err := range c.Source.Scan(ctx, scan) {
			if c.read++; !yield(message, err) {
				return
			}
		}
	}
}

func TestARecentStateDoesNotReadTheWholeHistory(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const objects, rounds = 40, 10
	var written []record.Record
	for i := range objects * rounds {
		written = append(written, f.Put(record.Updated, fmt.Sprintf("shop/configmaps/c%02d", i%objects), ""))
	}
	source := &countingSource{Source: f.log.Source}
	f.log.Source = source
	want := written[objects*(rounds-2) : objects*(rounds-1)]
	wantRecords(t, "state", f.state(t, history.Query{}, seq(want[objects-1])), want...)
	if source.read > 3*objects {
		t.Errorf("read %d messages for %d objects", source.read, objects)
	}
}

func TestOptingOutIsNoDeleteAndADeletedNamespaceStaysDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Namespace(record.Started, "gone")
	f.Namespace(record.Started, "out")
	kept := f.Put(record.Created, "out/configmaps/a", "")
	deleted := f.Namespace(record.Deleted, "gone")
	f.Namespace(record.Stopped, "gone")
	stopped := f.Namespace(record.Stopped, "out")
	wantRecords(t, "now", f.state(t, history.Query{}, history.Moment{}), kept, stopped)
	wantRecords(t, "with the deleted", f.state(t, history.Query{Deleted: true}, history.Moment{}), deleted, kept, stopped)
}

func TestCompare(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Put(record.Created, "shop/configmaps/changed", "")
	f.Put(record.Created, "shop/configmaps/deleted", "")
	same := f.Put(record.Created, "shop/configmaps/same", "")
	f.Put(record.Updated, "shop/configmaps/changed", `"metadata":{"labels":{"app":"web"}}`)
	f.Put(record.Deleted, "shop/configmaps/deleted", "")
	f.Put(record.Created, "shop/configmaps/brief", "")
	f.Put(record.Deleted, "shop/configmaps/brief", "")
	f.Put(record.Created, "shop/configmaps/new", "")
	f.Put(record.Created, "shop/configmaps/youngest", "")
	for want, labels := range map[string]func(map[string]string) bool{
		"-changed +changed; -deleted; +new; +youngest;": nil,
		"-changed +changed;":                            func(labels map[string]string) bool { return labels["app"] == "web" },
	} {
		differences, err := f.log.Compare(t.Context(), history.Query{Since: seq(same), Labels: labels})
		testenv.Must(t, err)
		got := ""
		for _, d := range differences {
			if d.Before != nil {
				got += " -" + d.Before.Address.Object.Name
			}
			if d.After != nil {
				got += " +" + d.After.Address.Object.Name
			}
			got += ";"
		}
		if strings.TrimSpace(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
