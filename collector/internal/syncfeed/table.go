package syncfeed

import (
	"context"
	"crypto/sha256"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/subjects"
)

// head is what one subject holds. The zero value stands for an empty subject.
type head struct {
	sequence uint64
	stored   time.Time
	sum      [sha256.Size]byte
	// entry lacks its digests. It is nil if the message is not an entry.
	entry *feed.Entry
	// unseen is set from loading until the list names the object.
	unseen bool
	// rival is set if another writer stored it since loading, with a version that the cluster has reached.
	rival bool
}

func (h head) live() bool { return h.entry != nil && !h.entry.Gone }

func (h head) hasAnnotation(key string) bool {
	_, ok := h.entry.Annotations[key]
	return ok
}

// table is one kind's part of the stream. Every write is a compare-and-set, so
// of two writers the one that lags never replaces the other's newer entry.
type table struct {
	stream   *streams.Stream
	subjects subjects.Sync
	kind     feed.Kind
	// clusterVersion returns the kind's present resourceVersion.
	clusterVersion func(context.Context) (string, error)

	mu    sync.Mutex
	heads map[string]head
}

func newTable(stream *streams.Stream, names subjects.Sync, kind feed.Kind, clusterVersion func(context.Context) (string, error)) *table {
	return &table{stream: stream, subjects: names, kind: kind, clusterVersion: clusterVersion, heads: map[string]head{}}
}

func (t *table) get(subject string) head {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.heads[subject]
}

func (t *table) set(subject string, h head) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.sequence == 0 {
		delete(t.heads, subject)
	} else {
		t.heads[subject] = h
	}
}

func (t *table) where(wanted func(head) bool) map[string]head {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := map[string]head{}
	for subject, h := range t.heads {
		if wanted(h) {
			found[subject] = h
		}
	}
	return found
}

// live counts the entries that are not tombstones.
func (t *table) live() (count uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range t.heads {
		if h.live() {
			count++
		}
	}
	return count
}

// requests counts the objects that wait for decklog's replicator, and not for another tool that may be running.
func (t *table) requests() (count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var kubedSources, kubedCopies int
	for _, h := range t.heads {
		if !h.live() {
			continue
		}
		switch has := h.hasAnnotation; {
		case t.kind == feed.Generators || h.entry.Manager != "" && t.holdsSourceOf(h.entry) ||
			has("decklog.io/replicate-to") || has("decklog.io/replicate-to-matching") || has(feed.PullFrom) ||
			feed.PullSource(h.entry.Annotations) != "":
			count++
		case has(feed.KubedPrefix + "sync"):
			kubedSources++
		case has(feed.KubedPrefix + "origin"):
			kubedCopies++
		}
	}
	if kubedCopies == 0 {
		count += kubedSources
	}
	return count
}

// unserved is that of [checkup.Feed].
func (t *table) unserved() (sources int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range t.heads {
		if !h.live() {
			continue
		}
		switch has := h.hasAnnotation; {
		case strings.EqualFold(strings.TrimSpace(h.entry.Annotations[feed.ReflectorPrefix+"reflection-auto-enabled"]), "true") ||
			has(feed.MittwaldPrefix+"replicate-to") || has(feed.MittwaldPrefix+"replicate-to-matching"):
			sources++
		case h.entry.Manager == "" && (has(feed.AutoReflects) || has(feed.MittwaldPrefix+"replicated-at")):
			return 0
		}
	}
	return sources
}

// holdsSourceOf tells a copy that needs a replicator from one that was retained. The caller holds the lock.
func (t *table) holdsSourceOf(copied *feed.Entry) bool {
	namespace, name, _ := strings.Cut(copied.Annotations[feed.SourceAnnotation], "/")
	return name != "" && t.heads[t.subjects.Object(subjects.Object{Namespace: namespace, Kind: t.kind.Resource(), Name: name})].live()
}

func (t *table) newHead(subject string, body []byte, sequence uint64, stored time.Time) head {
	h := head{sequence: sequence, stored: stored, sum: sha256.Sum256(body)}
	if entry, err := feed.Decode(t.subjects, subject, body); err == nil {
		entry.Digests = feed.Digests{}
		h.entry = entry
	}
	return h
}

// load replaces the heads with what the stream holds.
func (t *table) load(ctx context.Context) error {
	heads := map[string]head{}
	err := t.stream.Read(ctx, streams.Scan{Filters: []string{t.subjects.Kind(t.kind.Resource())}}, func(m streams.Message) bool {
		h := t.newHead(m.Subject, m.Data, m.Sequence, m.Stored)
		h.unseen = true
		heads[m.Subject] = h
		return true
	})
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.heads = heads
	return nil
}

