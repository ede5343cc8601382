package replicator

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// feedObject is a Secret or ConfigMap as the feed shows it, with digests for values.
type feedObject struct {
	*plan.Object
	// keyID names the key of the digests, and is empty if there are none.
	keyID string
	gone  bool
	// tampered is set on a copy that was as it should be until someone changed or deleted it.
	tampered bool
}

// live returns the object, or nil if it is gone or was never seen.
func (s *feedObject) live() *plan.Object {
	if s == nil || s.gone {
		return nil
	}
	return s.Object
}

type sequencedEntry struct {
	sequence uint64
	entry    *feed.Entry
}

// view is one replica's picture of the sync feed.
type view struct {
	rules *policy.Rules

	mu sync.RWMutex
	// loaded is set once the feed has been read to its end.
	loaded   bool
	sequence uint64
	// recent holds the latest entries by sequence, since each comes a second time as work and decoding is most of its cost.
	recent [128]sequencedEntry
	// advanced fires when loaded or sequence has changed.
	advanced wake.Signal

	namespaces     map[string]policy.Namespace
	annotationKeys map[string][]string
	objects        map[plan.Ref]*feedObject
	sources        map[plan.Ref]*plan.Source
	// claimed holds, for each source, the live objects that name it.
	claimed map[plan.Ref]map[plan.Ref]bool
	// unnamed holds the copies that mittwald's replicator left, by kind and name.
	unnamed map[plan.Ref]map[plan.Ref]bool
	// pulls holds, for each namespace, the objects that pull and their sources.
	pulls map[string]map[plan.Ref]plan.Ref
	// format is that of the collector that last wrote a Namespace's entry.
	format int
	// lastCopy holds each source's latest copy, whose maps the next one can usually share.
	lastCopy map[plan.Ref]*plan.Object
	// generators holds SecretGenerators by namespace and name, and until the next sweep their tombstones.
	generators map[string]map[string]*feed.Entry
	// contexts holds those that each source has listed since the last sweep.
	contexts map[plan.Ref][]string
}

func newView(rules *policy.Rules) *view {
	v := &view{rules: rules}
	v.reset()
	return v
}

func (v *view) reset() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.loaded, v.sequence = false, 0
	clear(v.recent[:])
	v.namespaces, v.annotationKeys = map[string]policy.Namespace{}, map[string][]string{}
	v.objects, v.sources = map[plan.Ref]*feedObject{}, map[plan.Ref]*plan.Source{}
	v.claimed, v.contexts = map[plan.Ref]map[plan.Ref]bool{}, map[plan.Ref][]string{}
	v.generators = map[string]map[string]*feed.Entry{}
	v.pulls = map[string]map[plan.Ref]plan.Ref{}
	v.lastCopy, v.unnamed = map[plan.Ref]*plan.Object{}, map[plan.Ref]map[plan.Ref]bool{}
}

func (v *view) setLoaded() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.loaded = true
	v.advanced.Fire()
}

func (v *view) position() uint64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.sequence
}

// await waits a few seconds at most until the view is whole and has reached sequence.
func (v *view) await(ctx context.Context, sequence uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err := v.advanced.Until(ctx, func() bool {
		v.mu.RLock()
		defer v.mu.RUnlock()
		return v.loaded && v.sequence >= sequence
	})
	return err == nil
}

// entryAt returns a message that was lately applied, or nil.
func (v *view) entryAt(sequence uint64) *feed.Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if found := v.recent[sequence%uint64(len(v.recent))]; found.sequence == sequence {
		return found.entry
	}
	return nil
}

// apply takes in a message. entry is nil for one that could not be read.
func (v *view) apply(entry *feed.Entry, sequence uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case entry == nil:
	case entry.Kind == feed.Namespaces && entry.Gone:
		delete(v.namespaces, entry.Name)
		delete(v.annotationKeys, entry.Name)
	case entry.Kind == feed.Namespaces:
		v.namespaces[entry.Name] = policy.Namespace{Name: entry.Name, Labels: entry.Labels, Annotations: entry.Annotations,
			Terminating: entry.Terminating}
		v.annotationKeys[entry.Name], v.format = entry.AnnotationKeys, entry.Format
	case entry.Kind == feed.Generators:
		put(v.generators, entry.Namespace, entry.Name, entry)
	case refOf(entry).Valid():
		v.applyObject(newFeedObject(entry))
	}
	v.sequence, v.recent[sequence%uint64(len(v.recent))] = sequence, sequencedEntry{sequence, entry}
	v.advanced.Fire()
}

