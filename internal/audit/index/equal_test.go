package index_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

var seeds = flag.Uint64("seeds", 2, "how many logs the index is compared with the stream on")

var (
	// Only in "stray" are there messages that are not records. The last is no DNS label.
	namespaces = []string{"shop", "shop-2", "stray", "%all.of_it"}
	kinds      = []string{"pods", "configmaps", "deployments.apps"}
	names      = []string{"a", "a-1", "a.b", "b", "*", "system:c", "d", "e", "f", "g"}
)

func TestTheIndexAndTheStreamGiveEqualAnswers(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{fixture: newFixture(t), random: rand.New(rand.NewPCG(seed, 0)), live: map[string]bool{}}
			w.stream, w.mixed, w.indexed = w.source("admin"), w.source("admin"), w.source("indexed")
			w.stream.NoIndex = true
			w.began = w.Now
			w.Watch(kinds...)
			w.write(100)
			w.start()
			w.compareCaughtUp("at first")
			for _, fault := range w.random.Perm(5) {
				w.inject(fault)
				w.compareCaughtUp(fmt.Sprint("after fault ", fault))
			}
		})
	}
}

// world writes a random log, and asks random questions about it.
type world struct {
	*fixture
	random *rand.Rand
	began  time.Time
	// live has the paths of the objects that exist, and the namespaces that are recorded.
	live                   map[string]bool
	stream, mixed, indexed history.Stream
}

func (w *world) inject(fault int) {
	switch fault {
	case 0:
		w.write(40)
		w.index.Kill()
		w.write(20)
		w.compare("without an index", w.mixed, 5)
		w.start()
		w.compare("while the index starts", w.mixed, 5)
	case 1:
		w.index.Stop()
		w.write(60)
		w.KeepFree = math.MaxUint64
		w.start()
		w.index.AwaitOutput(w.t, "stopped growing")
		w.compare("while the index is behind", w.mixed, 20)
		w.index.Kill()
		w.KeepFree = 0
		w.start()
	case 2:
		w.write(40)
		w.expire(int64(w.info().Messages) * 2 / 3)
		w.compare("just after records expired", w.mixed, 8)
		w.write(40)
	case 3, 4:
		restore, live := w.backUp(), maps.Clone(w.live)
		w.write(40)
		w.await()
		if fault == 4 {
			w.index.Stop()
		}
		restore()
		w.live = live
		// The log may be shorter than the index, or have grown past it again.
		w.write(w.random.IntN(80))
		if fault == 4 {
			w.start()
		}
		w.compare("just after a restore", w.mixed, 8)
	}
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *world) info() history.Info {
	info, err := w.stream.Info(w.t.Context())
	testenv.Must(w.t, err)
	return info
}

func (w *world) write(steps int) {
	for range steps {
		namespace := pick(w, namespaces)
		switch roll := w.random.IntN(100); {
		case !w.live[namespace]:
			w.Start(namespace)
			w.live[namespace] = true
		case roll < 2:
			w.Delete(namespace)
			w.live[namespace] = false
		case roll < 4:
			w.Namespace(record.Stopped, namespace)
			w.live[namespace] = false
		case roll < 7:
			w.Outage(pick(w, []record.Type{record.Gap, record.Delayed}), 20*time.Second, pick(w, kinds))
		case roll < 9:
			w.Foreign(w.Log.Object(subjects.Object{Namespace: "stray", Kind: testlog.Kind("pods"), Name: pick(w, names)}), nil)
		case roll < 14:
			w.Cursor(kinds...)
			w.Progress()
		default:
			w.change(namespace + "/" + pick(w, kinds) + "/" + pick(w, names))
		}
	}
}

func (w *world) change(path string) {
	change := record.Created
	if w.live[path] {
		change = pick(w, []record.Type{record.Updated, record.Updated, record.Deleted})
	}
	w.live[path] = change != record.Deleted
	r := w.Record(change, path, fmt.Sprintf(`"metadata":{"labels":{"tier":"%d"}}`, w.random.IntN(2)))
	// Kinds are watched apart, so their times are not in the order of the log.
	if r.Address.Object.Kind.Resource == "pods" {
		r.Time = r.Time.Add(-30 * time.Second)
	}
	if w.chance(5) {
		w.StoreInPieces(r, 100)
	} else {
		w.Store(r)
	}
	if w.chance(60) {
		actor := record.Actor{User: pick(w, []string{"alice", "bob"}), Source: record.FromAudit, Began: r.Time, Ended: r.Time, Effect: change}
		if w.chance(70) {
			actor.UID, actor.Version = r.UID, r.ResourceVersion
		}
		w.Note(w.Log.Actor(r.Address.Object), record.ActorNote, actor)
	}
}