// put makes the stream show an object's state, unless it shows that or a later one already.
func (t *table) put(ctx context.Context, observed *feed.Entry) error {
	subject := t.subjects.Object(observed.Object())
	for {
		h := t.get(subject)
		h.unseen = false
		next, body := nextMessage(h, observed, t.stream.MaxMessage())
		if body == nil {
			t.set(subject, h)
			return nil
		}
		sequence, err := t.stream.AppendMsg(ctx, &nats.Msg{Subject: subject, Data: body}, h.sequence)
		if err == nil {
			next.Digests = feed.Digests{}
			t.set(subject, head{sequence: sequence, stored: time.Now(), sum: sha256.Sum256(body), entry: next})
			return nil
		}
		if !errors.Is(err, streams.ErrMoved) {
			return err
		}
		if err := t.reread(ctx, subject, observed.ResourceVersion); err != nil {
			return err
		}
	}
}

const (
	// headerRoom is more than the compare-and-set header takes.
	headerRoom = 256
	// maxSource is the length of the longest <namespace>/<name>.
	maxSource = 63 + 1 + 253
)

// nextMessage returns the entry that should follow h now that an object was observed,
// and its body, which fits in limit bytes. Both are nil if there is nothing to write.
func nextMessage(h head, observed *feed.Entry, limit int) (*feed.Entry, []byte) {
	if h.rival && versions.Reached(h.entry.ResourceVersion, observed.ResourceVersion) {
		return nil, nil
	}
	next := *observed
	switch {
	case observed.Gone && !h.live():
		return nil, nil
	case observed.Gone:
		next = *h.entry
		next.Gone, next.ResourceVersion = true, observed.ResourceVersion
	}
	body := next.Encode()
	if len(body) > limit-headerRoom {
		// Many keys are the likely cause. With its annotations, a source is still swept and served.
		next.Partial, next.Digests = true, feed.Digests{}
		body = next.Encode()
	}
	if len(body) > limit-headerRoom {
		shrink(&next)
		body = next.Encode()
	}
	if sha256.Sum256(body) == h.sum {
		return nil, nil
	}
	return &next, body
}

// shrink keeps what tells a replicator where to look.
func shrink(e *feed.Entry) {
	only := func(pairs map[string]string, key string) map[string]string {
		if value, ok := pairs[key]; ok && len(value) <= maxSource {
			return map[string]string{key: value}
		}
		return nil
	}
	e.AnnotationKeys = nil
	e.Labels, e.Annotations = only(e.Labels, feed.CopyLabel), only(e.Annotations, feed.SourceAnnotation)
	e.Type = e.Type[:min(len(e.Type), maxSource)]
}

// reread learns what another writer stored.
func (t *table) reread(ctx context.Context, subject, ownVersion string) error {
	msg, err := t.stream.Last(ctx, subject)
	if err != nil {
		return err
	}
	var h head
	if msg != nil {
		h = t.newHead(subject, msg.Data, msg.Sequence, msg.Time)
	}
	if h.rival = h.entry != nil; h.rival && versions.After(h.entry.ResourceVersion, ownVersion) {
		// A false entry with a version from the future must not silence the object.
		present, err := t.clusterVersion(ctx)
		if err != nil {
			return err
		}
		h.rival = versions.Reached(present, h.entry.ResourceVersion)
	}
	t.set(subject, h)
	return nil
}

// markUnseenGone writes a tombstone for each entry that a complete list, of the given version, did not name.
func (t *table) markUnseenGone(ctx context.Context, version string) error {
	for _, h := range t.where(func(h head) bool { return h.unseen && h.live() }) {
		gone := &feed.Entry{Kind: t.kind, Namespace: h.entry.Namespace, Name: h.entry.Name, ResourceVersion: version, Gone: true}
		if err := t.put(ctx, gone); err != nil {
			return err
		}
	}
	return nil
}

// removeTombstones deletes the tombstones, and the messages that are not entries, stored before a time.
func (t *table) removeTombstones(ctx context.Context, before time.Time) error {
	for subject, old := range t.where(func(h head) bool { return !h.live() && h.stored.Before(before) }) {
		if err := t.remove(ctx, subject, old.sequence); err != nil {
			return err
		}
		t.mu.Lock()
		if t.heads[subject].sequence == old.sequence {
			delete(t.heads, subject)
		}
		t.mu.Unlock()
	}
	return nil
}

// remove deletes by sequence, which cannot hit an entry that has taken the tombstone's place.
func (t *table) remove(ctx context.Context, subject string, sequence uint64) error {
	request, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	err := t.stream.DeleteMsg(request, sequence)
	if err != nil {
		if last, readErr := t.stream.Last(ctx, subject); readErr == nil && (last == nil || last.Sequence != sequence) {
			return nil
		}
	}
	return err
}
