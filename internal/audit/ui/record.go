package ui

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// detail is one record in full. Its manifest and diff are text, because a
// browser that parsed them as JSON would round integers above 2^53.
type detail struct {
	row
	author
	APIVersion      string `json:"apiVersion"`
	UID             string `json:"uid"`
	ResourceVersion string `json:"resourceVersion"`
	Inferred        bool   `json:"inferred,omitempty"`
	// Request is what the API server said of the request that made the change.
	Request  *record.Actor `json:"request,omitempty"`
	Manifest string        `json:"manifest"`
	// Diff is a unified diff. If it is empty, NoDiff says why.
	Diff    string   `json:"diff,omitempty"`
	NoDiff  string   `json:"noDiff,omitempty"`
	Caveats []string `json:"caveats,omitempty"`
}

// record answers with the record "sequence". Its diff is against the object's
// previous record, or the record "before" (0 for nothing); or,
// if a comparison's "verdict" was removed, towards nothing.
func (s *Server) record(ctx context.Context, r request) (detail, error) {
	e, err := s.entry(ctx, r, "sequence")
	if err != nil {
		return detail{}, err
	}
	result := detail{
		row: rowOf(&e), author: authorOf(&e), Request: e.Actor,
		APIVersion: e.APIVersion, UID: e.UID, ResourceVersion: e.ResourceVersion, Inferred: e.Inferred,
	}
	if result.Manifest, err = diff.YAML(e.Data); err != nil {
		result.Manifest, result.NoDiff = string(e.Data), sentence(fmt.Sprintf("the manifest is damaged: %v", err))
		return result, nil
	}
	if e.Inferred {
		result.Caveats = append(result.Caveats,
			"This was found by comparing after a gap. It happened earlier than its time says, and states in between may be missing.")
	}
	if e.Omitted != "" {
		result.NoDiff = sentence("the log lacks this manifest: " + e.Omitted)
		result.Caveats = append(result.Caveats, result.NoDiff)
		return result, nil
	}

	before, after := e.Before, e.Data
	switch {
	case r.query.Get("verdict") == "removed" || e.Type == record.Deleted:
		before, after = e.Data, nil
	case r.query.Get("before") == "0":
		before = nil
	case r.query.Has("before"):
		earlier, err := s.entry(ctx, r, "before")
		if err != nil {
			return detail{}, err
		}
		if before = earlier.Data; earlier.Omitted != "" {
			result.NoDiff = sentence("the log lacks the earlier manifest: " + earlier.Omitted)
			return result, nil
		}
	case before == nil && e.Type != record.Created:
		result.NoDiff = "The log holds no earlier state of this object."
		return result, nil
	}
	if err := ctx.Err(); err != nil {
		return detail{}, err
	}
	result.Diff, result.NoDiff = unified(before, after)
	return result, nil
}

// unified returns a diff, or else why there is none.
func unified(before, after []byte) (text, whyNot string) {
	text, err := diff.Unified(before, after)
	if err != nil {
		return "", sentence(fmt.Sprintf("the earlier manifest is damaged: %v", err))
	}
	if text == "" {
		return "", "Nothing changed, apart from fields that change with every write."
	}
	return text, ""
}

// header reads, without its body, the record whose sequence a parameter gives. One that
// the viewer may not see is refused in the same words as one that does not exist.
func (s *Server) header(ctx context.Context, r request, parameter string) (record.Record, error) {
	sequence, err := r.sequence(parameter)
	if err != nil {
		return record.Record{}, err
	}
	if sequence == 0 {
		return record.Record{}, r.lacks(sequence)
	}
	scan := history.Scan{Filter: s.history.Source.Log().Namespace(r.namespace), From: sequence, To: sequence, HeadersOnly: true}
	found, err := history.Collect(s.history.Records(ctx, scan))
	if err != nil || len(found) == 0 {
		return record.Record{}, cmp.Or(err, r.lacks(sequence))
	}
	if allowed, err := r.viewer.mayList(ctx, r.namespace, found[0].Address.Object.Kind); !allowed {
		return record.Record{}, cmp.Or(err, r.lacks(sequence))
	}
	return found[0], nil
}

func (r request) lacks(sequence uint64) error {
	err := fmt.Errorf("the namespace %s has no record %d that you may see. It may have expired", r.namespace, sequence)
	return refusal{http.StatusNotFound, err}
}

// entry is [Server.header] with the record's manifest, its author and the manifest before.
func (s *Server) entry(ctx context.Context, r request, parameter string) (history.Entry, error) {
	// Knowing the object first keeps the search for its author and its previous record short.
	found, err := s.header(ctx, r, parameter)
	if err != nil {
		return history.Entry{}, err
	}
	query := queryFor(&found)
	query.WithBefore = true
	for e, err := range s.history.Replay(ctx, query) {
		return e, err
	}
	return history.Entry{}, r.lacks(found.Sequence)
}

// queryFor selects just one record.
func queryFor(r *record.Record) history.Query {
	object, at := r.Address.Object, history.Moment{Sequence: r.Sequence}
	return history.Query{Namespace: object.Namespace, Kinds: []subjects.Kind{object.Kind}, Name: object.Name, Since: at, Until: at}
}
