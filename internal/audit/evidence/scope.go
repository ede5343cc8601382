package evidence

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Scope says what an export holds.
type Scope struct {
	// Namespace is empty for all of them.
	Namespace string `json:"namespace,omitempty"`
	// Kinds is empty for all of them. Namespace objects are always held, since they say when each was recorded.
	Kinds []subjects.Kind `json:"kinds,omitempty"`
	// Since and Until are both inside the window. A zero one leaves it open.
	Since Bound `json:"since,omitzero"`
	Until Bound `json:"until,omitzero"`
}

// Bound is an end of a window.
type Bound struct {
	Time     time.Time `json:"time,omitzero"`
	Sequence uint64    `json:"sequence,omitempty"`
}

func (b Bound) String() string {
	if b.Sequence == 0 {
		return stamp(b.Time)
	}
	return history.Moment(b).String()
}

func (s Scope) String() string {
	text := "all namespaces"
	if s.Namespace == subjects.ClusterScope {
		text = "cluster-scoped objects"
	} else if s.Namespace != "" {
		text = "namespace " + s.Namespace
	}
	if len(s.Kinds) > 0 {
		text += ", only " + s.kindNames(" ")
	}
	if s.Since != (Bound{}) {
		text += fmt.Sprintf(", since %s", s.Since)
	}
	if s.Until != (Bound{}) {
		text += fmt.Sprintf(", until %s", s.Until)
	}
	return text
}

func (s Scope) kindNames(separator string) string {
	var names []string
	for _, kind := range s.Kinds {
		names = append(names, kind.String())
	}
	return strings.Join(names, separator)
}

// leavesOut reports whether the subject of a manifest or an actor is of a kind that was not asked for.
func (s Scope) leavesOut(subject string) bool {
	if len(s.Kinds) == 0 {
		return false
	}
	address, err := subjects.Parse(subject)
	kind := address.Object.Kind
	return err != nil || kind != subjects.NamespaceObject("").Kind && !slices.Contains(s.Kinds, kind)
}

// holds reports whether the export accounts for each message of a part.
func (s Scope) holds(part proof.Part) bool {
	return part == proof.SharedPart || part != proof.PrivatePart && (s.Namespace == "" || part == proof.NamespacePart(s.Namespace))
}

// digests returns those of a seal's digests that the export must match.
func (s Scope) digests(seal proof.Seal) map[string]proof.Digest {
	private, shared, own := proof.PrivatePart.Tag(), proof.SharedPart.Tag(), proof.NamespacePart(s.Namespace).Tag()
	wanted := map[string]proof.Digest{}
	for tag, digest := range seal.Parts {
		if tag == shared || tag == own || s.Namespace == "" && tag != private {
			wanted[tag] = digest
		}
	}
	return wanted
}

// filters match at least the messages of the parts that the export holds.
func (s Scope) filters(log subjects.Log) []string {
	if s.Namespace == "" {
		return []string{log.All()}
	}
	filters := []string{log.Namespace(s.Namespace)}
	for _, section := range []subjects.Section{subjects.Actors, subjects.Blobs} {
		below := log.NamespaceSection(section, s.Namespace)
		filters = append(filters, below, strings.TrimSuffix(below, ".>"))
	}
	for _, section := range []subjects.Section{subjects.Gaps, subjects.Kinds, subjects.Recordings, subjects.Heartbeats, subjects.Sources} {
		filters = append(filters, log.Section(section))
	}
	return filters
}

// need says whether an export must hold a message whole, or may give just its leaf.
type need int

const (
	notNeeded need = iota
	needed
	// neededIfLast is the state at the window's start, unless a later message before the window replaces it.
	neededIfLast
	// endsNeed is a deletion before the window: neither it nor what came before it is needed.
	endsNeed
	// neededIfReferred is a piece of an oversized manifest.
	neededIfReferred
)

// actorSlack is how far from a change the record of who made it may lie.
const actorSlack = 10 * time.Minute

// selector decides from leaves alone, in stream order, what an export must
// hold. The writer and the verifier share it, which is what proves an export complete.
type selector struct {
	scope Scope
	// newest is the time of the latest manifest so far that is not past the window.
	newest time.Time
}

func (s *selector) need(leaf proof.Leaf) need {
	section, _ := leaf.Place()
	if section == subjects.Blobs {
		return neededIfReferred
	}
	at, err := time.Parse(time.RFC3339Nano, leaf.Time)
	switch {
	case err != nil || !strings.HasPrefix(leaf.Type, "io.decklog."):
		return notNeeded
	case section != subjects.Manifests && section != subjects.Actors:
		return needed
	case s.scope.leavesOut(leaf.Subject):
		return notNeeded
	}
	since, until := s.scope.Since, s.scope.Until
	before := leaf.Sequence < since.Sequence || at.Before(since.Time)
	after := until.Sequence != 0 && leaf.Sequence > until.Sequence || !until.Time.IsZero() && at.After(until.Time)
	if section == subjects.Actors {
		before = leaf.Sequence < since.Sequence || at.Add(actorSlack).Before(since.Time)
		after = after && at.After(s.newest.Add(actorSlack))
	} else if !after && at.After(s.newest) {
		s.newest = at
	}
	switch {
	case after:
		return notNeeded
	case !before:
		return needed
	case section == subjects.Manifests && strings.Contains(leaf.Subject, ".core.namespaces.") &&
		slices.ContainsFunc([]record.Type{record.Started, record.Stopped, record.Deleted}, leaf.Is):
		// Readers learn from these when the namespace was recorded.
		return needed
	case leaf.Is(record.Deleted):
		return endsNeed
	}
	return neededIfLast
}

// subjectKey stands for a subject in maps, at a size that a file cannot choose.
type subjectKey [16]byte

func keyOf(subject string) subjectKey {
	sum := sha256.Sum256([]byte(subject))
	return subjectKey(sum[:16])
}

// maxPieces is far more than a real manifest has. It bounds what a forged reference can cost.
const maxPieces = 4096

// piecesOf returns the subjects of the pieces that a message refers to.
func piecesOf(subject string, header map[string][]string) []subjectKey {
	if header["ce-manifestref"] == nil {
		return nil
	}
	r, err := record.Decode(subject, 0, header, nil)
	if err != nil || r.ManifestRef == nil {
		return nil
	}
	pieces := make([]subjectKey, min(r.ManifestRef.Pieces, maxPieces))
	for i := range pieces {
		pieces[i] = keyOf(r.Address.Log.Blob(r.Address.Object.Namespace, r.ManifestRef.ID, i))
	}
	return pieces
}
