package tracker_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/manifest"
)

// The kinds of the model. Events have no watch cache, and so no bookmarks.
const namespaces, configmaps, events = "namespaces", "configmaps", "events"

var allKinds = []string{namespaces, configmaps, events}

// change is one write to the model of etcd.
type change struct {
	// number counts all changes. Unlike revision, it is not used again after a restore.
	number, revision      int
	time, created         time.Time
	kind, namespace, name string
	uid                   string
	origin                journal.Origin
	// wanted is true for a Namespace that is opted in.
	wanted     bool
	rolledBack bool
}

func (c *change) key() string { return c.namespace + "/" + c.name }

func (c *change) identity() manifest.Identity {
	return manifest.Identity{Namespace: c.namespace, Name: c.name, UID: c.uid, ResourceVersion: strconv.Itoa(c.revision)}
}

func (c *change) body() []byte {
	return fmt.Appendf(nil, `{"number":%d,"metadata":{"creationTimestamp":%q}}`, c.number, c.created.Format(time.RFC3339))
}

// cluster models etcd and the API server. TestTheAPIServerBehavesAsModelled checks its claims on real ones.
type cluster struct {
	// truth has every change. stored has those that etcd has not lost to a restore, by kind.
	truth  []*change
	stored map[string][]*change

	revision, compacted, backup int
	// cacheStart is the oldest revision from which a kind with a watch cache can be watched.
	cacheStart map[string]int
	// generation rises whenever every open watch is cut.
	generation int
	down       bool
	// staleBookmarks stand still while a kind is idle, as before Kubernetes 1.31.
	staleBookmarks bool
	// noBookmarks is how an API server that has just started can be, until a kind changes.
	noBookmarks bool
	forbidden   map[string]bool
	// A hung kind's watches deliver nothing, not even their end. A lagging kind's end on time, but its cache stands still.
	hung     map[string]bool
	lagsFrom map[string]int
	// stale has the kinds whose next present version is a second old, as from another server of k3s.
	stale map[string]bool
	// compactsIn, if positive, is the number of exact lists after which etcd is compacted.
	compactsIn int
}

func newCluster() *cluster {
	return &cluster{
		revision: 1, stored: map[string][]*change{}, cacheStart: map[string]int{},
		forbidden: map[string]bool{}, hung: map[string]bool{}, lagsFrom: map[string]int{}, stale: map[string]bool{},
	}
}

// stateAt returns the objects of a kind at a revision, oldest change first.
func (c *cluster) stateAt(kind string, revision int) (state []*change) {
	for _, next := range c.stored[kind] {
		if next.revision > revision {
			break
		}
		state = slices.DeleteFunc(state, func(old *change) bool { return old.name == next.name && old.namespace == next.namespace })
		if next.origin != journal.Deleted {
			state = append(state, next)
		}
	}
	return state
}

func (c *cluster) presentVersion(kind string, now time.Time) int {
	version := c.revision
	if c.stale[kind] {
		for _, recent := range c.truth {
			if !recent.rolledBack && now.Sub(recent.time) < time.Second {
				version = min(version, recent.revision-1)
			}
		}
	}
	delete(c.stale, kind)
	return version
}

func (c *cluster) get(kind, namespace, name string) *change {
	for _, last := range slices.Backward(c.stored[kind]) {
		if last.namespace == namespace && last.name == name {
			if last.origin == journal.Deleted {
				break
			}
			return last
		}
	}
	return nil
}

// write creates, updates or deletes an object. Deleting one that does not exist does nothing.
func (c *cluster) write(now time.Time, next change, remove bool) {
	next.number, next.time = len(c.truth), now
	switch old := c.get(next.kind, next.namespace, next.name); {
	case old == nil && remove:
		return
	case old == nil:
		next.origin, next.uid, next.created = journal.Added, "uid-"+strconv.Itoa(next.number), now
	case remove:
		next.origin, next.uid, next.created, next.wanted = journal.Deleted, old.uid, old.created, old.wanted
	default:
		next.origin, next.uid, next.created = journal.Modified, old.uid, old.created
	}
	c.revision++
	next.revision = c.revision
	c.truth, c.stored[next.kind] = append(c.truth, &next), append(c.stored[next.kind], &next)
}

// restart cuts every watch, and empties the watch caches.
func (c *cluster) restart() {
	c.generation++
	for _, kind := range allKinds {
		c.cacheStart[kind] = c.revision
	}
	clear(c.hung)
	clear(c.lagsFrom)
}

