// Package heal recovers the changes that a watch has forgotten, from lists at exact revisions.
//
// A watch can resume only while the API server's cache has its version, but etcd keeps
// five to ten minutes of history, also across a restart of the API server. Each revision
// is one write, so an object's earlier state is the one at its version less one. Only
// deletes can share a revision: etcd removes all the Events of an expired lease at once.
package heal

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/internal/core/manifest"
)

// The budgets of one kind in one attempt.
const (
	maxRequests = 5000
	// keptBytes bounds the manifests that are held in memory. The others are fetched again as they are written.
	keptBytes = 1 << 20
	// maxSearch bounds the pages that are listed in search of short-lived objects.
	maxSearch = 1000
	// maxSample bounds those that are listed instead, if that is too few to try every revision.
	maxSample = 100
	pageSize  = 500
)

var (
	// ErrCompacted means that etcd no longer has a revision.
	ErrCompacted = errors.New("etcd's history has been compacted")
	// ErrUnavailable means that trying again will not help.
	ErrUnavailable = errors.New("the API server does not list at exact revisions")
	errBudget      = errors.New("recovering the changes would take too many requests")
)

// Query asks for a kind's objects as they were at a revision. With a name it asks
// for one whole object, and without for the metadata of all.
type Query struct {
	Revision        uint64
	Namespace, Name string
}

// Cluster is one kind on the API server.
type Cluster interface {
	// List calls visit with each object, which is valid only during the call.
	List(q Query, visit func(id manifest.Identity, object []byte)) error
	// Readable returns [ErrCompacted] if etcd no longer has a revision.
	Readable(revision uint64) error
	// Needed reports whether a namespace is, was or may soon be recorded. Those are recovered first.
	Needed(namespace string) bool
	// Explained reports whether a revision is known to be a write to another kind, and Explain says so of this kind's.
	Explained(revision uint64) bool
	Explain(revision uint64)
	// Reserve takes requests from the budget that all kinds share, and reports whether there were that many.
	Reserve(requests int) bool
}

// Change is what a watch would have delivered.
type Change struct {
	Origin   journal.Origin
	Identity manifest.Identity
	// Manifest is nil if it was not kept; see [Manifest].
	Manifest []byte
}

// Healing recovers the changes of one step.
type Healing struct {
	cluster Cluster
	step    Step
	// survivors has the uids that exist at the end, and recovered those whose changes are known.
	survivors, recovered map[string]bool
	// postponed has the changed objects of namespaces that are not needed.
	postponed []sighting
	// changes has those that have not been handed over yet, and own the revisions of all.
	changes         []Change
	own             map[uint64]bool
	requests, bytes int
}

// sighting is an object that existed at a revision.
type sighting struct {
	manifest.Identity
	at uint64
}

// New returns a healing. It makes no request.
func New(cluster Cluster, step Step) *Healing {
	return &Healing{
		cluster: cluster, step: step,
		survivors: map[string]bool{}, recovered: map[string]bool{}, own: map[uint64]bool{},
	}
}

// Revision reads a resourceVersion. It is 0 for one that is not a number.
func Revision(version string) uint64 {
	revision, _ := strconv.ParseUint(version, 10, 64)
	return revision
}

// Final reports whether an error means that the changes cannot be recovered, and not that a request failed.
func Final(err error) bool {
	return errors.Is(err, ErrCompacted) || errors.Is(err, ErrUnavailable) || errors.Is(err, errBudget)
}

// recoverKnown finds the changes to the objects that existed at the start or at the end.
func (h *Healing) recoverKnown() error {
	var changed, earlier []sighting
	err := h.list(Query{Revision: h.step.From}, func(id manifest.Identity, _ []byte) { earlier = append(earlier, sighting{id, h.step.From}) })
	if err != nil {
		return err
	}
	err = h.list(Query{Revision: h.step.To}, func(id manifest.Identity, _ []byte) {
		h.survivors[id.UID] = true
		if Revision(id.ResourceVersion) > h.step.From {
			changed = append(changed, sighting{id, h.step.To})
		}
	})
	changed = append(changed, slices.DeleteFunc(earlier, func(s sighting) bool { return h.survivors[s.UID] })...)
	for _, object := range changed {
		if !h.cluster.Needed(object.Namespace) {
			h.postponed = append(h.postponed, object)
		} else if err == nil {
			err = h.recoverObject(object)
		}
	}
	return err
}

