package actors

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// maxJoined bounds the actors of one join, which holds them all in memory.
	maxJoined = 30_000
	// maxSingleJoins bounds the objects of one kind that are joined one by one, when together they have too many actors.
	maxSingleJoins = 2000
	// lateChange is how long after a request its change is looked for. A delete can take that long to finish.
	lateChange = 10 * time.Minute
)

var errTooMany = errors.New("too many actors to join at once")

// gainCounter finds the changes that have a user now and had none before the import, by the join that readers use.
type gainCounter struct {
	source history.Source
	// lastBefore is where the log ended before the import.
	lastBefore uint64
	// windows has the span of the new actors, by namespace and kind.
	windows map[subjects.Object]period
}

func (g *gainCounter) note(c claim) {
	kind := subjects.Object{Namespace: c.object.Namespace, Kind: c.object.Kind}
	window, met := g.windows[kind]
	if !met || c.actor.Began.Before(window.from) {
		window.from = c.actor.Began
	}
	if c.actor.Ended.After(window.to) {
		window.to = c.actor.Ended
	}
	g.windows[kind] = window
}

// Gained counts the changes that gained a name. If complete is false, some had too many actors to be counted.
func (im *Importer) Gained(ctx context.Context) (gained int, complete bool, err error) {
	complete = true
	for kind, window := range im.gains.windows {
		patterns := []subjects.Object{kind}
		for len(patterns) > 0 {
			im.options.Progress()
			pattern := patterns[0]
			patterns = patterns[1:]
			count, err := im.gains.count(ctx, pattern, window)
			gained += count
			if errors.Is(err, errTooMany) && pattern.Name == "" {
				patterns, err = im.gains.objects(ctx, kind, window)
			}
			if errors.Is(err, errTooMany) {
				complete = false
			} else if err != nil {
				return gained, false, err
			}
		}
	}
	return gained, complete, nil
}

// changes yields the headers of the changes that requests in a window can have made.
func (g *gainCounter) changes(ctx context.Context, pattern subjects.Object, window period) iter.Seq2[record.Record, error] {
	from, to := window.from.Add(-clockSlack), window.to.Add(lateChange)
	// The margin is for a collector whose clock is ahead of NATS's.
	scan := history.Scan{Filter: g.source.Log().Filter(pattern), StoredSince: from.Add(-time.Hour), HeadersOnly: true}
	return func(yield func(record.Record, error) bool) {
		for r, err := range (&history.Log{Source: g.source}).Records(ctx, scan) {
			if (err != nil || !r.Time.Before(from) && !r.Time.After(to)) && !yield(r, err) {
				return
			}
		}
	}
}

func (g *gainCounter) count(ctx context.Context, pattern subjects.Object, window period) (int, error) {
	named := map[uint64]bool{}
	query := history.Query{Namespace: pattern.Namespace, Kinds: []subjects.Kind{pattern.Kind}, Name: pattern.Name}
	for _, before := range []bool{false, true} {
		log := history.Log{Source: limitedActors{Source: g.source, hideNew: before, lastOld: g.lastBefore}}
		for entry, err := range log.Attribute(ctx, query, g.changes(ctx, pattern, window)) {
			switch {
			case err != nil:
				return 0, err
			case entry.User == "":
			case before:
				delete(named, entry.Sequence)
			default:
				named[entry.Sequence] = true
			}
		}
		if len(named) == 0 {
			break
		}
	}
	return len(named), nil
}

// objects returns those of a kind that changed in a window.
func (g *gainCounter) objects(ctx context.Context, kind subjects.Object, window period) (found []subjects.Object, _ error) {
	met := map[string]bool{}
	for r, err := range g.changes(ctx, kind, window) {
		if err != nil {
			return nil, err
		}
		if !met[r.Subject] {
			met[r.Subject], found = true, append(found, r.Address.Object)
		}
		if len(found) > maxSingleJoins {
			return nil, errTooMany
		}
	}
	return found, nil
}

// limitedActors is a log that fails a scan of too many actors, and can leave out those after a sequence.
type limitedActors struct {
	history.Source
	hideNew bool
	lastOld uint64
}

func (l limitedActors) Scan(ctx context.Context, scan history.Scan) iter.Seq2[history.Message, error] {
	if !strings.HasPrefix(scan.Filter, strings.TrimSuffix(l.Log().Section(subjects.Actors), ">")) {
		return l.Source.Scan(ctx, scan)
	}
	return func(yield func(history.Message, error) bool) {
		count := 0
		for message, err := range l.Source.Scan(ctx, scan) {
			if err == nil && l.hideNew && message.Sequence > l.lastOld {
				return
			}
			if count++; err == nil && count > maxJoined {
				err = errTooMany
			}
			if !yield(message, err) || err != nil {
				return
			}
		}
	}
}
