package ui

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
)

// owners has each object's owner, as of the last manifest that one timeline has read of it.
type owners struct {
	history   *history.Log
	bySubject map[string]knownOwner
	seed      maphash.Seed
}

type knownOwner struct {
	owner *object
	// references is a hash of the owner references that owner came from.
	references uint64
}

func newOwners(log *history.Log) owners {
	return owners{history: log, bySubject: map[string]knownOwner{}, seed: maphash.MakeSeed()}
}

// note takes the owner from a record, if that has its body.
func (o owners) note(ctx context.Context, r *record.Record) error {
	known, met := o.bySubject[r.Subject]
	if r.ManifestRef != nil {
		if met {
			return nil
		}
		// The body of an oversized record lacks its owner. The pieces are read once for each object.
		whole, err := history.Collect(o.history.Replay(ctx, queryFor(r)))
		if err != nil || len(whole) == 0 {
			return err
		}
		r, o.bySubject[r.Subject] = &whole[0].Record, known
	}
	if len(r.Data) == 0 || r.Omitted != "" {
		return nil
	}
	// Parsing every manifest would take longer than reading the log.
	references := manifest.Field(r.Data, "metadata", "ownerReferences")
	if hash := maphash.Bytes(o.seed, references); hash != known.references {
		o.bySubject[r.Subject] = knownOwner{owner: ownerOf(references), references: hash}
	}
	return nil
}

// ownerOf returns an object's controller, or else its first owner, or nil.
func ownerOf(references []byte) *object {
	var owners []metav1.OwnerReference
	if json.Unmarshal(references, &owners) != nil || len(owners) == 0 {
		return nil
	}
	owner := owners[max(0, slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Controller != nil && *o.Controller }))]
	return &object{Group: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group, Kind: owner.Kind, Name: owner.Name}
}