func (c *cluster) restore() {
	for kind, changes := range c.stored {
		c.stored[kind] = slices.DeleteFunc(slices.Clone(changes), func(old *change) bool {
			old.rolledBack = old.revision > c.backup
			return old.rolledBack
		})
	}
	c.revision, c.compacted, c.backup = c.backup, min(c.compacted, c.backup), 0
	c.restart()
}

// refusal returns why a request for a kind fails, or nil.
func (c *cluster) refusal(kind string) tracker.Input {
	switch {
	case c.down:
		return tracker.Failed{Cause: tracker.Unreachable, Err: errors.New("connection refused")}
	case c.forbidden[kind]:
		return tracker.Failed{Cause: tracker.Forbidden, Err: errors.New("forbidden")}
	}
	return nil
}

// watch is one open watch.
type watch struct {
	kind                 string
	revision, generation int
	ends, bookmarkAt     time.Time
	lastFrame            time.Time
	silence              time.Duration
	// failure, if set, is all that the watch has to say.
	failure tracker.Input
}

func (c *cluster) openWatch(now time.Time, kind string, open tracker.OpenWatch) *watch {
	w := &watch{kind: kind, revision: number(open.After), generation: c.generation, ends: now.Add(open.Lifetime), lastFrame: now}
	w.silence = min(75*time.Second, open.Lifetime+10*time.Second)
	w.bookmarkAt = now.Add(min(time.Minute, open.Lifetime-2*time.Second) + 500*time.Millisecond)
	oldest := c.cacheStart[kind]
	if kind == events {
		oldest = c.compacted
	}
	if kind == events || c.noBookmarks {
		w.bookmarkAt = w.ends.Add(time.Hour)
	}
	if w.failure = c.refusal(kind); w.failure == nil && w.revision < oldest {
		expired := tracker.Failed{Cause: tracker.Expired, Err: errors.New("too old resource version")}
		if kind != events {
			expired.CacheStart = strconv.Itoa(oldest)
		}
		w.failure = expired
	}
	return w
}

// next returns the watch's next change or other input. If there is neither, it says when to look again.
func (c *cluster) next(now time.Time, w *watch) (next *change, input tracker.Input, again time.Time) {
	switch silentAt := w.lastFrame.Add(w.silence); {
	case w.failure != nil:
		return nil, w.failure, now
	case w.generation != c.generation:
		return nil, tracker.Failed{Cause: tracker.Other, Err: errors.New("connection reset")}, now
	case !now.Before(silentAt):
		return nil, tracker.Failed{Cause: tracker.Silent, Err: errors.New("silent")}, now
	case c.hung[w.kind]:
		return nil, nil, silentAt
	}
	visible := c.revision
	if frozen, lagging := c.lagsFrom[w.kind]; lagging {
		visible = frozen
	}
	for _, candidate := range c.stored[w.kind] {
		if candidate.revision > w.revision && candidate.revision <= visible {
			w.revision, w.lastFrame = candidate.revision, now
			return candidate, nil, now
		}
	}
	switch {
	case !now.Before(w.ends):
		return nil, tracker.WatchEnded{}, now
	case !now.Before(w.bookmarkAt):
		if !c.staleBookmarks {
			w.revision = max(w.revision, visible)
		}
		w.bookmarkAt, w.lastFrame = now.Add(time.Minute), now
		return nil, tracker.Bookmark{Version: strconv.Itoa(w.revision)}, now
	}
	return nil, nil, slices.MinFunc([]time.Time{w.ends, w.bookmarkAt, w.lastFrame.Add(w.silence)}, time.Time.Compare)
}

// intent is what a collector whose own watch of Namespaces has reached a moment knows about one of them.
func (c *cluster) intent(namespace string, reached time.Time) (intent tracker.Intent) {
	exists := false
	for _, next := range c.stored[namespaces] {
		// A namespace that is not known to exist is looked up at once.
		if next.name != namespace || exists && next.time.After(reached) {
			continue
		}
		exists = next.origin != journal.Deleted
		if exists && next.wanted && !intent.Wanted {
			intent.AwaitedUntil = next.time.Add(time.Minute)
		}
		intent.Wanted = exists && next.wanted
	}
	return intent
}

func number(version string) int {
	n, _ := strconv.Atoi(version)
	return n
}