func (v *view) applyObject(now *feedObject) {
	place, dialects := now.Ref, v.rules.Dialects
	claims := now.Claims(dialects)
	if before := v.objects[place].live(); before != nil {
		for _, claim := range before.Claims(dialects) {
			now.tampered = now.tampered || slices.Contains(claims, claim) && v.step(v.source(claim), place).Action == plan.Keep
			drop(v.claimed, claim, place)
		}
	}
	if len(claims) > 0 {
		shareMaps(now.Object, v.lastCopy[claims[0]])
		v.lastCopy[claims[0]] = now.Object
	}
	v.objects[place] = now
	delete(v.sources, place)
	drop(v.pulls, place.Namespace, place)
	if !now.gone && len(claims) > 0 && now.Pulls(dialects) {
		put(v.pulls, place.Namespace, place, claims[0])
	}
	drop(v.unnamed, place.Anywhere(), place)
	if !now.gone && now.LeftByMittwald(dialects) {
		put(v.unnamed, place.Anywhere(), place, true)
	}
	if !now.gone && now.IsSource(dialects) {
		source := plan.NewSource(place, now.Object, v.rules)
		if v.sources[place] = source; source.Policy != nil && source.Policy.Contexts != nil {
			v.contexts[place] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(v.contexts[place], source.Policy.Contexts))))
		}
	}
	for _, claim := range claims {
		if !now.gone {
			put(v.claimed, claim, place, true)
		}
	}
	needsWrite := func(claim plan.Ref) bool { return v.step(v.source(claim), place).Action.Writes() }
	// The feed keeps only the latest state, so a copy that is gone may never have been seen alive.
	now.tampered = (now.tampered || now.gone) && slices.ContainsFunc(claims, needsWrite)
}

// put and drop change a map of maps, in which no inner map is empty.
func put[K1, K2 comparable, V any](outer map[K1]map[K2]V, group K1, key K2, value V) {
	if outer[group] == nil {
		outer[group] = map[K2]V{}
	}
	outer[group][key] = value
}

func drop[K1, K2 comparable, V any](outer map[K1]map[K2]V, group K1, key K2) {
	delete(outer[group], key)
	if len(outer[group]) == 0 {
		delete(outer, group)
	}
}

// shareMaps saves most of the memory that a thousand equal copies would take.
func shareMaps(object, sibling *plan.Object) {
	if sibling == nil {
		return
	}
	share := func(own *map[string]string, theirs map[string]string) {
		if maps.Equal(*own, theirs) {
			*own = theirs
		}
	}
	share(&object.Labels, sibling.Labels)
	share(&object.Annotations, sibling.Annotations)
	share(&object.Data, sibling.Data)
	share(&object.BinaryData, sibling.BinaryData)
}

func refOf(entry *feed.Entry) plan.Ref {
	return plan.Ref{Kind: entry.Kind, Namespace: entry.Namespace, Name: entry.Name}
}

func newFeedObject(entry *feed.Entry) *feedObject {
	object := &plan.Object{
		Ref: refOf(entry), UID: entry.UID, ResourceVersion: entry.ResourceVersion, Labels: entry.Labels, Annotations: entry.Annotations,
		Type: entry.Type, Immutable: entry.Immutable, Terminating: entry.Terminating,
		Data: entry.Digests.Data, BinaryData: entry.Digests.BinaryData,
		Manager: entry.Manager, Requested: entry.Requested,
	}
	if len(entry.Digests.Annotations) > 0 {
		object.Annotations = maps.Clone(entry.Digests.Annotations)
		// An older collector digests annotations that it does not know, and a digest must not be read as a pattern or a name.
		maps.DeleteFunc(object.Annotations, func(key, _ string) bool { return feed.IsPlain(key) })
		maps.Copy(object.Annotations, entry.Annotations)
	}
	return &feedObject{Object: object, keyID: entry.Digests.KeyID, gone: entry.Gone}
}

// sweep returns every source, every name that a copy gives as its source, and every generator's Secret. It drops tombstones and caches.
func (v *view) sweep() []plan.Ref {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.objects, func(_ plan.Ref, s *feedObject) bool { return s.gone && !s.tampered })
	for _, s := range v.objects {
		s.tampered = s.tampered && !s.gone
	}
	clear(v.lastCopy)
	clear(v.contexts)
	for ref, source := range v.sources {
		if source.Policy != nil && source.Policy.Contexts != nil {
			v.contexts[ref] = source.Policy.Contexts
		}
	}
	sources := slices.AppendSeq(slices.Collect(maps.Keys(v.sources)), maps.Keys(v.claimed))
	for namespace, generators := range v.generators {
		for name, g := range generators {
			sources = appendGenerated(sources, g)
			if g.Gone {
				drop(v.generators, namespace, name)
			}
		}
	}
	slices.SortFunc(sources, plan.Ref.Compare)
	return slices.Compact(sources)
}

// listedContexts returns the contexts that a source lists, or lately did.
func (v *view) listedContexts(source plan.Ref) []string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.contexts[source]
}

// generatorsOf returns the live generators that the feed shows for a Secret.
func (v *view) generatorsOf(ref plan.Ref) (found []*feed.Entry) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, g := range v.generators[ref.Namespace] {
		if !g.Gone && g.Generator.Secret == ref.Name {
			found = append(found, g)
		}
	}
	return found
}

// lacksDialects reports whether dialects are on, and the feed comes from a collector that does not know them.
func (v *view) lacksDialects() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return len(v.rules.Dialects) > 0 && len(v.namespaces) > 0 && v.format < feed.Format
}

func (v *view) isGenerated(ref plan.Ref) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, g := range v.generators[ref.Namespace] {
		if ref.Kind == feed.Secrets && g.Generator.Secret == ref.Name {
			return true
		}
	}
	return false
}

// appendGenerated adds the Secret that a generator makes, if a Secret can have that name.
func appendGenerated(secrets []plan.Ref, generator *feed.Entry) []plan.Ref {
	if ref := (plan.Ref{Kind: feed.Secrets, Namespace: generator.Namespace, Name: generator.Generator.Secret}); ref.Valid() {
		return append(secrets, ref)
	}
	return secrets
}