// skipped returns the namespaces that had changes which were not recovered, because they are not needed.
func (h *Healing) skipped() (namespaces []string) {
	for _, object := range h.postponed {
		namespaces = append(namespaces, object.Namespace)
	}
	return namespaces
}

// Unexplained returns the revisions that no known change accounts for. It gives up counting past the budget.
func (h *Healing) Unexplained() (revisions []uint64) {
	for revision := h.step.From + 1; revision <= h.step.To && len(revisions) <= maxSearch; revision++ {
		if !h.own[revision] && !h.cluster.Explained(revision) {
			revisions = append(revisions, revision)
		}
	}
	return revisions
}

// explainRest recovers the changes that are not needed, if a search is within reach. Each
// takes one request here, and spares every other kind's search one.
func (h *Healing) explainRest() error {
	for len(h.postponed) > 0 && len(h.postponed) <= maxSearch && len(h.Unexplained()) <= maxSearch {
		if err := h.recoverObject(h.postponed[0]); err != nil {
			return err
		}
		h.postponed = h.postponed[1:]
	}
	return nil
}

// search finds the objects that were both created and deleted in between. One can
// only have been created at an unexplained revision, and deleted at a later one.
func (h *Healing) search() error {
	revisions := h.Unexplained()
	if len(revisions) < 2 {
		return nil
	}
	cost := len(revisions) * h.pagesPerList()
	if cost > maxSearch || !h.cluster.Reserve(cost) {
		return errBudget
	}
	for _, revision := range revisions[:len(revisions)-1] {
		if h.own[revision] || h.cluster.Explained(revision) {
			continue
		}
		if err := h.recoverAt(revision, func(id manifest.Identity) bool { return Revision(id.ResourceVersion) == revision }); err != nil {
			return err
		}
	}
	return nil
}

// sample lists at evenly spaced revisions, and so finds the short-lived objects that existed at one of them.
func (h *Healing) sample() error {
	if !h.cluster.Reserve(maxSample) {
		return errBudget
	}
	shortLived := func(id manifest.Identity) bool { return !h.survivors[id.UID] && h.cluster.Needed(id.Namespace) }
	spacing := 1 + (h.step.To-h.step.From)/uint64(1+maxSample/h.pagesPerList())
	for revision := h.step.From + spacing; revision < h.step.To; revision += spacing {
		if err := h.recoverAt(revision, shortLived); err != nil {
			return err
		}
	}
	return nil
}

func (h *Healing) pagesPerList() int { return 1 + len(h.survivors)/pageSize }

// recoverAt recovers the wanted objects among those that existed at a revision.
func (h *Healing) recoverAt(revision uint64, wanted func(manifest.Identity) bool) error {
	var found []sighting
	err := h.list(Query{Revision: revision}, func(id manifest.Identity, _ []byte) {
		if wanted(id) {
			found = append(found, sighting{id, revision})
		}
	})
	for i := 0; i < len(found) && err == nil; i++ {
		err = h.recoverObject(found[i])
	}
	return err
}

// take returns the changes that were found since it was last called, in the order in which they were made.
func (h *Healing) take() (changes []Change) {
	changes, h.changes = h.changes, nil
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Compare(Revision(a.Identity.ResourceVersion), Revision(b.Identity.ResourceVersion))
	})
	return changes
}