func (w *world) compareCaughtUp(when string) {
	w.await()
	w.compare(when, w.indexed, 12)
}

func (w *world) compare(when string, source history.Stream, questions int) {
	info := w.info()
	for range questions {
		text, question := w.question(info)
		want, got := w.answer(w.stream, question), w.answer(source, question)
		if got != want {
			w.t.Fatalf("%s, %s\nthe stream gives\n%s\nand the index\n%s", when, text, want, got)
		}
	}
}

type question func(context.Context, *history.Log) (any, error)

func (w *world) answer(source history.Stream, ask question) string {
	var warnings []string
	log := &history.Log{Source: frozen{source, w.Now}, Warn: func(w history.Warning) { warnings = append(warnings, fmt.Sprint(w)) }}
	result, err := ask(w.t.Context(), log)
	testenv.Must(w.t, err)
	text, err := json.Marshal(result)
	testenv.Must(w.t, err)
	// Subjects that a stray message hides are read in no fixed order.
	slices.Sort(warnings)
	return string(text) + "\n" + strings.Join(warnings, "\n")
}

// frozen keeps the present still, so that warnings about it can be compared.
type frozen struct {
	history.Stream
	now time.Time
}

func (f frozen) Unwrap() history.Source { return f.Stream }

func (f frozen) Info(ctx context.Context) (history.Info, error) {
	info, err := f.Stream.Info(ctx)
	info.Until = f.now
	return info, err
}

func (w *world) moment(info history.Info) history.Moment {
	switch w.random.IntN(3) {
	case 0:
		return history.Moment{Sequence: 1 + w.random.Uint64N(info.Last+3)}
	case 1:
		return history.Moment{Time: w.began.Add(time.Duration(w.random.Int64N(int64(w.Now.Sub(w.began)))).Truncate(time.Second / 2))}
	}
	return history.Moment{}
}

func (w *world) query(info history.Info) (q history.Query) {
	if w.chance(80) {
		q.Namespace = pick(w, namespaces)
	}
	for range w.random.IntN(3) {
		q.Kinds = append(q.Kinds, testlog.Kind(pick(w, kinds)))
	}
	if w.chance(25) {
		q.Name = pick(w, names)
	}
	if w.chance(15) {
		q.Labels = func(labels map[string]string) bool { return labels["tier"] == "1" }
	}
	if w.chance(15) {
		q.User = "alice"
	}
	q.Since, q.Until, q.WithBefore, q.Deleted = w.moment(info), w.moment(info), w.chance(30), w.chance(30)
	return q
}

func (w *world) question(info history.Info) (string, question) {
	q := w.query(info)
	switch w.random.IntN(8) {
	case 0, 1:
		return fmt.Sprintf("replay %+v", q), func(ctx context.Context, log *history.Log) (any, error) {
			entries, err := history.Collect(log.Replay(ctx, q))
			befores := make([]string, len(entries))
			for i := range entries {
				befores[i] = string(entries[i].Before)
			}
			return []any{entries, befores}, err
		}
	case 2, 3:
		return fmt.Sprintf("state %+v", q), func(ctx context.Context, log *history.Log) (any, error) { return log.State(ctx, q, q.Until) }
	case 4:
		return fmt.Sprintf("compare %+v", q), func(ctx context.Context, log *history.Log) (any, error) { return log.Compare(ctx, q) }
	case 5:
		return fmt.Sprintf("check %+v", q), func(ctx context.Context, log *history.Log) (any, error) { return log.Check(ctx, q) }
	case 6:
		return fmt.Sprintf("check state %+v", q), func(ctx context.Context, log *history.Log) (any, error) {
			return log.CheckState(ctx, q, q.Until)
		}
	}
	filters := []string{w.Log.All(), w.Log.Namespace("shop"), w.Log.Section(subjects.Actors), w.Log.Filter(subjects.Object{Name: "a"})}
	scan := history.Scan{Filter: pick(w, filters), From: q.Since.Sequence, To: q.Until.Sequence, Latest: w.chance(30)}
	if w.chance(50) {
		scan.StoredSince = info.FirstStored.Add(time.Duration(w.random.Int64N(int64(info.LastStored.Sub(info.FirstStored)))))
	}
	return fmt.Sprintf("scan %+v", scan), func(ctx context.Context, log *history.Log) (any, error) {
		messages, err := history.Collect(log.Source.Scan(ctx, scan))
		lines := make([]string, len(messages))
		for i, m := range messages {
			lines[i] = fmt.Sprint(m.Sequence, m.Subject, m.Stored.UnixNano(), m.Header, string(m.Data))
		}
		return lines, err
	}
}
