package ui

import (
	"context"
	"strings"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/blame"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/record"
)

// longestEarlierValue is how many bytes of a field's earlier value are shown beside it.
const longestEarlierValue = 200

// blamedManifest is a manifest, and the changes that last set its fields.
type blamedManifest struct {
	Manifest string        `json:"manifest"`
	Fields   []blamedField `json:"fields"`
	// Changes is keyed by sequence.
	Changes map[uint64]blamedChange `json:"changes"`
	Caveats []string                `json:"caveats,omitempty"`
}

type blamedField struct {
	// First and Last are lines of the manifest, counted from 1.
	First    int    `json:"first"`
	Last     int    `json:"last"`
	Sequence uint64 `json:"sequence"`
	// Before is the earlier value, as JSON. It is empty for a new field, and for a digest.
	Before    string `json:"before,omitempty"`
	Uncertain string `json:"uncertain,omitempty"`
}

type blamedChange struct {
	author
	Time int64 `json:"time"`
}

// blame answers for the object of the record "sequence", as that record left it, or as a deletion found it.
func (s *Server) blame(ctx context.Context, r request) (blamedManifest, error) {
	result := blamedManifest{Fields: []blamedField{}, Changes: map[uint64]blamedChange{}}
	found, err := s.header(ctx, r, "sequence")
	if err != nil {
		return result, err
	}
	at := history.Moment{Sequence: found.Sequence}
	if found.Type == record.Deleted && found.Previous != 0 {
		at.Sequence = found.Previous
	}
	release, err := s.awaitRebuild(ctx)
	if err != nil {
		return result, err
	}
	defer release()
	report, err := blame.Object(ctx, s.history, queryFor(&found), at)
	result.Caveats = caveatsOf(report.Warnings)
	if err != nil || len(report.Fields) == 0 || report.Last.Omitted != "" {
		return result, err
	}
	if result.Manifest, err = diff.YAML(report.Last.Data); err != nil {
		return result, err
	}
	lines, err := diff.FieldLines(report.Last.Data)
	for _, field := range report.Fields {
		at := lines[field.Path]
		blamed := blamedField{First: at.First, Last: at.Last, Sequence: field.Set.Sequence, Uncertain: field.Uncertain}
		if !field.Redacted {
			blamed.Before = string(field.Before)
		}
		if len(blamed.Before) > longestEarlierValue {
			blamed.Before = strings.ToValidUTF8(blamed.Before[:longestEarlierValue], "") + "…"
		}
		result.Fields = append(result.Fields, blamed)
		result.Changes[field.Set.Sequence] = blamedChange{author: authorOf(field.Set), Time: field.Set.Time.UnixMilli()}
	}
	return result, err
}