// recoverObject finds when an object was deleted, if it was, and walks back from there. It keeps all of that or nothing.
func (h *Healing) recoverObject(object sighting) error {
	if h.recovered[object.UID] {
		return nil
	}
	// Between them, last and gone close in on the revision of the delete.
	last, gone := object.at, h.step.To
	if h.survivors[object.UID] {
		last = h.step.To
	}
	for last+1 < gone {
		middle := last + (gone-last)/2
		state, err := h.get(object.Identity, middle)
		if err != nil {
			return err
		}
		if state.Manifest != nil {
			last = middle
		} else {
			gone = middle
		}
	}
	state, err := h.get(object.Identity, last)
	if err != nil {
		return err
	}
	if state.Manifest == nil {
		return ErrUnavailable // It was in the list at that revision.
	}
	var found []Change
	if !h.survivors[object.UID] {
		found = append(found, h.keepIfRoom(deletion(state, gone)))
	}
	for state.Manifest != nil && Revision(state.Identity.ResourceVersion) > h.step.From {
		before, err := h.get(object.Identity, Revision(state.Identity.ResourceVersion)-1)
		if err != nil {
			return err
		}
		if state.Origin = journal.Modified; before.Manifest == nil {
			state.Origin = journal.Added
		}
		found, state = append(found, h.keepIfRoom(state)), before
	}
	h.recovered[object.UID], h.changes = true, append(h.changes, found...)
	for _, change := range found {
		revision := Revision(change.Identity.ResourceVersion)
		h.own[revision] = true
		h.cluster.Explain(revision)
	}
	return nil
}

func (h *Healing) keepIfRoom(change Change) Change {
	if h.bytes += len(change.Manifest); h.bytes > keptBytes {
		change.Manifest = nil
	}
	return change
}

// Manifest fetches the manifest of a recovered change again.
func Manifest(cluster Cluster, origin journal.Origin, id manifest.Identity) ([]byte, error) {
	revision := Revision(id.ResourceVersion)
	existedAt := revision
	if origin == journal.Deleted {
		existedAt--
	}
	state, err := New(cluster, Step{From: existedAt, To: revision}).get(id, existedAt)
	switch {
	case err != nil:
		return nil, err
	case state.Manifest == nil:
		return nil, ErrUnavailable
	case origin == journal.Deleted:
		state = deletion(state, revision)
	}
	return state.Manifest, nil
}

// deletion gives an object's last state the version of its delete, as a watch does.
func deletion(last Change, revision uint64) Change {
	field := func(version string) []byte { return []byte(`"resourceVersion":"` + version + `"`) }
	deleted := Change{Origin: journal.Deleted, Identity: last.Identity}
	deleted.Identity.ResourceVersion = strconv.FormatUint(revision, 10)
	metadata := manifest.Field(last.Manifest, "metadata")
	changed := bytes.Replace(metadata, field(last.Identity.ResourceVersion), field(deleted.Identity.ResourceVersion), 1)
	deleted.Manifest = bytes.Replace(last.Manifest, metadata, changed, 1)
	return deleted
}

// get returns an object as it was at a revision. The manifest is nil if it did not exist, or another had its name.
func (h *Healing) get(object manifest.Identity, revision uint64) (state Change, err error) {
	err = h.list(Query{revision, object.Namespace, object.Name}, func(id manifest.Identity, item []byte) {
		if id.UID == object.UID {
			state = Change{Identity: id, Manifest: bytes.Clone(item)}
		}
	})
	return state, err
}

func (h *Healing) list(q Query, visit func(manifest.Identity, []byte)) error {
	if h.requests++; h.requests > maxRequests {
		return errBudget
	}
	exact := true
	err := h.cluster.List(q, func(id manifest.Identity, item []byte) {
		exact = exact && id.UID != "" && Revision(id.ResourceVersion) <= q.Revision
		visit(id, item)
	})
	if err == nil && !exact {
		return ErrUnavailable
	}
	return err
}

// oldest returns the first revision after a compacted start that etcd still has, or else the end.
func (h *Healing) oldest() uint64 {
	compacted, readable := h.step.From, h.step.To
	for compacted+1 < readable {
		middle := compacted + (readable-compacted)/2
		switch err := h.cluster.Readable(middle); {
		case err == nil:
			readable = middle
		case errors.Is(err, ErrCompacted):
			compacted = middle
		default:
			return h.step.To
		}
	}
	return readable
}
